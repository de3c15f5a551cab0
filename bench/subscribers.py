"""The store's queries for 1 and for 500 SSE subscribers of one gateway: `python -m bench.subscribers`."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import structlog
from sqlalchemy import event
from temporalio.client import Client

from tests.support.gateway import gateway
from tests.support.servers import DevServer
from wakeful.agents import Agent
from wakeful.testing import harness

TURNS = 10
CASES = [(1, 1), (500, 1), (10, 10), (500, 10)]


async def subscribe(stack, url, chat):
    """A bare socket, since 500 HTTP clients would cost more than the gateway that they measure."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    stack.callback(writer.close)
    path = f"/v1/chats/{chat.id}/events?after={await chat.cursor()}"
    writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    await reader.readuntil(b"retry:")
    return reader


async def hear_every_turn(reader):
    for _ in range(TURNS):
        await reader.readuntil(b"event: turn_ended")


async def talk(chat):
    for _ in range(TURNS):
        await chat.ask("Go on")


async def measure(h, url, queries, subscribers, active):
    chats = [h.chat() for _ in range(active)]
    for chat in chats:
        await chat.ask("Hello")
    async with AsyncExitStack() as stack:
        readers = [await subscribe(stack, url, chats[n % active]) for n in range(subscribers)]
        queries.clear()
        began = time.perf_counter()
        await asyncio.gather(*map(hear_every_turn, readers), *map(talk, chats))
        seconds = time.perf_counter() - began
        reads = sum("FROM events" in query for query in queries)
        return reads, len(queries), seconds


async def run():
    with TemporaryDirectory() as folder, DevServer(folder) as server:
        temporal = await Client.connect(server.address)
        async with (
            harness(Agent("talker"), model=lambda request: "Some words. " * 20, temporal=temporal) as h,
            gateway(h, max_streams=2_000, requests_per_minute=10_000) as g,
        ):
            # The gateway has a store of its own, apart from the worker's, so these are its queries alone.
            engine, queries = (await h.client._connection.store()).database.engine, []
            event.listen(
                engine,
                "before_cursor_execute",
                lambda _c, _r, query, *_: query != "BEGIN" and queries.append(query),
            )
            print("subscribers  chats  event reads  per turn  all queries  per second")
            for subscribers, active in CASES:
                reads, total, seconds = await measure(h, g.url, queries, subscribers, active)
                print(
                    f"{subscribers:11}  {active:5}  {reads:11}  {reads / TURNS / active:8.1f}"
                    f"  {total:11}  {total / seconds:10.0f}"
                )


def main():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    asyncio.run(run())


if __name__ == "__main__":
    main()
