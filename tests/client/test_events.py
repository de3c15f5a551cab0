"""A subscriber that reconnects with its cursor misses nothing, and shows nothing twice."""

import asyncio

import pytest

from tests.support.agents import stock
from tests.support.api import Hold, use
from tests.support.waiting import event_where, stored_events
from wakeful.agents import Agent
from wakeful.client import CursorError


async def test_a_turns_events_come_in_order_to_a_subscriber_that_was_there_first(run):
    h = await run(Agent("a", tools=[stock]), [use("stock", sku="A"), "Four."])
    chat, seen = h.chat(), []

    async def follow():
        async for event in chat.events():
            seen.append(event)
            if event.type == "state_changed" and event.state == "idle":
                return

    following = asyncio.create_task(follow())
    await chat.ask("Count")
    await following
    types = [event.type for event in seen]
    assert [each for at, each in enumerate(types) if each != types[at - 1]] == [
        *("prompt_queued", "state_changed", "turn_started", "step_started", "step_ended"),
        *(
            "tool_started",
            "tool_ended",
            "step_started",
            "text_delta",
            "step_ended",
            "turn_ended",
            "state_changed",
        ),
    ]
    assert [event.cursor for event in seen] == sorted({event.cursor for event in seen})


async def test_from_any_cursor_the_rest_of_the_text_comes_though_the_deltas_are_merged(run):
    holds = [Hold() for _ in range(4)]
    parts = [part for word, hold in zip("abcd", holds, strict=True) for part in (word, hold)]
    h = await run(Agent("a"), [[*parts, "e"]])
    chat, cursors = h.chat(), {}
    id = await chat.send("Go")
    for word, hold in zip("abcd", holds, strict=True):
        cursors[word] = (
            await event_where(chat, "text_delta", lambda event, word=word: event.text == word)
        ).cursor
        if word == "b":
            await chat.remind("between", "the deltas")
            cursors["between"] = (await event_where(chat, "controlled")).cursor
        hold.release()
    await chat.reply(id)
    assert [event.text for event in await stored_events(chat, "text_delta")] == ["ab", "cde"]
    rest = {
        word: "".join(
            [event.text async for event in chat.events(cursor, live=False) if event.type == "text_delta"]
        )
        for word, cursor in cursors.items()
    }
    assert rest == {"a": "bcde", "b": "cde", "between": "cde", "c": "de", "d": "e"}


async def test_a_cursor_that_is_not_the_chats_is_an_error(run):
    h = await run(Agent("a"), ["Hi."])
    chat = h.chat()
    await chat.ask("Hi")
    assert [event async for event in chat.events(await chat.cursor(), live=False)] == []
    with pytest.raises(CursorError, match="not one of its cursors"):
        await anext(chat.events(await chat.cursor() + 1))
