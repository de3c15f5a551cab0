"""Whole chats on PostgreSQL, and moving them there."""

import asyncio

from tests.support.waiting import event_where
from wakeful.agents import Agent, tool
from wakeful.testing import ScriptedModel, call, harness


@tool
async def echo(text: str) -> str:
    """Echo."""
    return text


def script(request):
    if request.results:
        return f"got {request.results[0]}"
    if request.prompt == "delegate":
        return call("delegate", agent="helper", task="help")
    return call("echo", text="a\0b") if request.prompt == "echo" else f"{len(request.messages)} messages"


AGENT = Agent("clerk", tools=[echo], delegates=[Agent("helper")])


async def test_tools_delegations_forks_and_events_work_on_postgresql(run, postgres):
    h = await run(
        AGENT, model=ScriptedModel(script), db=postgres.create_database(), settings={"rollover_events": 1}
    )

    async def talk(chat):
        assert (await chat.ask("echo")).text.startswith("got a")
        ended = asyncio.ensure_future(event_where(chat, "turn_ended", lambda event: event.turn == 2))
        assert "1 messages" in (await chat.ask("delegate")).text
        await ended
        assert (await h.chat(fork_from={"chat": chat.id, "turn": 1}).ask("count")).text == "5 messages"

    await asyncio.gather(*(talk(h.chat()) for _ in range(3)))


async def test_a_chat_runs_on_after_its_store_is_copied(temporal, postgres, wakeful, tmp_path):
    old, new = f"sqlite:///{tmp_path}/store.db", postgres.create_database()
    async with harness(AGENT, model=script, temporal=temporal, db=old) as h:
        await (chat := h.chat()).ask("echo")
    assert (await wakeful("db", "copy", new, WAKEFUL_DB=old)).exit_code == 0
    again = await wakeful("db", "copy", new, "--from", old)
    assert (again.exit_code, "not empty" in again.output) == (1, True)
    queue = {"task_queue": h.settings.task_queue}
    async with harness(AGENT, model=script, temporal=temporal, db=new, settings=queue) as h:
        assert (await h.chat(chat.id).ask("count")).text == "5 messages"
