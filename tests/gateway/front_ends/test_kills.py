"""A worker and a gateway are killed in mid-answer, and the page ends with each word once."""

import asyncio
import os
import sys

import pytest

from tests.gateway.chats import new_id
from tests.support.api import Hold, think, use
from tests.support.gateway import wakeful_serve
from wakeful.client.settings import Settings
from wakeful.testing.processes import ServerProcess, free_port

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="module")]

AGENT = """
from wakeful.agents import Agent

def count() -> int:
    "Count."
    return 3

clerk = Agent("clerk", tools=[count], model="claude-sonnet-5")
"""


async def test_each_word_comes_once(api, dev_server, tmp_path, open_page):
    holds = Hold(), Hold()
    api.script = [
        ["Counting.", use("count")],
        [think("First try."), "There are th", holds[0]],
        [think("Second try."), "I count ", holds[1], "three."],
    ]
    (file := tmp_path / "killed_agent.py").write_text(AGENT)
    settings = Settings(db=f"sqlite:///{tmp_path}/store.db", task_queue=new_id())
    env = os.environ | {
        "TEMPORAL_ADDRESS": dev_server.address,
        "WAKEFUL_DB": settings.db,
        "WAKEFUL_TASK_QUEUE": settings.task_queue,
        "WAKEFUL_HEARTBEAT_TIMEOUT": "4",
        **api.env,
    }
    workers, port = [], str(free_port())

    async def start_worker():
        workers.append(
            ServerProcess(
                [sys.executable, "-c", "from wakeful.cli import main; main()", "worker", file], env=env
            )
        )
        await asyncio.to_thread(workers[-1].wait_until, lambda output: "serving" in output)

    try:
        await start_worker()
        async with wakeful_serve(settings, dev_server.address, "--port", port) as (gateway, url):
            page = await open_page(url)
            sending = asyncio.create_task(page.send("How many?"))
            await page.shows(["text", "There are th"])
            workers.pop().kill()
            await start_worker()
            await page.shows(["text", "I count "])
            gateway.kill()
            assert await sending is not None
        async with wakeful_serve(settings, dev_server.address, "--port", port):
            resuming = asyncio.create_task(page.resume())
            holds[1].release()
            assert await resuming is None
    finally:
        for worker in workers:
            worker.kill()
    assert await page.shown() == [
        *(["user", "How many?"], ["text", "Counting."], ["call", "count", {}], ["result", "3"]),
        *(["reasoning", "Second try."], ["text", "I count three."]),
    ]
    assert len(api.requests) == 3
