"""`wakeful init`: a new project with one agent and one passing test."""

import re
from pathlib import Path
from typing import Annotated

import typer

from ..options import RUN
from ..output import fail, say

_AGENT = '''\
from wakeful.agents import Agent, Limits, tool
from wakeful.skills import alarms


@tool(idempotent=True)
def stock_level(sku: str) -> int:
    """Units on hand for one product."""
    return {"A-12": 7}.get(sku, 0)


clerk = Agent(
    "clerk",
    instructions="You watch our stock.",
    tools=[stock_level],
    skills=[alarms()],
    limits=Limits(max_self_wakes_per_day=25),
)
'''

_TEST = """\
from datetime import timedelta

from agent import clerk
from wakeful.testing import call, harness


async def test_the_clerk_checks_again_tomorrow():
    script = [call("set_alarm", in_seconds=86_400), "I will.", call("stock_level", sku="A-12"), "Seven left."]
    async with harness(clerk, model=script) as h:
        chat = h.chat()
        await chat.ask("Check A-12 tomorrow.")
        await h.advance(timedelta(hours=25))
        status = await chat.wait_for("idle", timeout=30)
        assert status.last_reply.text == "Seven left."
        assert h.model.requests[-1].results == ["7"]
"""

# Wakeful is left out of the dependencies: by its name alone, an installer would look on PyPI.
_PROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.11"

[tool.pytest.ini_options]
asyncio_mode = "auto"
asyncio_default_fixture_loop_scope = "function"
"""


def init(
    folder: Annotated[Path, typer.Argument(help="Where to put it. It is made if need be.")] = Path(),
) -> None:
    """Start a project, with one agent and one time-skipping test."""
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-") or "agent"
    files = {"agent.py": _AGENT, "test_agent.py": _TEST, "pyproject.toml": _PROJECT.format(name=name)}
    if taken := [file for file in files if (folder / file).exists()]:
        fail(f"{folder / taken[0]} exists, so nothing was written. Give a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
            ignored.write("\n.wakeful/\n__pycache__/\n" if ignored.tell() else ".wakeful/\n__pycache__/\n")
    except OSError as error:
        fail(f"Cannot write to {folder}: {error.strerror}. Give another folder.")
    say(f"Wrote {', '.join(files)} to {folder}. In that folder:")
    say("  wakeful dev agent.py --chat    talks to the agent")
    say("  pytest                         tests it, with Wakeful's `testing` extra installed")
    say(_model_advice())


def _model_advice() -> str:
    from ...models.providers.catalog import setting
    from ..demo import other_models

    if model := setting("WAKEFUL_MODEL"):
        return f"The agent uses WAKEFUL_MODEL, which is {model}."
    if setting("ANTHROPIC_API_KEY") or setting("ANTHROPIC_AUTH_TOKEN"):
        return "The agent uses Anthropic's API, with your key."
    return f"`wakeful dev` uses an offline demo model until you set ANTHROPIC_API_KEY.\n{other_models()}"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(init)
