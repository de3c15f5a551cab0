"""Sends the clerk a prompt without waiting for it, then follows the turn as it happens."""

import asyncio
from contextlib import aclosing

from wakeful.client import connect


async def main():
    async with connect() as wakeful:
        chat = wakeful.chat("order-18")
        cursor = await chat.cursor()
        prompt_id = await chat.send("What is the stock level of B-40?")
        async with aclosing(chat.events(after=cursor)) as events:
            async for event in events:
                if event.type == "text_delta":
                    print(event.text, end="", flush=True)
                elif event.type == "reset":
                    print("\n[that answer broke off, and starts again]")
                elif event.type == "tool_started":
                    print(f"\n[{event.tool} {event.arguments}]")
                elif event.type == "turn_ended" and prompt_id in event.prompt_ids:
                    print(f"\n[{event.reply.outcome}]")
                    break


asyncio.run(main())
