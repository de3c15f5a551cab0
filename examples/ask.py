"""Asks the clerk one question."""

import asyncio

from wakeful.client import connect


async def main():
    async with connect() as wakeful:
        print((await wakeful.chat("order-17").ask("What is the stock level of A-12?")).text)


asyncio.run(main())
