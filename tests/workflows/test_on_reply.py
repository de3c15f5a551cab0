"""`on_reply` hears of every turn, in order and at least once, without holding the chat up."""

from tests.support.agents import echo
from tests.support.api import HttpError
from tests.support.waiting import event_where, until
from wakeful.agents import Agent


def once_each(turns):
    return list({turn.key: turn for turn in turns}.values())


async def test_it_gets_each_turn_whole(run):
    turns = []
    h = await run(
        Agent("a", on_reply=lambda ctx, turn: turns.append(turn) or ctx.deps), ["x" * 40_000, HttpError(401)]
    )
    chat = h.chat()
    await chat.ask("one", id="1", properties={"channel": "c7"})
    await chat.notify("two", id="2")
    await until(lambda: len(once_each(turns)) == 2)
    first, second = once_each(turns)
    assert (first.chat_id, len(first.text), first.prompt_ids, first.properties) == (
        chat.id,
        40_000,
        ["1"],
        {"channel": "c7"},
    )
    assert (second.cause, second.outcome, second.error.kind) == ("notify", "failed", "authentication")


async def test_while_it_fails_the_chat_goes_on_and_even_closes_and_nothing_is_lost(run):
    tried, heard, is_up = [], [], False

    async def deliver(turn):
        tried.append(turn.key)
        if not is_up:
            raise ConnectionError("down")
        heard.append(turn)

    h = await run(Agent("a", on_reply=deliver), echo, settings={"retry_delay": 0.001})
    chat = h.chat()
    for text in ("one", "two"):
        assert (await chat.ask(text)).text == text
    assert "down" in (await event_where(chat, "warning")).message
    await chat.close()
    assert len(set(tried)) == 1
    is_up = True
    await until(lambda: len(once_each(heard)) == 2)
    assert [turn.text for turn in once_each(heard)] == ["one", "two"]
    assert heard[0].key == tried[0]
