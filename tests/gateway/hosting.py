"""An application of a user's, on a port."""

from contextlib import asynccontextmanager

from tests.support.mcp_http import Host


@asynccontextmanager
async def hosting(app):
    host = Host()
    await host.serve(app)
    try:
        yield host.origin
    finally:
        await host.close()
