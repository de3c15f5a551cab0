"""Taking prompts in, and back out."""

from datetime import datetime
from typing import Any, Literal

from ...protocol import limits
from ...protocol.controls import ById, ByIds
from ...protocol.events import Controlled, PromptQueued
from ...protocol.inputs import PromptInput
from ...protocol.prompts import Cause, Prompt, Reply
from ...protocol.wire import clip
from . import retries, turns
from .chat import ChatState
from .parts.store_queue import Act


def names_only_an_id(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"id"}


def queued_ids(chat: ChatState, value: Any) -> list[str]:
    """Those that a `steer` names in place of a prompt."""
    if isinstance(value, dict) and value.keys() == {"ids"} and chat.rules >= 2:
        return ByIds.model_validate(value).ids
    return [ById.model_validate(value).id] if names_only_an_id(value) else []


def parse_ask(value: Any) -> Prompt | ById:
    return ById.model_validate(value) if names_only_an_id(value) else Prompt.model_validate(value)


def _cause(prompt: Prompt, signal: str) -> Cause:
    role = prompt.sender.role if prompt.sender else "user"
    if role == "agent":
        return "message"
    return "notify" if role == "system" or signal == "notify" else "prompt"


def accept(
    chat: ChatState,
    prompt: Prompt,
    id: str,
    signal: Literal["prompt", "steer", "notify"],
    now: datetime | None = None,
) -> None:
    """Queue a prompt, unless its id is known here. The store knows older ids, and is asked at the step."""
    if id in chat.replies.known or chat.is_pending(id):
        return
    chat.replies.unanswerable.pop(id, None)
    if chat.closing:
        chat.drop(id, "withdrawn")
        return
    cause = _cause(prompt, signal)
    prompt.id = None
    input = PromptInput(id=id, cause=cause, body=prompt, alone=prompt.output_schema is not None or None)
    input.at = now if chat.rules >= 2 else None
    chat.inbox.stash_if_bulky(input)
    chat.inbox.add(input, join=signal != "prompt" and _can_join(chat, input))
    chat.outbox.emit(PromptQueued(prompt_id=id, cause=cause, preview=clip(prompt.text, limits.PREVIEW_CHARS)))
    chat.retries.hurry()
    if id in chat.inbox.joining:
        chat.outbox.emit(Controlled(signal="steer", detail=id))


def _can_join(chat: ChatState, prompt: PromptInput) -> bool:
    return chat.turn is not None and not prompt.alone and chat.inbox.has_room_to_join


def ask(chat: ChatState, asked: Prompt | ById, id: str, now: datetime | None = None) -> None:
    """Queue a prompt, or have the store asked about an id that this run knows nothing of."""
    if isinstance(asked, Prompt):
        accept(chat, asked, id, "prompt", now)
    elif id not in chat.replies.known and not chat.is_pending(id):
        chat.replies.unanswerable.pop(id, None)
        chat.store_queue.look_up.append(id)
        chat.replies.awaited.append(id)


def answer(chat: ChatState, id: str) -> Reply | None:
    if error := chat.replies.unanswerable.get(id):
        return Reply(prompt_id=id, outcome="failed", error=error)
    reply = chat.replies.known.get(id)
    # The id may have run before. If so, writing the withdrawal to the store brings back the earlier reply.
    if reply and reply.outcome == "withdrawn" and chat.store_queue.is_up:
        unsent = (event for key, event in chat.outbox.events.items() if key not in chat.outbox.with_step)
        if any(event.type == "prompt_dropped" and event.reply.prompt_id == id for event in unsent):
            return None
    return reply


def steer(chat: ChatState, prompt: PromptInput) -> None:
    chat.inbox.joining[prompt.id] = prompt
    chat.outbox.emit(Controlled(signal="steer", detail=prompt.id))


def steer_queued(chat: ChatState, ids: list[str], now: datetime) -> None:
    for id in ids:
        act_on(chat, id, "steer", now)


def act_on(
    chat: ChatState,
    id: str,
    act: Act,
    now: datetime,
    *,
    backlog_searched: bool = False,
) -> None:
    """Withdraw, abort or steer with a prompt that was sent earlier, wherever it is by now."""
    running = chat.turn is not None and id in chat.turn.prompt_ids
    if id in chat.inbox and act != "steer":
        chat.drop(id, "withdrawn")
    elif id in chat.inbox.queue:
        if _can_join(chat, chat.inbox.queue[id]):
            steer(chat, chat.inbox.queue.pop(id))
    elif running and act == "abort":
        turns.abort(chat, None, now)
    elif id in chat.retries.owed and not running and act != "steer":
        retries.call_off(chat, "It was taken back while it waited for another try.", id)
    elif act == "steer" and chat.is_pending(id):
        return
    elif chat.inbox.backlog.count and not (backlog_searched or running or id in chat.replies.known):
        chat.store_queue.from_backlog.append((id, act))
    elif act != "abort":
        why = "its turn has begun; use abort" if running else "it has ended, or was never sent"
        chat.reject(act, f'prompt "{id}" is not queued: {why}', now)
