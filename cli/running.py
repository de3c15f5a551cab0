"""Runs a command's async body, and turns what a person can fix into one message and exit code 1."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from .output import fail

if TYPE_CHECKING:
    from ..client import Wakeful

T = TypeVar("T")

INTERRUPTED = 130


def run(body: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from temporalio.service import RPCError

    from ..protocol.errors import WakefulError

    try:
        return asyncio.run(body)
    except WakefulError as error:
        fail(str(error))
    except RPCError as error:
        fail(f"Temporal did not take the request: {error.message}")
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None


def with_client(body: Callable[["Wakeful"], Awaitable[T]]) -> T:
    """Like `run`, for a body that takes a client, connected as the environment says."""
    from ..client import connect

    async def connected() -> T:
        async with connect() as wakeful:
            return await body(wakeful)

    return run(connected())
