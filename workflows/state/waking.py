"""What begins a turn, and what the passing of time changes."""

from datetime import datetime

from ...protocol import limits
from ...protocol.events import AlarmChanged
from ...protocol.inputs import AlarmInput, Input, PromptInput, ResumeInput
from ...protocol.prompts import Cause, Failure
from ...protocol.work import TurnRef
from . import approvals, attention, budget, live_questions, questions, retries, turns, view
from .chat import ChatState
from .parts.alarms import Armed
from .parts.inbox import is_self_wake
from .parts.retries import Unfinished
from .parts.turn import OpenTurn


def let_time_pass(chat: ChatState, now: datetime) -> None:
    approvals.take_early_decisions(chat, now)
    approvals.expire(chat, now)
    questions.let_time_pass(chat, now)
    if (retry_at := chat.store_queue.retry_at) is not None and retry_at <= now:
        chat.store_queue.try_again()
    if (turn := chat.turn) is not None:
        turn.let_time_pass(now)
        if turn.aborting and turn.aborting.give_up_at is not None and turn.aborting.give_up_at <= now:
            if turn.activity == "step":
                chat.outbox.with_step = []
            turn.give_up()
    live_questions.tidy(chat)
    budget.let_time_pass(chat, now)
    _track_idleness(chat, now)


def _track_idleness(chat: ChatState, now: datetime) -> None:
    nothing_pending = (
        chat.turns > 0
        and chat.turn is None
        and view.state_between_turns(chat, now) == "idle"
        and not (chat.inbox.joining or chat.inbox.reminders or chat.jobs.finished)
        and not attention.keeps_open(chat)
    )
    chat.idle_since = (chat.idle_since or now) if nothing_pending else None


def begin_turn_or_rest(chat: ChatState, now: datetime) -> None:
    """With no turn to begin, `on_idle` is due, and a delegation that is still idle after that is done."""
    if budget.asks_for_limits(chat, now):
        return
    _begin_turn(chat, now)
    if chat.turn is not None or chat.retries.work is not None:
        return
    retries.forget_if_called_off(chat)
    if chat.hooks.on_idle_owed and not (chat.jobs.running or chat.inbox.queued):
        chat.hooks.on_idle_owed = False
        chat.trigger("idle")
    if chat.parent and view.state_between_turns(chat, now) == "idle":
        chat.closing = "done"
        for id in list(chat.inbox.joining):
            chat.drop(id, "withdrawn")
    _track_idleness(chat, now)


def _begin_turn(chat: ChatState, now: datetime) -> None:
    """Finished jobs are sent with a prompt, or else go before alarms."""
    wakes = chat.self_wakes
    lead: Input | None
    cause: Cause
    if (work := chat.retries.work) and work.due and work.due <= now:
        _begin_retry(chat, work)
        return
    if view.waits_for_retry(chat):
        return
    if chat.resume == "asked":
        chat.resume = "possible"
        lead, cause = ResumeInput(), "resume"
    elif prompt := _take_prompt(chat):
        lead, cause = prompt, prompt.cause
        chat.self_wakes += is_self_wake(prompt)
    elif chat.inbox.queued:
        return
    elif chat.jobs_begin_a_turn:
        lead, cause = None, "job"
        chat.self_wakes += not chat.jobs.have_an_answer
    elif alarm := view.alarm_to_fire(chat, now):
        lead, cause = _fire(chat, alarm, now), "alarm"
    else:
        budget.note_what_waits(chat, now)
        return
    ref = TurnRef(number=chat.turns + 1, cause=cause)
    chat.turn = turn = OpenTurn(ref=ref, settings=chat.policy.settings, wakes_before=wakes)
    turns.gather(chat, turn, lead)
    turn.lead = next((index for index, input in enumerate(turn.inputs) if input is lead), None)


def _begin_retry(chat: ChatState, work: Unfinished) -> None:
    ref = TurnRef(number=chat.turns + 1, cause="resume", lead=work.lead, prompt_ids=work.prompt_ids)
    chat.turn = turn = OpenTurn(
        ref=ref, settings=chat.policy.settings, is_retry=True, synthetic=work.prompt_ids
    )
    work.due, chat.resume = None, chat.resume and "possible"
    turns.gather(chat, turn, ResumeInput(retry=True))
    turn.lead = len(turn.inputs) - 1


def _take_prompt(chat: ChatState) -> PromptInput | None:
    inbox = chat.inbox
    for prompt in inbox.joining.values():
        if chat.may_wake or not is_self_wake(prompt):
            return inbox.take(prompt.id)
    while (prompt := inbox.head) is not None:
        inbox.take(prompt.id)
        if chat.may_wake or not is_self_wake(prompt):
            return prompt
        if inbox.has_room_to_join:
            inbox.joining[prompt.id] = prompt
        else:
            message = (
                f"The chat is past its self-wake budget, and {limits.JOINING} messages wait already. "
                "Send it a prompt from a person, or raise max_self_wakes."
            )
            chat.drop(prompt.id, "failed", Failure(kind="max_self_wakes", message=message))
    return None


def _fire(chat: ChatState, alarm: Armed, now: datetime) -> AlarmInput:
    chat.self_wakes += chat.is_a_wake(alarm)
    chat.alarms.fire(alarm, now, chat.rules)
    if alarm.failing_since is not None:
        # Other turns may have completed since. An alarm that never does must still run out of time.
        chat.retries.count_from(alarm.failing_since, alarm.failures)
    chat.outbox.emit(AlarmChanged(type="alarm_fired", alarm=alarm.shown()))
    return AlarmInput(
        id=alarm.id,
        at=alarm.set_for,
        message=alarm.spec.message,
        wake=chat.self_wakes,
        of=chat.policy.max_self_wakes,
        per_day=chat.policy.wakes_renew,
    )
