"""Which store operation comes next, and what its result or its failure changes."""

from datetime import datetime

from ...protocol import limits
from ...protocol import store_ops as ops
from ...protocol.effects import Stored
from ...protocol.events import Controlled, PromptQueued
from ...protocol.inputs import PromptInput
from ...protocol.prompts import Failure
from ...protocol.wire import Json
from ...protocol.work import OPERATION_FAILED, WRONG_STORE
from . import approvals, prompts, questions, signals, view
from .chat import ChatState
from .parts.store_queue import agent_in

EVENTS_AT_ONCE = 500
_REFILL_ATTEMPTS = 20
_Stash = ops.StashPrompt | ops.StashArguments | ops.StashAnswer


def pending(chat: ChatState) -> ops.ChatOperation | None:
    queue, inbox, backlog = chat.store_queue, chat.inbox, chat.inbox.backlog
    if queue.opening is not None:
        return queue.opening
    if stash := _next_stash(chat):
        return stash
    if queue.changes:
        return ops.Reconfigure(change=queue.changes[0])
    if queue.from_backlog:
        id, act = queue.from_backlog[0]
        # A prompt that leaves the backlog loses its place, so a steer takes it only if it can join the turn.
        stays = chat.is_pending(id) or (act == "steer" and not (chat.turn and inbox.has_room_to_join))
        return ops.TakeFromBacklog(backlog=backlog, ids=[] if stays else [id], withdraw=act != "steer")
    if backlog.count and chat.closing and chat.turn is None:
        return ops.TakeFromBacklog(backlog=backlog)
    if backlog.count and inbox.head is None and not chat.closing:
        return ops.Refill(backlog=backlog)
    if queue.look_up:
        return ops.LookUp(backlog=backlog, ids=queue.look_up[: limits.REPLIES_PER_LOOK_UP])
    # The hooks of the turns that it undoes go first, or their changes would outlast it.
    if queue.rewind_to is not None and chat.turn is None and (chat.rules < 2 or not chat.hooks.pending):
        return ops.Rewind(turn=queue.rewind_to, state=queue.rewind_state)
    return None


def will_decide(chat: ChatState, signal: str) -> bool:
    """Whether a signal of this name waits for an operation that may reject it."""
    queue = chat.store_queue
    match signal:
        case "hand_off":
            return queue.has_a_handoff
        case "configure":
            return any(change and not agent_in(change) for change in queue.changes)
        case "rewind":
            # The store refuses one with `state` if it no longer has the changes to undo.
            undoes_state = queue.rewind_to is not None and bool(queue.rewind_state)
            return undoes_state or queue.early_rewind is not None
        case "remind":
            return any(each.input.kind == "reminder" for each in chat.inbox.bulky)
        case _:
            return any(act == signal for _, act in queue.from_backlog)


def _next_stash(chat: ChatState) -> _Stash | None:
    if chat.inbox.bulky:
        return ops.StashPrompt(json_text=chat.inbox.bulky[0].body)
    for call in chat.open_calls:
        if call.edit is not None:
            return ops.StashArguments(call=call.call.key, arguments=call.edit)
    for id, job in chat.jobs.running.items():
        if job.long_answer is not None:
            return ops.StashAnswer(job=id, answer=job.long_answer.wire())
    return None


def next_request(chat: ChatState, now: datetime) -> ops.StoreRequest:
    return request(chat, pending(chat), now)


def write_events(chat: ChatState, now: datetime) -> ops.StoreRequest:
    return request(chat, None, now)


def request(chat: ChatState, operation: ops.ChatOperation | None, now: datetime) -> ops.StoreRequest:
    return ops.StoreRequest(
        chat=chat.ref(now),
        turns=chat.turns,
        events=chat.outbox.first(EVENTS_AT_ONCE),
        state=view.state(chat, now) if len(chat.outbox.events) <= EVENTS_AT_ONCE else None,
        attention=chat.needs.oldest_first() if chat.rules >= 2 else None,
        wakes_at=view.wakes_at(chat, now),
        operation=operation,
    )


