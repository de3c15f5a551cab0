"""Turns what an agent gives as `mcp_servers` into a list of servers."""

import asyncio
import inspect
import os
import re
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, cast

from pydantic import ValidationError

from ...protocol.wire import explain
from ..threads import call_user
from .files import read_servers
from .servers import McpServer, require_sdk

FUNCTION_SECONDS = 10

_Source: TypeAlias = McpServer | str | os.PathLike[str]
_Sources: TypeAlias = _Source | Sequence[_Source]
_Function: TypeAlias = Callable[..., _Sources | Awaitable[_Sources]]
McpServers: TypeAlias = _Source | _Function | Sequence[_Source | _Function]
"""Servers, URLs, `mcpServers` files, or functions, which may take the context, that return those."""


def check_servers(servers: McpServers) -> None:
    """Raises for a mistake in the code, or a missing SDK. Files and functions are left for each turn."""
    if servers:
        require_sdk()
    for source in _each(servers):
        if not callable(source):
            _server_or_path(source)


async def resolve(servers: McpServers, ctx: object, warn: Callable[[str], None]) -> list[McpServer]:
    """The servers as they are now. Whatever goes wrong is a warning."""
    found: list[McpServer] = []
    given = [await _ask(each, ctx, warn) if callable(each) else [each] for each in _each(servers)]
    for source in (source for each in given for source in _each(each)):
        try:
            entry = _server_or_path(source)
            found += [entry] if isinstance(entry, McpServer) else read_servers(entry, warn)
        except (TypeError, ValueError) as error:
            warn(str(error))
    return found


def _each(sources: object) -> Sequence[object]:
    if sources is None:
        return []
    return cast(Sequence[object], sources) if isinstance(sources, list | tuple) else [sources]


def _server_or_path(source: object) -> McpServer | str:
    if isinstance(source, McpServer):
        return source
    if isinstance(source, os.PathLike):
        return os.fspath(cast("os.PathLike[str]", source))
    if not isinstance(source, str):
        raise TypeError(
            "mcp_servers takes McpServer objects, URLs and paths of mcpServers files, "
            f"not a {type(source).__name__}."
        )
    # A URL that lacks its scheme must not be quoted in a warning as the name of a file.
    if "://" not in source and (source.endswith(".json") or not re.search(r"[?@]|:\d", source)):
        return source
    try:
        return McpServer(source)
    except ValueError as error:
        raise ValueError(f"An entry of mcp_servers is invalid: {explain(error)}.") from None


async def _ask(function: Callable[..., Any], ctx: object, warn: Callable[[str], None]) -> object:
    wants_context = any(
        p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        and (p.default is p.empty or p.name in ("ctx", "context"))
        for p in inspect.signature(function).parameters.values()
    )
    # A sync function cannot be cancelled, so it runs in a task that can be left behind.
    task = asyncio.create_task(call_user(function, *([ctx] if wants_context else [])))
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await asyncio.wait([task], timeout=FUNCTION_SECONDS)
    finally:
        late = task.cancel()
    if late:
        warn(f"The mcp_servers function took over {FUNCTION_SECONDS:g} s, so its servers are not used.")
    elif error := task.exception():
        # This function fetches credentials, so its message may hold one.
        place = traceback.extract_tb(error.__traceback__)[-1]
        why = ""
        if isinstance(error, ValidationError) and error.title == McpServer.__name__:
            why = f" ({explain(error)})"
        warn(
            f"The mcp_servers function raised {type(error).__name__} at {place.filename}:{place.lineno}"
            f"{why}, so its servers are not used."
        )
    else:
        return task.result()
    return None
