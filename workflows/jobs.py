"""The small workflows that run a chat's jobs. Each outlives the chat's runs, and reports to the chat's id."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

from ..protocol import limits
from ..protocol.effects import StartWorkflow
from ..protocol.jobs import (
    CALL_WORKFLOW,
    DELIVERY_WORKFLOW,
    JOB_ENDED,
    WRAPPER_WORKFLOW,
    CallJob,
    JobReport,
    WorkflowJob,
)
from ..protocol.store_ops import Fetch, SaveResult, StoreRequest
from ..protocol.wire import Json, clip, scrub
from ..protocol.work import CallResult, ChatRef, DeliveryRequest, SealRequest, Tuning
from . import activity_calls

_DEFAULT_ACTIVITY_TIMEOUT = 24 * 3600
_DELIVERY_ROUNDS = 100


class _Job:
    def __init__(self) -> None:
        self._closed = False

    @workflow.signal
    def close(self) -> None:
        self._closed = True

    async def _finishes(self, work: asyncio.Future[Any], grace: float) -> bool:
        """Whether the work ends. If the job is closed or cancelled first, it has `grace` seconds to."""
        try:
            await workflow.wait_condition(lambda: work.done() or self._closed)
        except asyncio.CancelledError:
            self._closed = True
        if not work.done():
            work.cancel()
            with suppress(TimeoutError):
                await workflow.wait_condition(work.done, timeout=grace)
        return work.done() and not work.cancelled()

    async def _report(self, chat_id: str, report: JobReport) -> Json:
        # A chat that has ended needs no report.
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(chat_id).signal(JOB_ENDED, report.wire())
        return report.wire()


@workflow.defn(name=CALL_WORKFLOW)
class BackgroundCall(_Job):
    @workflow.run
    async def run(self, input: Json) -> Json:
        job = CallJob.model_validate(input)
        call = activity_calls.call(job.request, job.tool, job.timeout, job.tuning)
        finished = await self._finishes(call, job.tuning.abort_grace)
        if finished and call.exception() is None:
            result = CallResult.model_validate(call.result())
        else:
            why = "aborted" if self._closed else "failed"
            result = await activity_calls.seal(
                SealRequest(chat=job.request.chat, key=job.request.key, why=why)
            )
        report = JobReport(
            id=workflow.info().workflow_id,
            outcome="completed" if not result.is_error else "cancelled" if self._closed else "failed",
            preview=result.preview or "",
            result=result.key,
            effects=result.effects,
            usage=result.usage,
            chat_usage=result.chat_usage,
        )
        return await self._report(job.request.chat.id, report)


@workflow.defn(name=WRAPPER_WORKFLOW)
class UserJob(_Job):
    """Runs a user's own workflow or activity, which knows nothing of reporting to a chat."""

    @workflow.run
    async def run(self, input: Json) -> Json:
        job = WorkflowJob.model_validate(input)
        id = job.start.job.id
        args = Fetch.Result.model_validate(await _in_store(job.chat, Fetch(value=job.start.args))).value
        work = asyncio.create_task(_execute(job.start, args))
        if not await self._finishes(work, Tuning().abort_grace) or (self._closed and work.exception()):
            return await self._report(job.chat.id, JobReport(id=id, outcome="cancelled"))
        if (error := work.exception()) is not None:
            while error.__cause__ is not None:
                error = error.__cause__
            report = JobReport(id=id, outcome="failed", preview=clip(str(error), limits.NOTE_BYTES // 4))
            return await self._report(job.chat.id, report)
        try:
            value = scrub(to_jsonable_python(work.result()))
        except (ValueError, PydanticSerializationError):
            preview = "It ran, but its result has no JSON form. Have it return text or plain data."
            return await self._report(job.chat.id, JobReport(id=id, outcome="failed", preview=preview))
        preview = SaveResult.Result.model_validate(
            await _in_store(job.chat, SaveResult(job=id, value=value))
        ).value
        return await self._report(
            job.chat.id, JobReport(id=id, outcome="completed", preview=preview, result=id)
        )


async def _in_store(chat: ChatRef, operation: Fetch | SaveResult) -> Json:
    return await activity_calls.store_operation(StoreRequest(chat=chat, operation=operation), until_done=True)


async def _execute(start: StartWorkflow, args: list[Any]) -> Any:
    if start.target == "workflow":
        return await workflow.execute_child_workflow(
            start.job.name,
            args=args,
            id=f"{start.job.id}-run",
            task_queue=start.task_queue,
            execution_timeout=timedelta(seconds=start.timeout) if start.timeout else None,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )
    return await workflow.execute_activity(
        start.job.name,
        args=args,
        task_queue=start.task_queue,
        schedule_to_close_timeout=timedelta(seconds=start.timeout or _DEFAULT_ACTIVITY_TIMEOUT),
        retry_policy=RetryPolicy(maximum_attempts=3 if start.idempotent else 1),
    )


@workflow.defn(name=DELIVERY_WORKFLOW)
class Delivery:
    """Goes on calling a closed chat's `on_reply` and `on_approval` until they have had everything."""

    @workflow.run
    async def run(self, chat: Json) -> None:
        # Bounded, since a chat that has been deleted looks the same as a worker on the wrong store.
        for _ in range(_DELIVERY_ROUNDS):
            delivered = await activity_calls.deliver(
                DeliveryRequest.model_validate(chat), Tuning(heartbeat_timeout=30)
            )
            if delivered.failure is None:
                return
        raise ApplicationError("No worker has this chat's store. Its next turn will deliver what waits.")
