"""What every activity's attempt does alike: heartbeats, log context, and how it fails."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from datetime import timedelta

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ..protocol.work import WRONG_STORE
from ..store.errors import StoreError, Superseded, WrongStore
from ..store.work import SEAL, Attempt

log = structlog.get_logger("wakeful")

HEARTBEAT = timedelta(seconds=0.5)
"""An activity learns of an abort from a heartbeat's answer, so this is how long that can take."""

# Enough for another worker, on the right store, to take the task.
_ATTEMPTS_ON_WRONG_STORE = 4


def this_attempt(key: str, *, sealing: bool = False) -> Attempt:
    info = activity.info()
    return Attempt(key, info.workflow_run_id or "", info.attempt + (SEAL if sealing else 0))


def key_in_run(number: int) -> str:
    """A reset starts a new run, so its steps are new ones, and grow a new branch."""
    return f"{activity.info().workflow_run_id}:{number}"


def try_again(
    message: str, kind: str, seconds: float | None = None, *, final: bool = False
) -> ApplicationError:
    """A failure that we expect and have reported, so Temporal need not log a traceback for it."""
    return ApplicationError(
        message,
        type=kind,
        non_retryable=final,
        next_retry_delay=None if seconds is None else timedelta(seconds=max(seconds, 0.001)),
        category=ApplicationErrorCategory.BENIGN,
    )


@asynccontextmanager
async def attempting(chat_id: str, **context: object) -> AsyncGenerator[None]:
    info = activity.info()
    beating = None if info.is_local else asyncio.create_task(_beat())
    try:
        with structlog.contextvars.bound_contextvars(chat=chat_id, **context):
            try:
                yield
            except WrongStore as error:
                log.error("wrong store", error=str(error))
                raise try_again(
                    str(error), WRONG_STORE, final=info.attempt >= _ATTEMPTS_ON_WRONG_STORE
                ) from None
            except StoreError as error:
                log.warning("store unavailable", error=str(error))
                raise try_again(str(error), "store_unavailable") from None
            except Superseded:
                raise try_again("A newer attempt has taken over.", "superseded") from None
            except asyncio.CancelledError:
                # Temporal has dropped the attempt, or the worker is stopping. Neither needs a traceback.
                if (why := activity.cancellation_details()) is None or why.cancel_requested:
                    raise
                raise try_again("The attempt was given up on.", "abandoned") from None
    finally:
        if beating is not None:
            beating.cancel()


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT.total_seconds())
        activity.heartbeat()
