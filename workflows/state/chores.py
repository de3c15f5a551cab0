"""Which chore the store is needed for next, and what its result changes."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.chores import (
    Chore,
    ChoreRequest,
    ChoreResult,
    FindHead,
    LookUp,
    Opened,
    Reconfigure,
    Refill,
    Spill,
    Stash,
    TakeFromBacklog,
)
from ...protocol.effects import Stored
from ...protocol.events import PromptQueued
from ...protocol.inputs import PromptInput, ReminderInput
from ...protocol.prompts import Failure
from ...protocol.work import WRONG_STORE
from . import prompts, signals, view
from .chat import ChatState, OpenCall

_NOTES = 500
_NOTES_CARRIED = 10
_LONGEST_RETRY_SECONDS = 30


def _edited_calls(chat: ChatState) -> list[OpenCall]:
    return [call for call in chat.open_calls if call.edit is not None]


def pending(chat: ChatState) -> Chore | None:
    inquiries, inbox = chat.inquiries, chat.inbox
    if inquiries.opening is not None:
        return inquiries.opening
    if chat.bulky:
        return Stash(value=chat.bulky[0].body.wire())
    if edited := _edited_calls(chat):
        return Stash(value=edited[0].edit, call=edited[0].call.key)
    if inquiries.changes:
        return Reconfigure(change=inquiries.changes[0])
    if inquiries.from_backlog:
        id, act = inquiries.from_backlog[0]
        # Taken out, a prompt could not be put back in its place; so it stays unless it can join the turn.
        stays = chat.is_pending(id) or (act == "steer" and not (chat.turn and inbox.has_room_to_join))
        return TakeFromBacklog(ids=[] if stays else [id], withdraw=act != "steer")
    if inbox.backlog.count and chat.closing and chat.turn is None:
        return TakeFromBacklog()
    if inbox.backlog.count and inbox.head is None and not chat.closing:
        return Refill()
    if inquiries.look_up:
        return LookUp(ids=inquiries.look_up[: limits.REPLIES_PER_CHORE])
    if inquiries.rewind_to is not None and chat.turn is None:
        return FindHead(turn=inquiries.rewind_to)
    return None


def before_rollover(chat: ChatState, now: datetime) -> ChoreRequest | None:
    """What should go to the store, if that is up, and not into the next run's input."""
    if chat.inquiries.retry_at is not None:
        if chat.inquiries.wrong_store:
            # No worker may ever have this chat's store again, and the chat must not grow while it waits.
            chat.outbox.acknowledge(list(chat.outbox.notes)[:-_NOTES])
        return None
    chore = pending(chat) or (Spill(prompts=spill) if (spill := chat.inbox.to_spill()) else None)
    return request(chat, chore, now) if chore or len(chat.outbox.notes) > _NOTES_CARRIED else None


def request(chat: ChatState, chore: Chore | None, now: datetime) -> ChoreRequest:
    return ChoreRequest(
        chat=chat.ref(now),
        turns=chat.turns,
        backlog=chat.inbox.backlog,
        notes=chat.outbox.first(_NOTES),
        state=view.state(chat, now) if len(chat.outbox.notes) <= _NOTES else None,
        chore=chore,
    )


def returned(chat: ChatState, request: ChoreRequest, result: ChoreResult, now: datetime) -> None:
    inquiries, inbox = chat.inquiries, chat.inbox
    inquiries.failures, inquiries.retry_at, inquiries.wrong_store = 0, None, False
    chat.outbox.acknowledge([note.key for note in request.notes])
    chat.outbox.announced = request.state or chat.outbox.announced
    chat.delivery_due |= bool(result.notices)
    chat.policy = result.policy or chat.policy
    inbox.backlog = result.backlog or inbox.backlog
    for reply in result.replies or []:
        chat.settle(reply)
        inbox.take(reply.prompt_id)
    if request.chore is not None:
        _done(chat, request.chore, result, now)


def _done(chat: ChatState, chore: Chore, result: ChoreResult, now: datetime) -> None:
    inquiries, inbox = chat.inquiries, chat.inbox
    match chore.do:
        case "open":
            assert result.opened is not None
            _opened(chat, result.opened, now)
        case "stash":
            _stashed(chat, chore, Stored(ref=result.ref or ""))
        case "configure":
            del inquiries.changes[0]
        case "spill":
            for prompt in chore.prompts:
                # One that was withdrawn or steered meanwhile meets its own outcome when it comes back.
                inbox.queue.pop(prompt.id, None)
        case "refill":
            _refilled(chat, result.prompts or [])
        case "take":
            _taken(chat, chore, result, now)
        case "look_up":
            _looked_up(chat, chore.ids, result.found or [])
        case "find_head":
            chat.head, chat.resumable = result.head, False
            if inquiries.rewind_to == chore.turn:
                inquiries.rewind_to = None
        case _:
            pass


