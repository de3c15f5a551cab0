"""Starting and ending jobs, and getting each result to the model exactly once."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.effects import Wait
from ...protocol.events import JobEnded, JobStarted
from ...protocol.inputs import JobInput
from ...protocol.jobs import JobReport
from ...protocol.status import Job
from ...protocol.wire import Json, clip
from .chat import ChatState, OpenCall, OpenJob
from .outbox import Send, StartChild


def add(chat: ChatState, job: Job, preview: str) -> OpenJob:
    if len(chat.jobs) >= limits.JOBS:
        raise ValueError(f"a chat runs at most {limits.JOBS} jobs at once; wait for one or cancel one")
    chat.jobs[job.id] = OpenJob(job=job, turn=chat.turns + 1)
    chat.outbox.note(JobStarted(job=job, preview=preview))
    return chat.jobs[job.id]


def launch(chat: ChatState, job: Job, workflow: str, input: Json) -> None:
    chat.watched.add(job.id)
    summary = f"{job.kind} {job.name}"
    chat.outbox.errands.append(StartChild(to=job.id, workflow=workflow, input=input, summary=summary))


def end(chat: ChatState, report: JobReport, *, tell_model: bool = True) -> OpenCall | None:
    """Route a running job's result. Returns the call that takes it, if one was waiting."""
    running = chat.jobs.pop(report.id)
    job, outcome = running.job, report.outcome
    ended = JobInput(
        job=job, outcome=outcome, preview=report.preview, result=report.result, turn=running.turn
    )
    chat.outbox.note(JobEnded(job=job, outcome=outcome, preview=clip(report.preview, limits.PREVIEW_CHARS)))
    if not chat.closing:
        chat.happened("job_ended", job=ended)

    waiting = [call for call in (chat.turn.calls if chat.turn else []) if job.id in call.awaits]
    taker = min(waiting, key=lambda call: job.id not in call.owns, default=None)
    for call in waiting:
        call.awaits.remove(job.id)
        if call is taker:
            call.report.ended.append(ended)
        else:
            call.report.unknown.append(job.id)
        if not call.awaits:
            stop_waiting(call)
    if taker is None and tell_model:
        chat.finished[job.id] = ended
        chat.finished_wait = False
    return taker


def cancel(chat: ChatState, id: str, why: str) -> None:
    """End a job now. Whoever cancels it knows already, so the model is not woken for it."""
    if id not in chat.jobs:
        raise ValueError(f'no job "{id}" is running; it may have ended already')
    if chat.jobs[id].held is None:
        chat.outbox.errands.append(Send(to=id, signal="close"))
    end(chat, JobReport(id=id, outcome="cancelled", preview=why), tell_model=False)


def wait(chat: ChatState, call: OpenCall, effect: Wait, now: datetime) -> None:
    ids = [*chat.finished, *chat.jobs] if effect.ids is None else effect.ids
    for id in dict.fromkeys(ids):
        if id in chat.finished:
            call.report.ended.append(chat.finished.pop(id))
        elif id not in chat.jobs:
            call.report.unknown.append(id)
        elif id not in call.awaits:
            call.awaits.append(id)
    if call.awaits:
        call.phase = "waiting"
        call.deadline = None if effect.timeout is None else now + timedelta(seconds=effect.timeout)


def stop_waiting(call: OpenCall) -> None:
    if call.call.job in call.awaits:
        call.report.detached = call.call.job
    else:
        call.report.running = call.awaits
    call.awaits, call.deadline, call.phase = [], None, "done"
