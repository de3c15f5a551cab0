"""Carrying a chat's state into its next run. What is carried is stored data, so it has a version."""

from datetime import datetime

from ...protocol import carried
from ...protocol.store_ops import Spill, StoreRequest
from ...protocol.wire import Json, explain, json_size
from . import plan, store_ops, view
from .actions import SendCommands
from .chat import ChatState

# Temporal takes 2 MB in a payload. Encryption and framing need some of that.
_STATE_BYTES = 1_900_000
_EVENTS_CARRIED = 10


def is_busy(chat: ChatState) -> bool:
    """Whether a rollover would interrupt a step, a call or some hooks."""
    return chat.hooks.batch is not None or (chat.turn is not None and chat.turn.is_busy)


def is_at_rest(chat: ChatState) -> bool:
    """Whether a chat that has nothing to do would lose nothing by a rollover, not even time.

    An `ask` that waits would have to ask again, a delivery would begin again, and a job would need polling.
    """
    if chat.turn or chat.inbox.queued or chat.inbox.joining or chat.retries.owed:
        return False
    if chat.hooks.pending or chat.delivery.is_under_way or chat.outbox.sending or chat.store_queue.outage:
        return False
    return not any(job.has_workflow for job in chat.jobs.running.values())


def is_possible(chat: ChatState, now: datetime) -> bool:
    is_opening = chat.store_queue.opening is not None and chat.store_queue.outage is None
    return not is_opening and not view.is_closed(chat, now)


def next_preparation(chat: ChatState, now: datetime) -> SendCommands | StoreRequest | None:
    """What should go to other workflows or to the store, and not into the next run's input."""
    if action := plan.first_action(plan.FOR_OTHER_WORKFLOWS, chat, now):
        return action
    if not chat.store_queue.is_up:
        if chat.store_queue.is_hopeless:
            # No worker may ever have this chat's store again, and the chat must not grow while it waits.
            chat.outbox.acknowledge(list(chat.outbox.events)[: -store_ops.EVENTS_AT_ONCE])
        return None
    operation = store_ops.pending(chat)
    if operation is None and (prompts := chat.inbox.to_spill()):
        operation = Spill(backlog=chat.inbox.backlog, prompts=prompts)
    if operation is None and len(chat.outbox.events) <= _EVENTS_CARRIED:
        return None
    return store_ops.request(chat, operation, now)


def fits(chat: ChatState) -> bool:
    """If not, the run goes on until some has been dealt with. Temporal would end one that tried."""
    return chat.inbox.bulky_bytes <= _STATE_BYTES and json_size(chat.wire()) <= _STATE_BYTES


def dump(chat: ChatState) -> Json:
    return {"version": carried.VERSION, "state": chat.wire()}


def load(dumped: Json, earlier_run: str) -> ChatState:
    """Raises if any of it is not understood. That fails the workflow task, and so loses nothing."""
    try:
        chat = ChatState.model_validate(carried.upgraded(dumped), extra="forbid")
    except ValueError as error:
        raise RuntimeError(
            f"This worker cannot read the state that the chat carried into this run ({explain(error)}). "
            "The chat waits for a worker with the newest Wakeful that has served it."
        ) from None
    chat.delivery.interrupt()
    if chat.turn is not None:
        chat.turn.inherit(earlier_run)
    if chat.hooks.batch is not None:
        chat.hooks.batch.key.inherit(earlier_run)
    if last := chat.replies.last:
        chat.replies.known |= {id: last.to(id) for id in chat.replies.last_ids}
    # Find again what the store does not have yet: outcomes, and content that is too large for history.
    for event in chat.outbox.events.values():
        if event.type == "prompt_dropped":
            chat.replies.known[event.reply.prompt_id] = event.reply
        elif event.type == "turn_ended":
            chat.replies.known |= {id: event.reply.to(id) for id in event.prompt_ids}
    for inputs in (chat.inbox.joining, chat.inbox.queue, chat.inbox.reminders):
        for input in inputs.values():
            chat.inbox.stash_if_bulky(input)
    return chat
