"""The workflow behind one delegation to a remote agent. Its history is what remembers the remote task."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, RetryState

from ..protocol.wire import Json, Wire

REMOTE_WORKFLOW = "WakefulRemoteTask"

ATTEMPT_SECONDS = 40
_FEW_TIMES = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=10)
_POLLING = RetryPolicy(
    initial_interval=timedelta(seconds=0.2), backoff_coefficient=1.5, maximum_interval=timedelta(seconds=10)
)


class RemoteJob(Wire):
    """Neither the address nor the token is here: the worker has those, under the agent's name."""

    agent: str
    id: str
    text: str
    timeout: float


class RemoteRequest(Wire):
    do: Literal["send", "poll", "cancel"]
    job: str
    text: str = ""
    task: str = ""


class RemoteAnswer(Wire):
    task: str = ""
    state: Literal["running", "completed", "failed", "stuck"]
    """`stuck` is a task that waits for something that only a person could give it."""
    text: str = ""


def activity_name(agent: str) -> str:
    return f"wakeful.remote.{agent}"


@workflow.defn(name=REMOTE_WORKFLOW)
class RemoteTask:
    @workflow.run
    async def run(self, input: Json) -> str:
        job = RemoteJob.model_validate(input)
        sending = asyncio.create_task(_call(job, RemoteRequest(do="send", job=job.id, text=job.text)))
        try:
            # Shielded, since a task can be cancelled only once its id is known.
            answer = await asyncio.shield(sending)
            if answer.state == "running":
                answer = await _call(job, RemoteRequest(do="poll", job=job.id, task=answer.task))
        except (asyncio.CancelledError, ActivityError) as error:
            await _cancel(job, sending)
            if isinstance(error, ActivityError) and error.retry_state == RetryState.TIMEOUT:
                raise ApplicationError(f'"{job.agent}" did not finish within {job.timeout:g} s.') from None
            raise
        if answer.state == "stuck":
            await _cancel(job, sending)
        if answer.state != "completed":
            raise ApplicationError(answer.text)
        return answer.text


async def _cancel(job: RemoteJob, sending: asyncio.Task[RemoteAnswer]) -> None:
    with suppress(FailureError):
        if (sent := await sending).state in ("running", "stuck"):
            await _call(job, RemoteRequest(do="cancel", job=job.id, task=sent.task))


async def _call(job: RemoteJob, request: RemoteRequest) -> RemoteAnswer:
    polls = request.do == "poll"
    answer = await workflow.execute_activity(
        activity_name(job.agent),
        request.wire(),
        start_to_close_timeout=timedelta(seconds=ATTEMPT_SECONDS),
        schedule_to_close_timeout=timedelta(seconds=job.timeout) if polls else None,
        retry_policy=_POLLING if polls else _FEW_TIMES,
        summary=request.do,
    )
    return RemoteAnswer.model_validate(answer)
