"""A gateway in front of a worker, for one test."""

from contextlib import AsyncExitStack

import pytest

from tests.gateway.chats import clerk
from tests.support.gateway import gateway


@pytest.fixture
async def serve(run):
    """`h, g = await serve(script, auth=True)`. The default script echoes, and obeys `call TOOL {...}`."""
    async with AsyncExitStack() as stack:

        async def start(script=None, **settings):
            h = await run(clerk, script)
            return h, await stack.enter_async_context(gateway(h, **settings))

        yield start
