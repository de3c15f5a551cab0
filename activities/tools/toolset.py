"""The tools of a turn: which it may use, and which of those wait to be searched for."""

from collections.abc import Callable, Collection
from datetime import timedelta
from typing import cast

from ...agents.agent import OWN
from ...agents.context import Context, ToolContext
from ...agents.tools import Tool, tool
from ...protocol.limits import TOOLS_SHOWN
from ...protocol.wire import Json
from ...skills.job_tools import cancel_job, wait_for_jobs
from ..request import deferred_tools
from ..user_code.unit_of_work import UnitOfWork
from .long_results import read_result
from .search import best_matches


@tool(name=deferred_tools.SEARCH, idempotent=True, background=False, safe_to_rehearse=True)
async def search_tools(ctx: ToolContext, query: str) -> str:
    """You have more tools than you can see. Search them before you decide that you cannot do something.

    The best matches are loaded, and you can call them from your next step on.

    Args:
        query: Words for what the tool should do, or the names of tools.
    """
    unit = cast(UnitOfWork, ctx._unit)  # pyright: ignore[reportPrivateUsage]
    deferred = [each for each in await definitions(unit, refresh=False) if each.get("defer_loading")]
    # Listing the tools ran their hooks again. The turn's first step has saved those effects and warnings.
    unit.discard()
    unit.warnings.clear()
    return deferred_tools.listing(best_matches(deferred, query))


_BUILT_IN = {each.name: each for each in (read_result, search_tools)}


def timeout_of(tool: Tool, background: bool) -> float:
    return (tool.timeout or (timedelta(hours=24) if background else timedelta(minutes=10))).total_seconds()


async def find_tool(unit: UnitOfWork, name: str) -> tuple[Tool, str] | None:
    """What a call of that name runs, and the name of its skill."""
    found = await _find(unit, name)
    return found and (unit.runtime.oversight.tool(found[0]), found[1])


async def _find(unit: UnitOfWork, name: str) -> tuple[Tool, str] | None:
    loaded = unit.loaded
    if name in loaded.tools:
        return loaded.tools[name]
    if name in loaded.built_in:
        return _BUILT_IN[name], OWN
    # This worker's list of a server's tools may be older than the one that the model was shown.
    for refresh in (False, True):
        for each in await _of_servers(unit, refresh, lambda _: None):
            if each.name == name:
                return each, OWN
        if found := (await _added(unit)).get(name):
            return found
    return None


async def _of_servers(unit: UnitOfWork, refresh: bool, warn: Callable[[str], None]) -> list[Tool]:
    if not (servers := unit.loaded.agent.mcp_servers):
        return []
    ctx, taken = Context(unit, OWN), unit.loaded.tool_names
    return await unit.runtime.mcp.tools(
        servers, ctx, taken=taken, warn=warn, refresh=refresh, asks=unit.asks_people
    )


async def _added(unit: UnitOfWork) -> dict[str, tuple[Tool, str]]:
    """What the `add_tools` hooks give, each with the name of its skill."""
    if unit.added_tools is None:
        unit.added_tools = {}
        for skill in unit.skills:
            given: object = await unit.try_hook(skill, "add_tools") or list[Tool]()
            if not (
                isinstance(given, list) and all(isinstance(each, Tool) for each in cast(list[object], given))
            ):
                unit.warn(f'add_tools of "{skill.name}" must return a list of tools.')
                continue
            for each in cast(list[Tool], given):
                unit.added_tools.setdefault(each.name, (each, skill.name))
    return unit.added_tools


async def definitions(unit: UnitOfWork, *, refresh: bool) -> list[Json]:
    loaded = unit.loaded
    tools = await _allowed(unit, await _available(unit, refresh))
    if not tools:
        return []
    of_skills = {name for name, (_, skill) in loaded.tools.items() if skill != OWN}
    deferred = {each.name for each in tools if each.deferred}
    # A skill's instructions speak of its tools, so they are deferred last.
    for spared in (of_skills, set[str]()):
        if len(tools) - len(deferred) > TOOLS_SHOWN:
            deferred |= {each.name for each in tools} - spared
    if len(deferred) == len(tools):
        deferred.add(read_result.name)
    search = [search_tools] if deferred and not loaded.agent.server_tool_search else []
    return [
        each.definition() | ({"defer_loading": True} if each.name in deferred else {})
        for each in (*search, *tools, read_result)
    ]


async def _available(unit: UnitOfWork, refresh: bool) -> list[Tool]:
    loaded, active = unit.loaded, {skill.name for skill in unit.skills}
    implied = (wait_for_jobs, cancel_job)
    tools = [each for each, skill in loaded.tools.values() if skill in active and each not in implied]
    tools += await _of_servers(unit, refresh, unit.warn)
    taken = {*loaded.tool_names, *(each.name for each in (*tools, *implied)), *_BUILT_IN}
    for name, (each, skill) in (await _added(unit)).items():
        if name in taken:
            unit.warn(f'Tool "{name}" of "{skill}" is left out, since the agent has one of that name.')
        else:
            tools.append(each)
    return [*tools, *implied] if loaded.leaves_jobs(tools) else tools


async def _allowed(unit: UnitOfWork, tools: list[Tool]) -> list[Tool]:
    """The tools that every `allow_tools` hook allows. A hook that fails allows none."""
    for skill in unit.skills:
        allowed = await unit.try_hook(skill, "allow_tools", [each.name for each in tools], failed=())
        if isinstance(allowed, Collection) and not isinstance(allowed, str):
            tools = [each for each in tools if each.name in allowed]
        elif allowed is not None:
            unit.warn(f'allow_tools of "{skill.name}" must return a list of names, or None for all.')
            tools = []
    return tools
