"""How the workflows call each activity: its timeouts, its retries and its summary in Temporal's UI."""

from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutType, is_cancelled_exception
from temporalio.exceptions import TimeoutError as TimedOut

from ..protocol import limits, work
from ..protocol.jobs import WatchRequest, WatchResult
from ..protocol.prompts import Failure
from ..protocol.store_ops import StoreRequest
from ..protocol.wire import Json, clip

_SHORT = timedelta(minutes=1)
_LONG = timedelta(hours=1)
# The activity enforces a tool's timeout. Temporal's is there for a worker that cannot.
_CALL_MARGIN = timedelta(seconds=10)

# Activities end their own retries, by saving a failed result. These policies cover crashes and a store
# that is down. A step's is bounded, since a request that kills its worker would otherwise never end.
_UNTIL_DONE = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=10))
# A job can outlive its chat's life. Once the id has been started again, the store refuses it for good.
_WHILE_WANTED = replace(_UNTIL_DONE, non_retryable_error_types=[work.SUPERSEDED])
_STEP = RetryPolicy(
    initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=10), maximum_attempts=40
)
_DELIVERY = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(minutes=5))
_FIRST_DELIVERY = replace(_DELIVERY, maximum_attempts=limits.DELIVERIES_BEFORE_ATTENTION)

_WAIT = workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED


def _heartbeat(tuning: work.Tuning) -> timedelta | None:
    return timedelta(seconds=tuning.heartbeat_timeout) if tuning.heartbeat_timeout else None


def step(request: work.StepRequest, tuning: work.Tuning) -> workflow.ActivityHandle[Json]:
    ends = request.stop is not None
    return workflow.start_activity(
        work.END_TURN if ends else work.STEP,
        request.wire(),
        start_to_close_timeout=_LONG,
        heartbeat_timeout=_heartbeat(tuning),
        retry_policy=_UNTIL_DONE if ends else _STEP,
        cancellation_type=_WAIT,
        summary=f"turn {request.turn.number}, " + ("end" if ends else f"step {request.turn.step + 1}"),
    )


def call(
    request: work.CallRequest, tool: str, timeout: float, tuning: work.Tuning
) -> workflow.ActivityHandle[Json]:
    return workflow.start_activity(
        work.CALL,
        request.wire(),
        start_to_close_timeout=timedelta(seconds=timeout) + _CALL_MARGIN,
        heartbeat_timeout=_heartbeat(tuning),
        retry_policy=_WHILE_WANTED if request.background else _UNTIL_DONE,
        cancellation_type=_WAIT,
        summary=tool,
    )


async def seal(request: work.SealRequest) -> work.CallResult:
    result = await workflow.execute_activity(
        work.SEAL,
        request.wire(),
        start_to_close_timeout=_SHORT,
        retry_policy=_WHILE_WANTED,
        summary=request.why,
    )
    return work.CallResult.model_validate(result)


async def hooks(request: work.HooksRequest, tuning: work.Tuning) -> work.HooksResult:
    result = await workflow.execute_activity(
        work.HOOKS,
        request.wire(),
        start_to_close_timeout=_LONG,
        heartbeat_timeout=_heartbeat(tuning),
        retry_policy=_STEP,
        summary=", ".join(dict.fromkeys(trigger.kind for trigger in request.triggers)),
    )
    return work.HooksResult.model_validate(result)


async def deliver(
    request: work.DeliveryRequest, tuning: work.Tuning, *, without_end: bool = True
) -> work.Delivered:
    """A worker on the wrong store ends even retries without end."""
    try:
        apart: list[str] | None = await workflow.execute_activity(
            work.DELIVER,
            request.wire(),
            start_to_close_timeout=_LONG,
            heartbeat_timeout=_heartbeat(tuning),
            retry_policy=_DELIVERY if without_end else _FIRST_DELIVERY,
            summary=request.only or "on_reply, on_approval",
        )
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise
        if without_end:
            await workflow.sleep(_SHORT)
        why = error.cause if isinstance(error.cause, ApplicationError) else failure_of(error)
        return work.Delivered(failure=why.message)
    return work.Delivered(apart or ())


async def watch(ids: list[str], tuning: work.Tuning) -> WatchResult:
    """Fails, and is retried, while all the jobs run. Retries add no events to history."""
    longest = timedelta(seconds=tuning.watch_interval)
    result = await workflow.execute_activity(
        work.WATCH,
        WatchRequest(ids=ids).wire(),
        start_to_close_timeout=_SHORT,
        retry_policy=RetryPolicy(
            initial_interval=min(longest, timedelta(seconds=1)), maximum_interval=longest
        ),
        summary=f"{len(ids)} inherited jobs",
    )
    return WatchResult.model_validate(result)


async def store_operation(request: StoreRequest, *, until_done: bool = False) -> Json:
    """A chat retries on its own timer instead, since a local activity holds its workflow task open."""
    return await workflow.execute_local_activity(
        work.STORE_OPERATION,
        request.wire(),
        start_to_close_timeout=timedelta(seconds=30),
        retry_policy=_WHILE_WANTED if until_done else RetryPolicy(maximum_attempts=1),
        local_retry_threshold=timedelta(seconds=1),
        summary=request.operation.do if request.operation else "events",
    )


def failure_of(error: BaseException) -> Failure:
    cause = error.cause if isinstance(error, ActivityError) and error.cause else error
    if isinstance(cause, ApplicationError) and cause.type in (work.WRONG_STORE, work.OPERATION_FAILED):
        return Failure(kind=cause.type, message=cause.message, retryable=cause.type == work.WRONG_STORE)
    message = f"The step failed on every attempt ({clip(str(cause), 500)}). See the worker's log."
    return Failure(kind="worker_error", message=message, retryable=True)


def timed_out(error: BaseException) -> bool:
    cause = error.cause if isinstance(error, ActivityError) else None
    return isinstance(cause, TimedOut) and cause.type == TimeoutType.START_TO_CLOSE