def returned(chat: ChatState, request: ops.StoreRequest, result: Json, now: datetime) -> None:
    recorded, queue, inbox = ops.Recorded.model_validate(result), chat.store_queue, chat.inbox
    queue.outage = None
    chat.outbox.acknowledge([event.key for event in request.events])
    chat.outbox.announced = request.state or chat.outbox.announced
    chat.needs.unwritten &= request.attention != chat.needs.oldest_first()
    chat.delivery.due |= bool(recorded.deliveries_wait)
    for reply in recorded.replies or []:
        chat.settle(reply)
        inbox.take(reply.prompt_id)
    match op := request.operation:
        case ops.Open():
            _opened(chat, op.Result.model_validate(result).opened, now)
        case ops.StashPrompt() | ops.StashArguments() | ops.StashAnswer():
            _stashed(chat, op, Stored(ref=op.Result.model_validate(result).ref))
        case ops.Reconfigure():
            _reconfigured(chat, op, op.Result.model_validate(result), now)
        case ops.Spill():
            inbox.spilled(op.prompts, op.Result.model_validate(result).backlog)
        case ops.Refill():
            _refilled(chat, op.Result.model_validate(result))
        case ops.TakeFromBacklog():
            _taken(chat, op, op.Result.model_validate(result), now)
        case ops.LookUp():
            _looked_up(chat, op.ids, op.Result.model_validate(result).found)
        case ops.Rewind():
            chat.head, chat.resume = op.Result.model_validate(result).head, None
            queue.end_rewind(op.turn, op.state)
        case _:
            pass


def _reconfigured(
    chat: ChatState, op: ops.Reconfigure, result: ops.Reconfigure.Result, now: datetime
) -> None:
    is_new = result.policy.agent != chat.policy.agent
    chat.policy, chat.wakes.limits_read_at = result.policy, now
    del chat.store_queue.changes[0]
    if result.refusal is not None:
        chat.reject("hand_off", result.refusal, now)
    elif is_new and (agent := agent_in(op.change)):
        chat.outbox.emit(Controlled(signal="hand_off", detail=agent))
        if chat.turn is not None:
            chat.turn.handed_off = True
    if chat.turn is not None:
        chat.turn.held_until = None


def _stashed(chat: ChatState, op: _Stash, stored: Stored) -> None:
    match op:
        case ops.StashPrompt():
            chat.inbox.bulky.pop(0).input.body = stored
        case ops.StashArguments():
            approvals.edit_stored(chat, op.call, stored)
        case ops.StashAnswer():
            questions.answer_stored(chat, op.job, stored)


def _opened(chat: ChatState, opened: ops.Opened, now: datetime) -> None:
    queue = chat.store_queue
    queue.opening = None
    chat.store, chat.policy, chat.tuning = opened.store, opened.policy, opened.tuning
    chat.head, chat.turns, chat.usage = opened.head, opened.turns, opened.usage
    for alarm in chat.alarms.armed.values():
        alarm.turn = chat.turns + 1
    if opened.task is not None and not chat.closing:
        chat.inbox.add_first(opened.task)
        chat.outbox.emit(PromptQueued(prompt_id=opened.task.id, cause="task", preview=""))
    if opened.refusal is not None:
        # Answering from an empty transcript would look like a fork, and not be one.
        _cannot_start(chat, Failure(kind="bad_fork", message=opened.refusal), now)
    if (turn := queue.early_rewind) is not None:
        then, queue.early_rewind, queue.early_then = queue.early_then, None, None
        signals.rewind_or_reject(chat, turn, queue.rewind_state, now, then)


def _cannot_start(chat: ChatState, error: Failure, now: datetime) -> None:
    chat.reject("start", error.message, now)
    for id in list(chat.inbox.queue):
        chat.drop(id, "failed", error)
    signals.close(chat, now)


def _refilled(chat: ChatState, result: ops.Refill.Result) -> None:
    chat.inbox.backlog = result.backlog
    running = [*(chat.turn.prompt_ids if chat.turn else []), *chat.retries.owed]
    refill = [each for each in result.prompts if each.id not in chat.replies.known and each.id not in running]
    if chat.closing:
        for prompt in refill:
            chat.drop(prompt.id, "withdrawn")
    else:
        chat.inbox.refill(refill)


def _taken(
    chat: ChatState, op: ops.TakeFromBacklog, result: ops.TakeFromBacklog.Result, now: datetime
) -> None:
    chat.inbox.backlog = result.backlog
    if op.ids is None:
        chat.store_queue.look_up += [id for id in chat.replies.awaited if id not in chat.replies.known]
        return
    id, act = chat.store_queue.from_backlog.pop(0)
    for prompt in result.prompts:
        if chat.closing:
            chat.drop(prompt.id, "withdrawn")
        else:
            prompts.steer(chat, prompt)
    if not result.found and (op.ids or chat.is_pending(id)):
        prompts.act_on(chat, id, act, now, backlog_searched=True)


