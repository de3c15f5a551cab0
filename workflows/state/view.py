"""A chat's state as others see it."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.status import Approval, Question, State, Status
from .chat import ChatState
from .parts.alarms import Armed
from .parts.inbox import is_self_wake
from .parts.turn import OpenCall


def calls_to_approve(chat: ChatState) -> list[OpenCall]:
    return [call for call in chat.open_calls if call.phase == "approval"]


def _below(chat: ChatState, passed_down: bool) -> list[Approval | Question]:
    remotes = (each for job in chat.jobs.running.values() for each in job.below if not each.announced)
    return [each.shown for each in remotes if passed_down or not each.passed_down]


def approvals(chat: ChatState, *, passed_down: bool = False) -> list[Approval]:
    """With `passed_down`, also those whose decision is on its way to a delegation."""
    waiting = [call.call.approval for call in calls_to_approve(chat) if call.call.approval]
    waiting += [each for each in _below(chat, passed_down) if isinstance(each, Approval)]
    if waiting and (unseen := _unseen_inputs(chat)):
        return [each.model_copy(update={"newer_inputs": each.newer_inputs + unseen}) for each in waiting]
    return waiting


def _unseen_inputs(chat: ChatState) -> int:
    inbox, turn = chat.inbox, chat.turn
    count = inbox.queued + len(inbox.joining) + len(inbox.reminders) + len(chat.jobs.finished)
    if turn is not None:
        count += sum(input.kind not in ("alarm", "resume") for input in turn.inputs)
        count += sum(ended.job.id not in call.owns for call in turn.calls for ended in call.report.ended)
    return count


def questions(chat: ChatState, *, passed_down: bool = False) -> list[Question]:
    own = [job.question for job in chat.jobs.running.values() if job.question]
    return own + [each for each in _below(chat, passed_down) if isinstance(each, Question)]


def waits_for_retry(chat: ChatState) -> bool:
    """Other work would fail in the same way, so it keeps its place behind. A person is never kept waiting."""
    if chat.retries.due is None:
        return False
    return not chat.jobs.have_an_answer and not any(
        each.cause == "prompt" for each in (*chat.inbox.joining.values(), *chat.inbox.queue.values())
    )


def alarm_to_fire(chat: ChatState, now: datetime) -> Armed | None:
    if chat.may_wake:
        return chat.alarms.first_due(now)
    return next(
        (each for each in chat.alarms.in_order() if each.due <= now and not chat.is_a_wake(each)), None
    )


def has_turn_to_begin(chat: ChatState, now: datetime) -> bool:
    if (due := chat.retries.due) is not None:
        return due <= now or not waits_for_retry(chat)
    return bool(
        chat.inbox.queued
        or chat.resume == "asked"
        or (chat.turn and chat.turn.aborting and chat.turn.aborting.then_resume)
        or any(chat.may_wake or not is_self_wake(prompt) for prompt in chat.inbox.joining.values())
        or chat.jobs_begin_a_turn
        or (alarm_to_fire(chat, now) if chat.policy.wakes_renew else chat.alarms.first_due(now))
    )


def retry_at(chat: ChatState) -> datetime | None:
    if chat.turn is not None:
        return chat.turn.hold and chat.turn.hold.until
    again = (alarm.due for alarm in chat.alarms.armed.values() if alarm.failures)
    return (
        chat.retries.due or min(again, default=None) or (chat.wakes.renew_at if chat.wakes.holding else None)
    )


def wakes_at(chat: ChatState, now: datetime) -> datetime | None:
    """When time alone next begins a turn, or carries one on that is held."""
    if chat.paused or chat.closing:
        return None
    if chat.turn and chat.turn.hold:
        return chat.turn.hold.until
    if chat.turn and any(call.phase != "done" for call in chat.turn.calls):
        return None  # An alarm waits for the turn to end, which an approval can put off for weeks.
    alarms = (alarm.due for alarm in chat.alarms.armed.values() if alarm.due > now)
    renewal = chat.wakes.renew_at if chat.wakes.holding else None
    return chat.retries.due or renewal or min(alarms, default=None)


def state_between_turns(chat: ChatState, now: datetime) -> State:
    if chat.paused:
        return "paused"
    if chat.hooks.pending or chat.store_queue.opening or has_turn_to_begin(chat, now):
        return "running"
    if chat.jobs.running:
        return "waiting"
    has_timer = chat.alarms.armed or chat.retries.due or (chat.wakes.holding and chat.wakes.renew_at)
    return "sleeping" if has_timer else "idle"


def idle_deadline(chat: ChatState) -> datetime | None:
    if chat.idle_since is None or chat.policy.idle_timeout is None:
        return None
    return chat.idle_since + timedelta(seconds=chat.policy.idle_timeout)


def state(chat: ChatState, now: datetime) -> State:
    turn = chat.turn
    if chat.closing:
        return "running" if turn or chat.hooks.pending else "closed"
    if turn is None:
        between = state_between_turns(chat, now)
        deadline = idle_deadline(chat)
        return "closed" if between == "idle" and deadline and deadline <= now else between
    if chat.paused:
        return "paused"
    if turn.held_until and not turn.stop:
        return "waiting"
    open_calls = [call for call in turn.calls if call.phase != "done"]
    # A background call within its threshold is about to answer or detach, so it counts as running.
    held_up = all(
        call.phase == "approval" or (call.phase == "waiting" and not call.call.job) for call in open_calls
    )
    return "waiting" if open_calls and held_up else "running"


def is_closed(chat: ChatState, now: datetime) -> bool:
    """Asked in every pass, so it seldom works out the state, which can read the whole queue."""
    deadline = idle_deadline(chat)
    return bool(chat.closing or (deadline and deadline <= now)) and state(chat, now) == "closed"


def _can_resume(chat: ChatState) -> bool:
    """A turn that ran out of tokens would only fail again."""
    if chat.paused or chat.closing or chat.turn:
        return False
    error = chat.replies.last and chat.replies.last.error
    return bool(chat.retries.work or chat.resume) and not (error and error.kind == "max_tokens")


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
        jobs=[job.job for job in chat.jobs.running.values()],
        approvals=[
            each.model_copy(update={"chat_id": each.chat_id or chat.id})
            for each in approvals(chat)[: limits.APPROVALS_SHOWN]
        ],
        questions=questions(chat)[: limits.QUESTIONS_SHOWN],
        attention=chat.needs.oldest_first(),
        retry_at=retry_at(chat),
        can_resume=_can_resume(chat),
        self_wakes=0 if chat.wakes.renew_at and chat.wakes.renew_at <= now else chat.self_wakes,
        max_self_wakes=chat.policy.max_self_wakes,
        usage=chat.usage,
        last_reply=chat.replies.last,
        rejected=chat.rejected,
    )
