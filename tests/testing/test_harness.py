"""The harness's clock, its worker, and its silence."""

from datetime import timedelta

from wakeful.agents import Agent, ToolContext
from wakeful.skills import alarms
from wakeful.testing import call


async def test_a_month_passes_at_once_and_temporal_prints_nothing(start_harness, capfd):
    h = await start_harness(
        Agent("a", skills=[alarms()]), model=[call("set_alarm", every="P20D"), "Set.", "Up."]
    )
    chat, began = h.chat(), await h.now()
    await chat.ask("Go")
    await h.advance(timedelta(days=30))
    assert (await chat.wait_until_idle()).last_reply.text == "Up."
    assert timedelta(days=30) <= await h.now() - began < timedelta(days=31)
    assert "WARN" not in "".join(capfd.readouterr())


async def test_a_new_worker_answers_queries_and_what_was_sent_while_there_was_none(start_harness):
    h = await start_harness(Agent("a", instructions="Old."), model=lambda request: request.system)
    chat = h.chat()
    assert "Old." in (await chat.ask("One")).text
    await h.start_worker()
    assert (await chat.status()).turns == 1
    await h.stop_worker()
    id = await chat.send("Two")
    await h.start_worker(Agent("a", instructions="New."))
    assert "New." in (await chat.reply(id)).text


async def test_given_deps_replace_the_agents_own(start_harness):
    def never():
        raise AssertionError

    async def peek(ctx: ToolContext) -> str:
        return ctx.deps

    h = await start_harness(
        Agent("a", tools=[peek], deps=never), model=[call("peek"), "Ok."], deps="stand-in"
    )
    await h.chat().ask("Go")
    assert h.model.requests[-1].results == ["stand-in"]
