"""More prompts to a chat than Temporal lets one run take: 10,500 by signal, and 2,100 by update."""

import asyncio
import time
from contextlib import aclosing

from .figures import show
from .records import runs_of, size_of
from .rig import expect, rig


async def measure(scale):
    async with rig() as r:
        client = (await r.wakeful()).client
        await asyncio.gather(
            _flood(r, client.chat("signal"), _by_signal, round(10_500 * scale)),
            _flood(r, client.chat("update"), _by_update, round(2_100 * scale)),
        )


async def _flood(r, chat, deliver, count):
    name, prompts = chat.id, [f"{chat.id} {number}" for number in range(count)]
    began = time.monotonic()
    expect(await deliver(chat, prompts), [f"Echo: {prompt}" for prompt in prompts])
    seconds = time.monotonic() - began
    expect([each["prompt"] for each in r.api_log() if each["prompt"].startswith(name)], prompts)
    runs = await runs_of(r.temporal, name)
    show(f"by {name}: prompts answered, once each and in order", count)
    show(f"by {name}: time", seconds, "s")
    show(f"by {name}: runs", len(runs))
    show(f"by {name}: largest run", max(map(len, runs)), "events")
    show(f"by {name}: largest run", max(map(size_of, runs)), "bytes")


async def _by_signal(chat, prompts):
    """Each is sent as soon as Temporal has the one before, which is much faster than they are answered."""
    for prompt in prompts:
        last = await chat.send(prompt)
    show("by signal: queued when the last was sent", (await chat.status()).queued)
    replies = []
    async with aclosing(chat.events()) as events:
        async for event in events:
            if event.type == "turn_ended":
                replies.append(event.reply.text)
                if last in event.prompt_ids:
                    break
    return replies


async def _by_update(chat, prompts):
    return [(await chat.ask(prompt)).text for prompt in prompts]