def _taken(chat: ChatState, chore: TakeFromBacklog, result: ChoreResult, now: datetime) -> None:
    if chore.ids is None:
        chat.inquiries.look_up += [id for id in chat.awaited if id not in chat.replies]
        return
    id, act = chat.inquiries.from_backlog.pop(0)
    for prompt in result.prompts or []:
        if chat.closing:
            chat.drop(prompt.id, "withdrawn")
        else:
            prompts.steer(chat, prompt)
    if not result.found and (chore.ids or chat.is_pending(id)):
        prompts.act_on(chat, id, act, now, backlog_searched=True)


def _looked_up(chat: ChatState, ids: list[str], in_backlog: list[str]) -> None:
    del chat.inquiries.look_up[: len(ids)]
    for id in ids:
        if id not in in_backlog:
            message = f'This chat has no prompt "{id}". Send it with its content.'
            _cannot_answer(chat, id, Failure(kind="unknown_prompt", message=message))


def _cannot_answer(chat: ChatState, id: str, error: Failure) -> None:
    if id not in chat.replies and not chat.is_pending(id):
        chat.unanswerable[id] = error


def _refilled(chat: ChatState, refill: list[PromptInput]) -> None:
    running = chat.turn.prompt_ids if chat.turn else []
    refill = [each for each in refill if each.id not in chat.replies and each.id not in running]
    if chat.closing:
        for prompt in refill:
            chat.drop(prompt.id, "withdrawn")
    else:
        chat.inbox.refill(refill)


def _stashed(chat: ChatState, chore: Stash, stored: Stored) -> None:
    if chore.call is None:
        chat.bulky.pop(0).body = stored
    for call in _edited_calls(chat):
        if call.call.key == chore.call and call.report.verdict is not None:
            call.report.verdict.arguments, call.edit = stored, None


def _opened(chat: ChatState, opened: Opened, now: datetime) -> None:
    chat.inquiries.opening = None
    chat.store, chat.policy, chat.tuning = opened.store, opened.policy, opened.tuning
    chat.head, chat.turns, chat.usage = opened.head, opened.turns, opened.usage
    for alarm in chat.alarms.armed.values():
        alarm.turn = chat.turns + 1
    if opened.task is not None and not chat.closing:
        opened.task.position = -1
        chat.inbox.queue = {opened.task.id: opened.task} | chat.inbox.queue
        chat.outbox.note(PromptQueued(prompt_id=opened.task.id, cause="task", preview=""))
    if opened.refusal is not None:
        # Answering from an empty transcript would look like a fork, and not be one.
        chat.reject("start", opened.refusal, now)
        for id in list(chat.inbox.queue):
            chat.inbox.take(id)
            chat.drop(id, "failed", Failure(kind="bad_fork", message=opened.refusal))
        signals.close(chat, now)
    if (turn := chat.inquiries.early_rewind) is not None:
        chat.inquiries.early_rewind = None
        signals.receive(chat, "rewind", [turn], now, str)


def failed(chat: ChatState, request: ChoreRequest, error: Failure, now: datetime) -> None:
    inquiries = chat.inquiries
    inquiries.retry_at = now + timedelta(
        seconds=min(2 ** min(inquiries.failures, 10), _LONGEST_RETRY_SECONDS)
    )
    inquiries.failures += 1
    inquiries.wrong_store = error.kind == WRONG_STORE
    if not inquiries.wrong_store or request.chore is None:
        return
    # A store that is down comes back, but a wrong one needs a person, who must be told.
    for id in inquiries.look_up:
        _cannot_answer(chat, id, error)
    inquiries.look_up = []
    if chat.parent and inquiries.opening:
        chat.reject("start", error.message, now)
        signals.close(chat, now)
    stuck: list[PromptInput | ReminderInput] = [*chat.bulky, *chat.inbox.front(1)]
    for input in stuck:
        if input.kind == "prompt" and chat.inbox.take(input.id):
            chat.drop(input.id, "failed", error)
    chat.bulky = [input for input in chat.bulky if input.kind == "reminder"]