def _looked_up(chat: ChatState, ids: list[str], in_backlog: list[str]) -> None:
    del chat.store_queue.look_up[: len(ids)]
    for id in ids:
        if id not in in_backlog:
            message = f'This chat has no prompt "{id}". Send it with its content.'
            _cannot_answer(chat, [id], Failure(kind="unknown_prompt", message=message))


def _cannot_answer(chat: ChatState, ids: list[str], error: Failure) -> None:
    for id in ids:
        if id not in chat.replies.known and not chat.is_pending(id):
            chat.replies.unanswerable[id] = error


def failed(chat: ChatState, request: ops.StoreRequest, error: Failure, now: datetime) -> None:
    queue, op = chat.store_queue, request.operation
    if error.kind == OPERATION_FAILED and op is not None and not isinstance(op, ops.Open):
        # To give up on the backlog loses its prompts, so that gets some minutes for the cause to pass.
        if isinstance(op, ops.Refill) and (not queue.outage or queue.outage.failures < _REFILL_ATTEMPTS):
            queue.back_off(now, hopeless=False)
            return
        chat.outbox.acknowledge([event.key for event in request.events])
        chat.delivery.due |= bool(request.events)
        queue.outage = None
        _give_up(chat, op, error, now)
        return
    queue.back_off(now, hopeless=error.kind in (WRONG_STORE, OPERATION_FAILED))
    if not queue.is_hopeless or op is None:
        return
    # A store that is down comes back, but this needs a person, who must be told.
    _cannot_answer(chat, queue.look_up, error)
    queue.look_up = []
    if error.kind == OPERATION_FAILED:
        _cannot_start(chat, error, now)
    elif chat.parent and queue.opening:
        chat.reject("start", error.message, now)
        signals.close(chat, now)
    for input in [*(each.input for each in chat.inbox.bulky), *chat.inbox.front(1)]:
        if isinstance(input, PromptInput) and input.id in chat.inbox:
            chat.drop(input.id, "failed", error)
    chat.inbox.bulky = [each for each in chat.inbox.bulky if each.input.kind == "reminder"]


def _give_up(chat: ChatState, op: ops.Operation, error: Failure, now: datetime) -> None:
    """The operation can never succeed. Whoever asked for it is told, and the chat goes on."""
    queue, inbox = chat.store_queue, chat.inbox
    match op:
        case ops.StashPrompt():
            input = inbox.bulky.pop(0).input
            if input.kind == "prompt" and inbox.holds(input):
                chat.drop(input.id, "failed", error)
            elif input.kind == "reminder" and inbox.holds(input):
                del inbox.reminders[input.key]
                chat.reject("remind", error.message, now)
        case ops.StashArguments():
            approvals.edit_lost(chat, op.call, error.message)
        case ops.StashAnswer():
            questions.answer_lost(chat, op.job, error.message, now)
        case ops.Reconfigure():
            chat.wakes.limits_read_at = now
            del queue.changes[0]
            chat.reject("hand_off" if agent_in(op.change) else "configure", error.message, now)
        case ops.Spill():
            inbox.can_spill = False
        case ops.TakeFromBacklog(ids=list()):
            chat.reject(queue.from_backlog.pop(0)[1], error.message, now)
        case ops.Refill() | ops.TakeFromBacklog():
            chat.reject(
                "prompt", lost := f"{inbox.backlog.count} queued prompts are lost. {error.message}", now
            )
            chat.needs.lost_input = lost if chat.rules >= 2 else None
            inbox.backlog = ops.Backlog(first=inbox.backlog.end, end=inbox.backlog.end)
            _cannot_answer(chat, chat.replies.awaited, error)
        case ops.LookUp():
            del queue.look_up[: len(op.ids)]
            _cannot_answer(chat, op.ids, error)
        case ops.Rewind() if chat.rules >= 2:
            signals.reject_rewind(chat, error.message, now, queue.end_rewind(op.turn, op.state))
        case _:
            # A rewind under the first rules, whose histories need it to drop a later rewind too.
            queue.rewind_to = queue.rewind_state = None
            chat.reject("rewind", error.message, now)
