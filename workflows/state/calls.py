"""A step's calls, from the step's result until each has one of its own."""

from datetime import datetime, timedelta

from ...protocol.events import ApprovalRequested
from ...protocol.jobs import CALL_WORKFLOW, CallJob
from ...protocol.status import Job
from ...protocol.work import Call, CallReport, CallRequest, CallResult, SealRequest
from . import effects, jobs
from .actions import RunCall
from .chat import ChatState
from .parts.jobs import OpenJob
from .parts.turn import OpenCall, OpenTurn


def open_calls(chat: ChatState, turn: OpenTurn, calls: list[Call], now: datetime) -> None:
    turn.calls = [OpenCall(call=call, phase="ready", report=CallReport(key=call.key)) for call in calls]
    for call in turn.calls:
        if turn.aborting:
            call.phase = "done"
        elif call.call.job is None and call.call.approval is not None:
            _request_approval(chat, call, now)
        elif call.call.job is not None and turn.may_begin(call):
            _open_in_background(chat, turn, call, call.call.job, now)


def open_next_job(chat: ChatState, now: datetime) -> None:
    turn = chat.turn
    while turn and (call := turn.job_to_open) and call.call.job:
        _open_in_background(chat, turn, call, call.call.job, now)


def _request_approval(chat: ChatState, call: OpenCall, now: datetime) -> None:
    assert call.call.approval is not None
    if call.call.approval_timeout is not None:
        call.call.approval.deadline = now + timedelta(seconds=call.call.approval_timeout)
    call.phase, call.deadline = "approval", call.call.approval.deadline
    chat.outbox.emit(ApprovalRequested(approval=call.call.approval))


def _open_in_background(chat: ChatState, turn: OpenTurn, call: OpenCall, id: str, now: datetime) -> None:
    try:
        job = jobs.add(chat, Job(id=id, kind="tool", name=call.call.tool), "")
    except ValueError as refusal:
        call.report.refusals.append(f"The call was refused: {refusal}")
        call.phase = "done"
        return
    job.held, job.lead, job.settings = call.model_copy(deep=True), turn.ref.lead, turn.settings
    call.phase, call.awaits, call.owns = "waiting", [id], [id]
    if call.call.approval is None:
        call.deadline = now + timedelta(seconds=call.call.threshold or 0)
        _launch(chat, job, now)
    else:
        _request_approval(chat, job.held, now)
        call.stop_waiting()
        call.report.unapproved = True


def detach(chat: ChatState, job_id: str) -> None:
    """A background call has found that it is slow, so the turn does not wait out its threshold."""
    for call in chat.turn.calls if chat.turn else ():
        if call.call.job == job_id and job_id in call.awaits:
            call.stop_waiting()


def launch_approved(chat: ChatState, now: datetime) -> None:
    for job in chat.jobs.approved:
        _launch(chat, job, now)


def _launch(chat: ChatState, job: OpenJob, now: datetime) -> None:
    """Start a background call in a workflow of its own, since an activity cannot outlive its run."""
    assert job.held is not None
    call, job.held = job.held, None
    request = CallRequest(
        chat=chat.ref(now, job.settings),
        key=call.call.key,
        turn=job.turn,
        lead=job.lead,
        verdict=call.report.verdict,
        background=True,
    )
    input = CallJob(request=request, tool=call.call.tool, timeout=call.call.timeout, tuning=chat.tuning)
    jobs.launch(chat, job.job, CALL_WORKFLOW, input.wire())


def start_next(chat: ChatState, now: datetime) -> RunCall | SealRequest:
    turn = chat.turn
    call = turn and turn.call_to_start
    if turn is None or call is None:
        raise AssertionError("no call can start")
    ref, key = chat.ref(now, turn.settings), call.call.key
    if call.phase == "unsealed":
        call.phase = "sealing"
        return SealRequest(chat=ref, key=key, why=call.why)
    call.phase = "running"
    request = CallRequest(
        chat=ref, key=key, turn=turn.ref.number, lead=turn.ref.lead, verdict=call.report.verdict
    )
    return RunCall(request, call.call)


def _find(chat: ChatState, key: str, phase: str) -> OpenCall | None:
    calls = chat.turn.calls if chat.turn else []
    return next((call for call in calls if call.call.key == key and call.phase == phase), None)


def returned(chat: ChatState, result: CallResult, now: datetime, *, sealed: bool) -> None:
    """A call that was given up on may still return. Then only its seal counts."""
    call = _find(chat, result.key, "sealing" if sealed else "running")
    if call is None or chat.turn is None:
        return
    call.phase = "done"
    chat.progressed = True
    if result.usage:
        chat.count(result.usage, result.chat_usage)
        chat.turn.ref.usage = result.usage + chat.turn.ref.usage if chat.turn.ref.usage else result.usage
    if chat.turn.keeps_effects:
        effects.apply(chat, result.effects, now, call)
    if chat.turn.aborting:
        interrupt(chat, call)


def failed(chat: ChatState, key: str, *, timed_out: bool) -> None:
    if (call := _find(chat, key, "running")) and chat.turn:
        call.phase = "unsealed"
        call.why = "aborted" if chat.turn.aborting else "timeout" if timed_out else "failed"


def seal_failed(chat: ChatState, key: str) -> None:
    if call := _find(chat, key, "sealing"):
        call.phase = "done"


def interrupt(chat: ChatState, call: OpenCall) -> None:
    """End a call that has no activity running."""
    if call.phase == "waiting":
        for id in [id for id in call.owns if id in call.awaits]:
            jobs.cancel(chat, id, "Its turn was aborted.")
    if call.phase == "waiting":
        call.stop_waiting()
    call.abort()
