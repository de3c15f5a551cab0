"""Runs one hook: with the arguments that it asks for, for a bounded time, and with no reach after that."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any, cast

from ..agents.context import Context
from ..agents.scope import Scope
from ..agents.skill import Hook
from ..agents.threads import abandon, call_user
from ..protocol.errors import WakefulError


async def run_hook(scope: Scope, skill: str, hook: Hook, subject: Sequence[object]) -> Any:
    lease, timeout = _Lease(scope), scope.limits.hook_timeout
    context = [Context(cast(Scope, lease), skill)] if _takes(hook, len(subject) + 1) else []
    task = asyncio.create_task(call_user(hook, *context, *subject))
    try:
        await asyncio.wait([task], timeout=timeout)
        if not task.done():
            raise TimeoutError(f"it did not return within {timeout:g} s")
    finally:
        lease.end()
        abandon(task)
    return task.result()


class _Lease:
    """A scope as one hook has it. A hook that outlives its timeout can then change nothing."""

    def __init__(self, scope: Scope) -> None:
        self._scope: Scope | None = scope

    def end(self) -> None:
        self._scope = None

    def __getattr__(self, name: str) -> Any:
        if self._scope is None:
            raise WakefulError("This context is no longer valid: its hook has returned or timed out.")
        return getattr(self._scope, name)


def _takes(hook: Hook, count: int) -> bool:
    """Whether the hook needs this many arguments. A parameter with a default never asks for the context."""
    try:
        parameters = inspect.signature(hook).parameters.values()
    except ValueError:
        return False
    plain = (p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return sum(p.default is p.empty for p in plain) >= count
