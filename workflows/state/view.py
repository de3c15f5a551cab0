"""A chat's state as others see it."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.status import Approval, State, Status
from .chat import ChatState, OpenCall
from .inbox import is_self_wake


def calls_to_approve(chat: ChatState) -> list[OpenCall]:
    return [call for call in chat.open_calls if call.phase == "approval"]


def approvals(chat: ChatState) -> list[Approval]:
    own = [call.call.approval for call in calls_to_approve(chat) if call.call.approval]
    below = [each.shown for job in chat.jobs.values() for each in job.approvals if not each.decided]
    return own + below


def has_turn_to_begin(chat: ChatState, now: datetime) -> bool:
    return bool(
        chat.inbox.queued
        or chat.resuming
        or any(chat.may_wake or not is_self_wake(prompt) for prompt in chat.inbox.joining.values())
        or (chat.finished and chat.may_wake and not chat.finished_wait)
        or chat.alarms.first_due(now)
    )


def state_between_turns(chat: ChatState, now: datetime) -> State:
    if chat.paused:
        return "paused"
    if chat.happenings or chat.hooks_running or chat.inquiries.opening or has_turn_to_begin(chat, now):
        return "running"
    if chat.jobs:
        return "waiting"
    return "sleeping" if chat.alarms.armed else "idle"


def idle_deadline(chat: ChatState) -> datetime | None:
    if chat.idle_since is None or chat.policy.idle_timeout is None:
        return None
    return chat.idle_since + timedelta(seconds=chat.policy.idle_timeout)


def state(chat: ChatState, now: datetime) -> State:
    turn = chat.turn
    if chat.closing:
        return "running" if turn or chat.happenings or chat.hooks_running else "closed"
    if turn is None:
        between = state_between_turns(chat, now)
        deadline = idle_deadline(chat)
        return "closed" if between == "idle" and deadline and deadline <= now else between
    if chat.paused:
        return "paused"
    open_calls = [call for call in turn.calls if call.phase != "done"]
    # A background call within its threshold is about to answer or detach, so it counts as running.
    held_up = all(
        call.phase == "approval" or (call.phase == "waiting" and not call.call.job) for call in open_calls
    )
    return "waiting" if open_calls and held_up else "running"


def status(chat: ChatState, now: datetime) -> Status:
    return Status(
        state=state(chat, now),
        agent=chat.policy.agent,
        turns=chat.turns,
        queued=chat.inbox.queued,
        queue=[prompt.id for prompt in chat.inbox.front(limits.QUEUE_SHOWN)],
        steering=list(chat.inbox.joining),
        reminders=list(chat.inbox.reminders),
        alarms=[alarm.shown() for alarm in chat.alarms.in_order()],
        jobs=[job.job for job in chat.jobs.values()],
        approvals=approvals(chat)[: limits.APPROVALS_SHOWN],
        self_wakes=chat.self_wakes,
        max_self_wakes=chat.policy.max_self_wakes,
        usage=chat.usage,
        last_reply=chat.last_reply,
        rejected=chat.rejected,
    )
