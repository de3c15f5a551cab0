"""A real MCP server for tests. Run as a script, it speaks stdio."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def shop(**settings):
    server = MCPServer("shop", log_level="ERROR", **settings)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool()
    def pid() -> int:
        return os.getpid()

    @server.tool()
    def getenv(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def header(name: str, ctx: Context) -> str:
        return ctx.request_context.request.headers.get(name, "unset")

    @server.tool()
    def complain(about: str) -> str:
        raise ToolError(f"cannot use {about}")

    @server.tool()
    def picture() -> Image:
        return Image(data=b"\x89PNG", format="png")

    @server.tool()
    def large() -> str:
        return "x" * 3_000_000

    @server.tool()
    async def wait(started: str, until: str) -> str:
        Path(started).touch()
        while not Path(until).exists():
            await asyncio.sleep(0.01)
        return "done"

    return server


if __name__ == "__main__":
    server = shop()

    @server.tool()
    def die() -> None:
        print("fatal: bad token", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
        os._exit(1)

    server.run()
