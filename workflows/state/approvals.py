"""Decisions on calls that await approval, in this chat and in the delegations below it."""

from datetime import datetime

from ...protocol import limits
from ...protocol.controls import Decision
from ...protocol.events import ApprovalDecided, ApprovalRequested
from ...protocol.jobs import JOB_APPROVALS, JobApprovals, JobReport
from ...protocol.wire import clip, json_size
from ...protocol.work import Verdict, shown_arguments
from . import jobs, view
from .chat import ChatState, OpenCall, RemoteApproval
from .outbox import Send


def decide(chat: ChatState, decision: Decision) -> None:
    if json_size(decision.arguments) > limits.SIGNAL_BYTES:
        raise ValueError(f"arguments are over {limits.SIGNAL_BYTES} bytes; deny the call with a reason")
    for call in view.calls_to_approve(chat):
        if call.call.approval and call.call.approval.call_id == decision.call_id:
            _decide_own(chat, call, decision)
            return
    for job in chat.jobs.values():
        for remote in job.approvals:
            if remote.shown.call_id == decision.call_id and not remote.decided:
                remote.decided = True
                _note(chat, remote.shown.tool, decision)
                forwarded = decision.model_copy(update={"call_id": remote.call_id}).wire()
                chat.outbox.errands.append(Send(to=job.job.id, signal="decide", args=[forwarded]))
                return
    raise ValueError(f'no call "{decision.call_id}" awaits approval; status lists those that do')


def expire(chat: ChatState, now: datetime) -> None:
    for call in view.calls_to_approve(chat):
        if call.call.approval and call.deadline is not None and call.deadline <= now:
            reason = "Nobody decided before the deadline."
            decision = Decision(call_id=call.call.approval.call_id, approve=False, reason=reason)
            _decide_own(chat, call, decision)


def _decide_own(chat: ChatState, call: OpenCall, decision: Decision) -> None:
    _note(chat, call.call.tool, decision)
    call.report.verdict = Verdict(approve=decision.approve, reason=decision.reason, by=decision.by)
    call.deadline = None
    call.phase = "ready" if decision.approve else "done"
    if decision.approve:
        call.edit = decision.arguments
    elif call.call.job is not None:
        preview = call.report.verdict.denial
        jobs.end(chat, JobReport(id=call.call.job, outcome="failed", preview=preview))


def _note(chat: ChatState, tool: str, decision: Decision) -> None:
    _announce(
        chat,
        ApprovalDecided(
            call_id=decision.call_id,
            tool=tool,
            approve=decision.approve,
            edited=decision.approve and decision.arguments is not None,
            reason=decision.reason,
            by=decision.by,
        ),
    )


def _announce(chat: ChatState, decided: ApprovalDecided) -> None:
    chat.outbox.note(decided)
    if decided.call_id in chat.approvals_reported:
        chat.approvals_decided.append(decided)


def take_from_delegation(chat: ChatState, report: JobApprovals) -> None:
    if (job := chat.jobs.get(report.id)) is None:
        return
    known = {remote.call_id: remote for remote in job.approvals}
    waiting = {approval.call_id for approval in report.approvals}
    for remote in job.approvals:
        if remote.call_id not in waiting and not remote.decided:
            settled = next((each for each in report.decided if each.call_id == remote.call_id), None)
            unknown = ApprovalDecided(
                call_id="", tool=remote.shown.tool, approve=False, reason="Its turn ended."
            )
            _announce(chat, (settled or unknown).model_copy(update={"call_id": remote.shown.call_id}))
    job.approvals = [known[each.call_id] for each in report.approvals if each.call_id in known]
    for approval in report.approvals:
        if approval.call_id in known:
            continue
        shown = approval.model_copy(update={"chat_id": approval.chat_id or report.id})
        waiting_here = view.approvals(chat)
        # Some models number their calls from one in every chat.
        if any(other.call_id == shown.call_id for other in waiting_here):
            shown.call_id = clip(f"{report.id}:{approval.call_id}", limits.NAME_CHARS)
        chat.outbox.note(ApprovalRequested(approval=shown))
        if len(waiting_here) >= limits.APPROVALS_SHOWN:
            # A thousand can wait below one chat, and they all have to fit in its rollover.
            arguments, cut = shown_arguments(shown.arguments, limits.ARGUMENTS_BRIEF_BYTES)
            shown = shown.model_copy(update={"arguments": arguments, "truncated": shown.truncated or cut})
        job.approvals.append(RemoteApproval(shown=shown, call_id=approval.call_id))


def tell_parent(chat: ChatState) -> None:
    if chat.parent is None:
        return
    waiting = view.approvals(chat)[: limits.APPROVALS_PASSED_UP]
    if (ids := [approval.call_id for approval in waiting]) != chat.approvals_reported:
        chat.approvals_reported = ids
        report = JobApprovals(id=chat.id, approvals=waiting, decided=chat.approvals_decided).wire()
        chat.approvals_decided = []
        chat.outbox.errands.append(Send(to=chat.parent, signal=JOB_APPROVALS, args=[report]))
