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


async def first_of(*waits: Coroutine[Any, Any, Any]) -> Any:
    """The result of the one that ends first, once the others have been cancelled and have ended."""
    import asyncio

    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
