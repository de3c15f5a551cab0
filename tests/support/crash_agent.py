"""An agent for a worker that a test kills. Its tools log each start, and wait until a file appears."""

import asyncio
import os
from pathlib import Path

from wakeful.agents import Agent, ToolContext, tool


async def work(ctx: ToolContext, label: str) -> str:
    folder = Path(os.environ["CRASH_FOLDER"])
    with (folder / "starts").open("a") as starts:
        starts.write(f"{label} {ctx.idempotency_key}\n")
    while not (folder / "go").exists():
        await asyncio.sleep(0.02)
    return f"{label} done"


agent = Agent(
    "a",
    tools=[
        tool(work, name="charge"),
        tool(work, name="look", idempotent=True),
        tool(work, name="ask", approval=True),
    ],
)
