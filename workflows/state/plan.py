"""What a chat does next. The agent's loop is three rows of `PRIORITIES`:

    begin a turn --> ask the model --> no calls: the turn ends
                       ^       |
                       |       v
                     run the calls

This file only reads the state. Each row names the function, elsewhere, that changes it.
"""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from . import attention, calls, closing, hooks, jobs, relay, store_ops, turns, view, waking
from .actions import Action, SendCommands
from .chat import ChatState


def an_abort_is_new(chat: ChatState, _now: datetime) -> bool:
    return chat.turn is not None and chat.turn.aborting is not None and not chat.turn.aborting.cancelled


def the_store_has_work(chat: ChatState, _now: datetime) -> bool:
    return chat.store_queue.is_up and (chat.outbox.overflows_a_step or store_ops.pending(chat) is not None)


def events_cannot_go_with_a_step(chat: ChatState, _now: datetime) -> bool:
    # A dropped prompt's id may have run before. Only a store operation brings back the reply that it had.
    outbox = chat.outbox
    return chat.store_queue.is_up and (outbox.overflows_a_step or (chat.rules >= 2 and outbox.has_a_drop))


def _is_between_turns(chat: ChatState) -> bool:
    return chat.turn is None and store_ops.pending(chat) is None


def a_turn_may_begin(chat: ChatState, _now: datetime) -> bool:
    return _is_between_turns(chat) and not (chat.hooks.pending or chat.paused or chat.closing)


def hooks_are_due(chat: ChatState, _now: datetime) -> bool:
    return chat.hooks.can_start and _is_between_turns(chat)


def a_held_call_is_approved(chat: ChatState, _now: datetime) -> bool:
    return bool(chat.jobs.approved)


def the_parent_is_behind(chat: ChatState, _now: datetime) -> bool:
    return relay.parent_is_behind(chat)


def commands_wait(chat: ChatState, _now: datetime) -> bool:
    return chat.outbox.can_send


def a_background_call_is_next(chat: ChatState, _now: datetime) -> bool:
    return chat.turn is not None and chat.turn.job_to_open is not None


def a_call_can_start(chat: ChatState, _now: datetime) -> bool:
    return chat.turn is not None and chat.turn.activity is None and chat.turn.call_to_start is not None


def every_call_is_done(chat: ChatState, _now: datetime) -> bool:
    if (turn := chat.turn) is None or turn.activity or any(call.phase != "done" for call in turn.calls):
        return False
    # A step is held up by a pause, a spent cap, or what is not in the store yet. An ending is not.
    is_held = chat.paused or turn.held_until or chat.inbox.bulky or chat.store_queue.has_a_handoff
    return turn.stop is not None or not is_held


def a_job_is_unwatched(chat: ChatState, _now: datetime) -> bool:
    return bool(chat.jobs.unwatched)


def it_keeps_attention(chat: ChatState, _now: datetime) -> bool:
    return chat.rules >= 2


def a_delivery_is_due(chat: ChatState, now: datetime) -> bool:
    return chat.delivery.can_start and not view.is_closed(chat, now)


def anything_is_unwritten(chat: ChatState, now: datetime) -> bool:
    outbox = chat.outbox
    has_news = outbox.has_unsent_events or chat.needs.unwritten or outbox.announced != view.state(chat, now)
    return the_store_has_work(chat, now) or (chat.store_queue.is_up and has_news)


def it_has_closed(chat: ChatState, now: datetime) -> bool:
    # A hand-over is called off if a prompt reopens the chat, just after its idle timeout.
    return view.is_closed(chat, now) or chat.delivery.hand_over_at is not None


Condition = Callable[[ChatState, datetime], bool]
A = TypeVar("A", bound=Action)
Rows = list[tuple[Condition, Callable[[ChatState, datetime], A | None]]]

FOR_OTHER_WORKFLOWS: Rows[SendCommands] = [
    (a_held_call_is_approved, calls.launch_approved),
    (the_parent_is_behind, relay.tell_parent),
    (commands_wait, jobs.send_commands),
]
# Recorded histories depend on this order, so a change to it needs `workflow.patched`.
PRIORITIES: Rows[Action] = [
    (an_abort_is_new, turns.cancel_activities),
    (the_store_has_work, store_ops.next_request),
    (a_turn_may_begin, waking.begin_turn_or_rest),  # Begin a turn.
    (hooks_are_due, hooks.start),
    (a_background_call_is_next, calls.open_next_job),
    (events_cannot_go_with_a_step, store_ops.write_events),
    *FOR_OTHER_WORKFLOWS,
    (a_call_can_start, calls.start_next),  # Run the calls.
    (every_call_is_done, turns.start_step),  # Ask the model.
    (a_job_is_unwatched, jobs.watch),
    (it_keeps_attention, attention.refresh),
    (a_delivery_is_due, hooks.deliver),
    (anything_is_unwritten, store_ops.next_request),
    (it_has_closed, closing.finish),
]


def next_action(chat: ChatState, now: datetime) -> Action | None:
    waking.let_time_pass(chat, now)
    return first_action(PRIORITIES, chat, now)


def first_action(rows: Rows[A], chat: ChatState, now: datetime) -> A | None:
    """Go down the rows until a change needs the workflow to act. That action counts as begun."""
    for is_due, change in rows:
        if is_due(chat, now) and (action := change(chat, now)):
            return action
    return None


def next_deadline(chat: ChatState, now: datetime) -> datetime | None:
    """When time alone would next give the chat something to do."""
    deadlines = [
        *(alarm.due for alarm in chat.alarms.armed.values()),
        *(call.deadline for call in chat.open_calls),
        *(job.question.deadline for job in chat.jobs.running.values() if job.question),
        chat.turn and chat.turn.aborting and chat.turn.aborting.give_up_at,
        chat.turn and chat.turn.held_until,
        chat.early_until if chat.early_decisions or chat.jobs.early_answers else None,
        chat.retries.due,
        chat.wakes.renew_at if chat.wakes.holding else None,
        chat.store_queue.retry_at,
        chat.delivery.hand_over_at,
        view.idle_deadline(chat),
    ]
    return min((deadline for deadline in deadlines if deadline and deadline > now), default=None)
