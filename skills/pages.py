"""Tools that a web page offers, and runs in the browser. A call is a quiet question to the page."""

from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any

from ..agents import Context, Skill, Tool, ToolContext

OFFERED = "page_tools"
"""The property of a prompt that lists them."""
ASKED = "The page was asked to run it."


def page_tools(*names: str, timeout: float | timedelta = 300) -> Skill:
    """A skill that lets the web page that sent a prompt offer tools for that turn, and run them.

    The page writes their descriptions.

    Args:
        names: The names of the only tools that it may offer. `*` is a wildcard.
        timeout: How long a call waits for the page, which may have been closed, in seconds or as a timedelta.
    """
    if not names or not all(isinstance(each, str) for each in names):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ValueError(
            'Name the tools that a page may offer, as in page_tools("locate") or page_tools("*").'
        )
    if not 0 < (timeout.total_seconds() if isinstance(timeout, timedelta) else timeout) <= 365 * 86_400:
        raise ValueError("The timeout of page_tools must be above zero, and a year at most.")

    def add_tools(ctx: Context) -> list[Tool]:
        tools: list[Tool] = []
        offers: list[dict[str, Any]] = ctx.prompt.properties.get(OFFERED, []) if ctx.prompt else []
        for offer in offers:
            if any(fnmatchcase(offer["name"], each) for each in names):
                try:
                    tools.append(_tool(offer, timeout))
                except (TypeError, ValueError) as error:
                    ctx.warn(f"The page's tool {offer['name']!r} is left out. {error}")
        return tools

    return Skill("page_tools", add_tools=add_tools)


def _tool(offer: dict[str, Any], timeout: float | timedelta) -> Tool:
    async def ask_page(ctx: ToolContext, _arguments: dict[str, Any]) -> str:
        ctx.wait([ctx.ask_person(offer["name"], timeout=timeout, quiet=True)])
        return ASKED

    schema = offer["parameters"] or {"type": "object"}
    return Tool.from_schema(
        offer["name"], offer["description"], schema, ask_page, idempotent=True, background=False
    )
