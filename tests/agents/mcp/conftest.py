import pytest

from tests.support.mcp_http import Host
from wakeful.agents.mcp import McpPool
from wakeful.agents.results import to_blocks
from wakeful.protocol.content import text_of


class Worker:
    """Uses a pool as the activities do."""

    def __init__(self, pool):
        self.pool = pool
        self.warnings = []

    async def tools(self, servers, *, ctx=None, taken=(), refresh=True):
        self.warnings = []
        tools = await self.pool.tools(servers, ctx, taken=taken, warn=self.warnings.append, refresh=refresh)
        return {tool.name: tool for tool in tools}

    async def blocks(self, tool, /, **arguments):
        return to_blocks(await tool.run(None, tool.validate(arguments)))

    async def call(self, tool, /, **arguments):
        return text_of(await self.blocks(tool, **arguments))


@pytest.fixture
async def host():
    host = Host()
    yield host
    await host.close()


@pytest.fixture
async def worker(host):
    async with McpPool() as pool:
        yield Worker(pool)


@pytest.fixture
async def other_worker(host):
    async with McpPool(idle_seconds=0.2) as pool:
        yield Worker(pool)
