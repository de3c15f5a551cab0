"""How an author says that a function may really run in a rehearsal."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__safe_to_rehearse__"


def safe_to_rehearse(function: F, /) -> F:
    """Mark a hook or an engine as changing nothing outside its chat, so that a rehearsal runs it."""
    if not inspect.isfunction(cast(object, function)):
        raise TypeError(
            "@safe_to_rehearse goes directly above a def. For a tool, use @tool(safe_to_rehearse=True)."
        )
    setattr(function, _MARK, True)
    return function


def is_marked(function: object) -> bool:
    return getattr(function, _MARK, False) is True
