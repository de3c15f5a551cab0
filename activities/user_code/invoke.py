"""Runs one hook: with the arguments that it asks for, for a bounded time, and with no reach after that."""

import inspect
from collections.abc import Sequence
from typing import Any, cast

from ...agents.context import Context
from ...agents.skill import Hook
from ...agents.threads import call_user
from ...agents.unit_of_work import UnitOfWork
from ...protocol.errors import WakefulError
from .timeouts import run_within


async def run_hook(unit: UnitOfWork, skill: str, hook: Hook, subject: Sequence[object]) -> Any:
    lease, timeout = Lease(unit), unit.limits.hook_timeout
    context = [Context(cast(UnitOfWork, lease), skill)] if _takes(hook, len(subject) + 1) else []
    try:
        return await run_within(timeout, call_user(hook, *context, *subject))
    finally:
        lease.end()


class Lease:
    """A unit of work as one hook has it. A hook that outlives its timeout can then change nothing."""

    def __init__(self, unit: UnitOfWork) -> None:
        self._unit: UnitOfWork | None = unit

    def end(self) -> None:
        self._unit = None

    def __getattr__(self, name: str) -> Any:
        if self._unit is None:
            raise WakefulError("This context is no longer valid: its hook has returned or timed out.")
        return getattr(self._unit, name)


def _takes(hook: Hook, count: int) -> bool:
    """Whether the hook needs this many arguments. A parameter with a default never asks for the context."""
    try:
        parameters = inspect.signature(hook).parameters.values()
    except ValueError:
        return False
    plain = (p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return sum(p.default is p.empty for p in plain) >= count
