"""Waiting on a condition."""

import asyncio
import inspect
from contextlib import aclosing

TIMEOUT = 60


async def until(condition, timeout=TIMEOUT):
    """The first truthy value of a sync or async function."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


async def status_where(chat, condition, timeout=TIMEOUT):
    async def check():
        return status if condition(status := await chat.status()) else None

    return await until(check, timeout)


async def event_where(chat, type, condition=lambda event: True, after=None, timeout=TIMEOUT):
    async with asyncio.timeout(timeout), aclosing(chat.events(after)) as events:
        async for event in events:
            if event.type == type and condition(event):
                return event
    raise AssertionError("the events ended")


async def stored_events(chat, *types):
    return [event async for event in chat.events(live=False) if not types or event.type in types]
