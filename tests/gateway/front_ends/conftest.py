"""Pages that run the real npm clients, `ai` and `@ag-ui/client`, in one Node.js process."""

import asyncio
import json
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import pytest_asyncio

from tests.gateway.chats import new_id
from tests.support import node
from tests.support.waiting import TIMEOUT, until


class Node:
    def __init__(self, process):
        self._process, self._waiting, self._numbers = process, {}, count()

    async def call(self, page, method, *args):
        answer = self._waiting[number := next(self._numbers)] = asyncio.Future()
        request = {"number": number, "page": page, "method": method, "args": args}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        result = await asyncio.wait_for(answer, TIMEOUT)
        assert "error" not in result, result["error"]
        return result.get("value")

    async def read(self):
        async for line in self._process.stdout:
            if not (answer := self._waiting.pop((result := json.loads(line))["number"])).done():
                answer.set_result(result)


class Page:
    """Its methods are those of pages.mjs. One that makes a request returns the error that the page shows."""

    def __init__(self, running, id):
        self._node, self._key, self.id = running, new_id(), id

    def __getattr__(self, method):
        return partial(self._node.call, self._key, method)

    async def needed(self):
        return [(each["kind"], each["about"]) for each in await self.needs()]

    async def shows(self, *parts):
        async def check():
            return (await self.shown())[-len(parts) :] == list(parts)

        await until(check)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running_node():
    script, pipe = Path(__file__).with_name("pages.mjs"), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        node.NODE, script, node.folder(), stdin=pipe, stdout=pipe, limit=2**24
    )
    reading = asyncio.create_task((running := Node(process)).read())
    yield running
    process.stdin.close()
    await asyncio.gather(reading, process.wait())


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def protocol(request):
    return request.param


@pytest_asyncio.fixture(loop_scope="module")
async def open_page(running_node, protocol):
    async def open_page(url, id=None, *, headers=None, tools=()):
        page = Page(running_node, id or new_id())
        await page.open(protocol, {"url": url, "id": page.id, "headers": headers or {}, "tools": tools})
        return page

    yield open_page
    assert await running_node.call(None, "warnings") == []
