"""Taking prompts in, and back out."""

from datetime import datetime
from typing import Any, Literal

from ...protocol import limits
from ...protocol.controls import ById
from ...protocol.events import Controlled, PromptQueued
from ...protocol.inputs import PromptInput, ReminderInput
from ...protocol.prompts import Cause, Prompt, Reply
from ...protocol.wire import clip, json_size
from . import turns
from .chat import ChatState


def names_only_an_id(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"id"}


def parse_ask(value: Any) -> Prompt | ById:
    return ById.model_validate(value) if names_only_an_id(value) else Prompt.model_validate(value)


def _cause(prompt: Prompt, signal: str) -> Cause:
    role = prompt.sender.role if prompt.sender else "user"
    if role == "agent":
        return "message"
    return "notify" if role == "system" or signal == "notify" else "prompt"


def stash_if_bulky(chat: ChatState, input: PromptInput | ReminderInput) -> None:
    if json_size(input.body.wire()) > limits.INLINE_BYTES:
        chat.bulky.append(input)


def after_rollover(chat: ChatState) -> ChatState:
    """Find again what the store does not have yet: outcomes, and content that is too large for history."""
    for note in chat.outbox.notes.values():
        if note.type == "prompt_dropped":
            chat.replies[note.reply.prompt_id] = note.reply
        elif note.type == "turn_ended":
            chat.replies |= {id: note.reply.to(id) for id in note.prompt_ids}
    for inputs in (chat.inbox.joining, chat.inbox.queue, chat.inbox.reminders):
        for input in inputs.values():
            stash_if_bulky(chat, input)
    return chat


def accept(chat: ChatState, prompt: Prompt, id: str, signal: Literal["prompt", "steer", "notify"]) -> None:
    """Queue a prompt, unless its id is known here. The store knows older ids, and is asked at the step."""
    if id in chat.replies or chat.is_pending(id):
        return
    chat.unanswerable.pop(id, None)
    if chat.closing:
        chat.drop(id, "withdrawn")
        return
    cause = _cause(prompt, signal)
    prompt.id = None
    input = PromptInput(id=id, cause=cause, body=prompt, alone=prompt.output_schema is not None or None)
    stash_if_bulky(chat, input)
    chat.inbox.add(input, join=signal != "prompt" and _can_join(chat, input))
    chat.outbox.note(PromptQueued(prompt_id=id, cause=cause, preview=clip(prompt.text, limits.PREVIEW_CHARS)))
    if id in chat.inbox.joining:
        chat.outbox.note(Controlled(signal="steer", detail=id))


def _can_join(chat: ChatState, prompt: PromptInput) -> bool:
    return chat.turn is not None and not prompt.alone and chat.inbox.has_room_to_join


def ask(chat: ChatState, asked: Prompt | ById, id: str) -> None:
    """Queue a prompt, or have the store asked about an id that this run knows nothing of."""
    if isinstance(asked, Prompt):
        accept(chat, asked, id, "prompt")
    elif id not in chat.replies and not chat.is_pending(id):
        chat.unanswerable.pop(id, None)
        chat.inquiries.look_up.append(id)
        chat.awaited.append(id)


def answer(chat: ChatState, id: str) -> Reply | None:
    if error := chat.unanswerable.get(id):
        return Reply(prompt_id=id, outcome="failed", error=error)
    reply = chat.replies.get(id)
    # The id may have run before. The chore that is about to write this down would bring that reply.
    if reply and reply.outcome == "withdrawn" and chat.inquiries.retry_at is None:
        unsent = (note for key, note in chat.outbox.notes.items() if key not in chat.outbox.riding)
        if any(note.type == "prompt_dropped" and note.reply.prompt_id == id for note in unsent):
            return None
    return reply


def steer(chat: ChatState, prompt: PromptInput) -> None:
    chat.inbox.joining[prompt.id] = prompt
    chat.outbox.note(Controlled(signal="steer", detail=prompt.id))


def act_on(
    chat: ChatState,
    id: str,
    act: Literal["withdraw", "abort", "steer"],
    now: datetime,
    *,
    backlog_searched: bool = False,
) -> None:
    """Withdraw, abort or steer with a prompt that was sent earlier, wherever it is by now."""
    running = chat.turn is not None and id in chat.turn.prompt_ids
    if id in chat.inbox and act != "steer":
        chat.inbox.take(id)
        chat.drop(id, "withdrawn")
    elif id in chat.inbox.queue:
        if _can_join(chat, chat.inbox.queue[id]):
            steer(chat, chat.inbox.queue.pop(id))
    elif running and act == "abort":
        turns.abort(chat, None, now)
    elif act == "steer" and chat.is_pending(id):
        return
    elif chat.inbox.backlog.count and not (backlog_searched or running or id in chat.replies):
        chat.inquiries.from_backlog.append((id, act))
    elif act != "abort":
        why = "its turn has begun; use abort" if running else "it has ended, or was never sent"
        chat.reject(act, f'prompt "{id}" is not queued: {why}', now)
