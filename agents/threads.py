"""Calls a user's function, sync or async, without letting it stall or stop the worker."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from functools import partial
from typing import Any


async def call_user(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The result of `fn`, which runs on a thread of its own unless it is async.

    A thread cannot be cancelled. So the first cancellation of a sync call is absorbed, and the caller
    learns what really happened. A second one ends the wait and leaves the thread behind.
    """
    call = partial(fn, *args, **kwargs)
    result = call() if inspect.iscoroutinefunction(fn) else await _on_thread(call)
    if not inspect.isawaitable(result):
        return result
    try:
        return await result
    except (SystemExit, KeyboardInterrupt) as error:
        raise _ordinary(error) from error
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        # Nobody cancelled us: the user's code awaited something that was cancelled.
        raise _ordinary(error) from error


def abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a user's task, without waiting for it or hearing of it again."""
    task.cancel()
    task.add_done_callback(lambda done: done.cancelled() or done.exception())


async def _on_thread(call: Callable[[], Any]) -> Any:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    result: Any = None
    failure: BaseException | None = None

    def run() -> None:
        nonlocal result, failure
        try:
            result = call()
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # The loop may have closed while we ran.
            loop.call_soon_threadsafe(ended.set)

    # Not a pool: calls that hang would fill it, and Python joins a pool's threads at exit.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="wakeful-user", daemon=True).start()
    try:
        await ended.wait()
    except asyncio.CancelledError:
        await ended.wait()
        if inspect.iscoroutine(result):  # The real work has not begun, so it can still be cancelled.
            result.close()
            raise
        if task := asyncio.current_task():
            task.uncancel()
    if failure is None:
        return result
    if isinstance(failure, Exception) and not isinstance(failure, StopIteration):
        raise failure
    raise _ordinary(failure) from failure


def _ordinary(error: BaseException) -> RuntimeError:
    return RuntimeError(f"the function raised {error!r}")
