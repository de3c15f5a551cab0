"""What a chat does next. Each action that is returned counts as begun."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate

from ...protocol import limits
from ...protocol.chores import ChoreRequest
from ...protocol.jobs import DELIVERY_WORKFLOW, JOB_ENDED, JobReport
from ...protocol.wire import clip, json_size
from ...protocol.work import Call, CallRequest, ChatRef, HooksRequest, SealRequest, StepRequest
from . import approvals, calls, chores, jobs, turns, view
from .chat import ChatState, OpenTurn
from .outbox import Errand, Send, StartChild

DELIVERY_GRACE = timedelta(seconds=2)
_BATCH = 100
# Temporal takes 2 MB in a payload and 4 MB in a workflow task. Encryption and framing need some of that.
_ERRAND_BYTES = 300_000
_ROLLOVER_STATE_BYTES = 1_900_000


@dataclass(frozen=True)
class RunCall:
    request: CallRequest
    call: Call


@dataclass(frozen=True)
class RunErrands:
    errands: list[Errand]


@dataclass(frozen=True)
class Deliver:
    chat: ChatRef


@dataclass(frozen=True)
class Watch:
    ids: list[str]


class CancelActivities:
    pass


class Finish:
    pass


Action = (
    ChoreRequest
    | StepRequest
    | RunCall
    | SealRequest
    | HooksRequest
    | RunErrands
    | Deliver
    | Watch
    | CancelActivities
    | Finish
)


def next_action(chat: ChatState, now: datetime) -> Action | None:
    _let_time_pass(chat, now)
    store_is_up = chat.inquiries.retry_at is None
    if chat.turn is not None and chat.turn.must_cancel:
        chat.turn.must_cancel = False
        return CancelActivities()
    chore = chores.pending(chat)
    if store_is_up and (chore is not None or len(chat.outbox.notes) > turns.NOTES_PER_STEP):
        return chores.request(chat, chore, now)
    if chat.turn is None and chore is None and (hooks := _between_turns(chat, now)):
        return hooks
    if store_is_up and len(chat.outbox.notes) > turns.NOTES_PER_STEP:
        return chores.request(chat, None, now)
    if action := errands(chat, now) or _in_turn(chat, now) or _beside_turns(chat, now):
        return action
    if store_is_up and (chore := chores.pending(chat)):
        return chores.request(chat, chore, now)
    if store_is_up and (chat.outbox.unsent or chat.outbox.announced != view.state(chat, now)):
        return chores.request(chat, None, now)
    return _finish(chat, now)


def next_deadline(chat: ChatState, now: datetime) -> datetime | None:
    deadlines = [
        *(alarm.due for alarm in chat.alarms.armed.values()),
        *(job.held.deadline for job in chat.jobs.values() if job.held),
        *([chat.turn.give_up_at, *(call.deadline for call in chat.turn.calls)] if chat.turn else []),
        chat.inquiries.retry_at,
        chat.hand_over_at,
        view.idle_deadline(chat),
    ]
    return min((deadline for deadline in deadlines if deadline and deadline > now), default=None)


def may_roll_over(chat: ChatState, now: datetime) -> bool:
    is_opening = chat.inquiries.opening is not None and not chat.inquiries.failures
    return not (chat.busy or is_opening or view.state(chat, now) == "closed")


def before_rollover(chat: ChatState, now: datetime) -> RunErrands | ChoreRequest | None:
    return errands(chat, now) or chores.before_rollover(chat, now)


def fits_in_a_rollover(chat: ChatState) -> bool:
    """If not, the run goes on until some has been dealt with. Temporal would end one that tried."""
    return json_size(chat.wire()) <= _ROLLOVER_STATE_BYTES


def _let_time_pass(chat: ChatState, now: datetime) -> None:
    approvals.expire(chat, now)
    if chat.inquiries.retry_at is not None and chat.inquiries.retry_at <= now:
        chat.inquiries.retry_at = None
    if (turn := chat.turn) is not None:
        for call in turn.calls:
            if call.phase == "waiting" and call.deadline is not None and call.deadline <= now:
                jobs.stop_waiting(call)
        if turn.give_up_at is not None and turn.give_up_at <= now:
            turns.give_up(chat, turn)
    _note_idleness(chat, now)


def _note_idleness(chat: ChatState, now: datetime) -> None:
    nothing_pending = (
        chat.turns > 0
        and chat.turn is None
        and view.state_between_turns(chat, now) == "idle"
        and not (chat.inbox.joining or chat.inbox.reminders or chat.finished)
    )
    chat.idle_since = (chat.idle_since or now) if nothing_pending else None


def _between_turns(chat: ChatState, now: datetime) -> HooksRequest | None:
    """Run the hooks that are due, or else begin a turn, or else see that there is nothing left to do."""
    if chat.hooks_running:
        return None
    if not (chat.happenings or chat.paused or chat.closing):
        turns.begin(chat, now)
        if chat.turn is not None:
            return None
        if chat.idle_hook_due and not (chat.jobs or chat.inbox.queued):
            chat.idle_hook_due = False
            chat.happened("idle")
        if chat.parent and view.state_between_turns(chat, now) == "idle":
            chat.closing = "done"
            for id in list(chat.inbox.joining):
                chat.inbox.take(id)
                chat.drop(id, "withdrawn")
        _note_idleness(chat, now)
    if not chat.happenings:
        return None
    happenings, chat.happenings = chat.happenings[:_BATCH], chat.happenings[_BATCH:]
    chat.hooks_running = True
    return HooksRequest(
        chat=chat.ref(now), number=chat.next_key(), head=chat.head, turns=chat.turns, happenings=happenings
    )


def errands(chat: ChatState, now: datetime) -> RunErrands | None:
    for job in chat.jobs.values():
        if job.held is not None and job.held.phase == "ready" and job.held.edit is None:
            calls.launch(chat, job, now)
    approvals.tell_parent(chat)
    outbox = chat.outbox
    if outbox.sending or not outbox.errands:
        return None
    sizes = accumulate(json_size(errand.wire()) for errand in outbox.errands[:_BATCH])
    count = max(1, sum(size <= _ERRAND_BYTES for size in sizes))
    batch, outbox.errands, outbox.sending = outbox.errands[:count], outbox.errands[count:], True
    return RunErrands(batch)


def _in_turn(chat: ChatState, now: datetime) -> Action | None:
    turn = chat.turn
    if turn is None or turn.busy:
        return None
    if action := _next_call(chat, turn, now):
        return action
    if any(call.phase != "done" for call in turn.calls):
        return None
    if turn.stop is None and (chat.paused or chat.bulky):
        return None
    return turns.request_step(chat, turn, now)


def _next_call(chat: ChatState, turn: OpenTurn, now: datetime) -> Action | None:
    for call in turn.calls:
        if call.phase == "unsealed":
            call.phase = "sealing"
            return SealRequest(chat=chat.ref(now, turn.settings), key=call.call.key, why=call.why)
        if call.phase == "ready" and call.edit is None:
            call.phase = "running"
            request = CallRequest(
                chat=chat.ref(now, turn.settings),
                key=call.call.key,
                turn=turn.ref.number,
                lead=turn.ref.lead,
                verdict=call.report.verdict,
            )
            return RunCall(request, call.call)
    return None


def _beside_turns(chat: ChatState, now: datetime) -> Action | None:
    if unwatched := [id for id, job in chat.jobs.items() if job.held is None and id not in chat.watched]:
        chat.watched.update(unwatched)
        return Watch(unwatched)
    if chat.delivery_due and not chat.delivering and view.state(chat, now) != "closed":
        chat.delivery_due, chat.delivering = False, True
        return Deliver(chat.ref(now))
    return None


def _finish(chat: ChatState, now: datetime) -> Action | None:
    if view.state(chat, now) != "closed":
        chat.hand_over_at = None
        return None
    if chat.inquiries.retry_at is not None and not chat.inquiries.wrong_store:
        return None
    if chat.delivering:
        chat.hand_over_at = chat.hand_over_at or now + DELIVERY_GRACE
        if now < chat.hand_over_at:
            return None
    if chat.delivering or chat.delivery_due:
        # A hook that keeps failing must neither hold the chat open nor be given up on.
        chat.delivering = chat.delivery_due = False
        id = f"wakeful-delivery-{chat.life}-{chat.next_key()}"
        chat.outbox.errands.append(
            StartChild(to=id, workflow=DELIVERY_WORKFLOW, input=chat.ref(now).wire(), summary=chat.id)
        )
    if chat.parent and not chat.reported:
        chat.reported = True
        chat.outbox.errands.append(Send(to=chat.parent, signal=JOB_ENDED, args=[report(chat).wire()]))
    return errands(chat, now) or (None if chat.outbox.sending else Finish())


def report(chat: ChatState) -> JobReport:
    """How a delegation ended: as its last turn did."""
    reply = chat.last_reply or chat.task_reply
    if chat.inquiries.opening is not None:
        return JobReport(id=chat.id, outcome="failed", preview=chat.rejected[-1].reason)
    if chat.closing == "closed" or reply is None:
        return JobReport(
            id=chat.id, outcome="cancelled", preview="The delegation was closed before it ended."
        )
    if reply.outcome != "completed":
        why = reply.error.message if reply.error else reply.text
        return JobReport(id=chat.id, outcome="failed", preview=clip(f"{reply.outcome}: {why}", 1_000))
    preview = clip(reply.text, limits.PREVIEW_CHARS)
    return JobReport(id=chat.id, outcome="completed", preview=preview, result=str(chat.turns))
