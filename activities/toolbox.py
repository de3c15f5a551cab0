"""The tools of a turn: which it may use, and which of those wait to be searched for."""

from collections.abc import Collection
from typing import TYPE_CHECKING, cast

from ..agents.agent import OWN
from ..agents.context import Context, ToolContext
from ..agents.tools import Tool, tool
from ..protocol.wire import Json
from ..skills.job_tools import cancel_job, wait_for_jobs
from . import tool_search
from .long_results import read_result

if TYPE_CHECKING:
    from .scope import Scope

# Past this many, definitions cost more than searching for them does, and models choose worse.
MOST_SHOWN = 100


@tool(name=tool_search.SEARCH, idempotent=True, background=False)
async def search_tools(ctx: ToolContext, query: str) -> str:
    """You have more tools than you can see. Search them before you decide that you cannot do something.

    The best matches are loaded, and you can call them from your next step on.

    Args:
        query: Words for what the tool should do, or the names of tools.
    """
    scope = cast("Scope", ctx._scope)  # pyright: ignore[reportPrivateUsage]
    deferred = [each for each in await definitions(scope, refresh=False) if each.get("defer_loading")]
    # The turn's first step has saved whatever its hooks and servers had to say.
    scope.discard()
    scope.warnings.clear()
    return tool_search.listing(tool_search.best_matches(deferred, query))


async def definitions(scope: "Scope", *, refresh: bool) -> list[Json]:
    served = scope.served
    tools = await _allowed(scope, await _available(scope, refresh))
    if not tools:
        return []
    of_skills = {name for name, (_, skill) in served.tools.items() if skill != OWN}
    deferred = {each.name for each in tools if each.deferred}
    # A skill's instructions speak of its tools, so they are the last to go.
    for spared in (of_skills, set[str]()):
        if len(tools) - len(deferred) > MOST_SHOWN:
            deferred |= {each.name for each in tools} - spared
    if len(deferred) == len(tools):
        deferred.add(read_result.name)
    search = [search_tools] if deferred and not served.agent.server_tool_search else []
    return [
        each.definition() | ({"defer_loading": True} if each.name in deferred else {})
        for each in (*search, *tools, read_result)
    ]


async def _available(scope: "Scope", refresh: bool) -> list[Tool]:
    served, active = scope.served, {skill.name for skill in scope.skills}
    implied = (wait_for_jobs, cancel_job, read_result, search_tools)
    tools = [each for each, skill in served.tools.values() if skill in active and each not in implied]
    if servers := served.agent.mcp_servers:
        tools += await scope.runtime.mcp.tools(
            servers, Context(scope, OWN), taken=served.tools, warn=scope.warn, refresh=refresh
        )
    return [*tools, wait_for_jobs, cancel_job] if served.leaves_jobs(tools) else tools


async def _allowed(scope: "Scope", tools: list[Tool]) -> list[Tool]:
    """A hook that guards tools and fails allows none."""
    for skill in scope.skills:
        allowed = await scope.try_hook(skill, "allow_tools", [each.name for each in tools], failed=())
        if isinstance(allowed, Collection) and not isinstance(allowed, str):
            tools = [each for each in tools if each.name in allowed]
        elif allowed is not None:
            scope.warn(f'allow_tools of "{skill.name}" must return a list of names, or None for all.')
            tools = []
    return tools
