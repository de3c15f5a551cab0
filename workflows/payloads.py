"""Reading payloads ourselves. The SDK drops a signal that it cannot decode, and blocks on such an input."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from ..protocol.wire import ENCRYPTED, TOO_DEEP

F = TypeVar("F", bound=Callable[..., Any])


def raw_input(method: F) -> F:
    """Have a method that takes `*args` given a single input undecoded.

    The SDK applies type hints only to plain parameters, and only when their count matches the input's.
    """
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("self", kind), inspect.Parameter("start", kind, annotation=RawValue)]
    method.__signature__ = inspect.Signature(parameters)  # pyright: ignore[reportFunctionMemberAccess]
    method.__annotations__["start"] = RawValue
    return method


def decode(args: Sequence[Any]) -> list[Any]:
    if any(isinstance(arg, RawValue) and arg.payload.metadata.get("encoding") == ENCRYPTED for arg in args):
        # Were it rejected, a worker that has the key would take it on replay, and never match the history.
        raise RuntimeError(
            "An input is encrypted. Give this worker the WAKEFUL_ENCRYPTION_KEYS of its sender."
        )
    converter = workflow.payload_converter()
    try:
        values = [converter.from_payload(arg.payload) if isinstance(arg, RawValue) else arg for arg in args]
    except Exception as error:
        # How deep a text the parser takes depends on the version of Python.
        is_deep = isinstance(error.__cause__ or error, RecursionError)
        raise ValueError(TOO_DEEP if is_deep else "the payload is not JSON") from None
    if not all(isinstance(value, dict | list | str | int | float | None) for value in values):
        raise ValueError("the payload is not JSON")
    return values
