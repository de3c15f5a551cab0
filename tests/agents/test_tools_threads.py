import asyncio
import contextvars
import threading

import pytest

from wakeful.agents.threads import call_user


async def test_sync_calls_never_queue_and_see_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")
    everyone = threading.Barrier(64)

    def meet():
        everyone.wait(60)
        return variable.get(), threading.current_thread().daemon

    assert await asyncio.gather(*(call_user(meet) for _ in range(64))) == [("mine", True)] * 64


async def test_an_awaitable_from_a_sync_function_is_awaited():
    assert await call_user(lambda fn: asyncio.sleep(0, fn), fn=7) == 7


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, StopIteration, asyncio.CancelledError])
async def test_nothing_that_a_function_raises_stops_the_worker(kind):
    def sync():
        raise kind

    async def coroutine():
        raise kind

    for function in (sync, coroutine):
        with pytest.raises(RuntimeError, match=kind.__name__):
            await call_user(function)


@pytest.mark.parametrize("cancellations", [1, 2])
async def test_a_thread_is_waited_for_until_a_second_cancellation(cancellations):
    release = threading.Event()
    task = asyncio.create_task(call_user(release.wait, 60))
    for _ in range(cancellations):
        await asyncio.sleep(0)
        task.cancel()
    await asyncio.sleep(0)
    release.set()
    await asyncio.wait([task])
    assert task.cancelled() if cancellations == 2 else task.result() is True


async def test_an_async_function_is_cancelled_at_once():
    task = asyncio.create_task(call_user(asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
