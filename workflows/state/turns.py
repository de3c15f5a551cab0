"""A turn's life: what begins it, what each step takes and brings back, and how it ends."""

from datetime import datetime, timedelta
from itertools import islice

from ...protocol import limits
from ...protocol.events import AlarmChanged, Controlled, TurnEnded
from ...protocol.inputs import AlarmInput, Input, PromptInput, ResumeInput
from ...protocol.prompts import Cause, Failure, Reply, Usage
from ...protocol.work import StepRequest, StepResult, Stop, TurnRef
from . import calls, effects, view
from .chat import ChatState, OpenTurn
from .inbox import is_self_wake

NOTES_PER_STEP = 10


def begin(chat: ChatState, now: datetime) -> None:
    """Begin a turn if there is one to begin. Finished jobs ride with a prompt, or else go before alarms."""
    wakes = chat.self_wakes
    lead: Input | None
    cause: Cause
    if chat.resuming:
        chat.resuming = False
        lead, cause = ResumeInput(), "resume"
    elif prompt := _take_prompt(chat):
        lead, cause = prompt, prompt.cause
        chat.self_wakes += is_self_wake(prompt)
    elif chat.inbox.queued:
        return
    elif chat.finished and chat.may_wake and not chat.finished_wait:
        lead, cause = None, "job"
        chat.self_wakes += 1
    elif alarm := _take_alarm(chat, now):
        lead, cause = alarm, "alarm"
    else:
        return
    ref = TurnRef(number=chat.turns + 1, cause=cause)
    chat.turn = turn = OpenTurn(ref=ref, settings=chat.policy.settings, wakes_before=wakes)
    _gather(chat, turn, lead)
    turn.lead = next((index for index, input in enumerate(turn.inputs) if input is lead), None)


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


def _take_alarm(chat: ChatState, now: datetime) -> AlarmInput | None:
    while alarm := chat.alarms.first_due(now):
        if chat.may_wake:
            chat.alarms.fire(alarm, now)
            chat.self_wakes += 1
            chat.outbox.note(AlarmChanged(type="alarm_fired", alarm=alarm.shown()))
            return AlarmInput(
                id=alarm.id,
                at=alarm.set_for,
                message=alarm.spec.message,
                wake=chat.self_wakes,
                of=chat.policy.max_self_wakes,
            )
        chat.alarms.cancel(alarm.id)
        reason = f"The chat has woken itself {chat.self_wakes} times, its max_self_wakes, with no person."
        chat.outbox.note(AlarmChanged(type="alarm_dropped", alarm=alarm.shown(), reason=reason))
    return None


def _gather(chat: ChatState, turn: OpenTurn, lead: Input | None = None) -> None:
    """Take all that rides with the next step. What it is for comes last, after its background."""
    inbox = chat.inbox
    results = list(islice(chat.finished.values(), limits.JOBS))
    prompts = [*inbox.joining.values(), *([lead] if isinstance(lead, PromptInput) else [])]
    prompts.sort(key=lambda prompt: prompt.position)
    turn.inputs = [*inbox.reminders.values(), *results, *prompts]
    if lead is not None and not isinstance(lead, PromptInput):
        turn.inputs.append(lead)
    inbox.reminders, inbox.joining = {}, {}
    for result in results:
        del chat.finished[result.job.id]
    turn.wakes_unless_person = chat.self_wakes
    if any(prompt.cause == "prompt" for prompt in prompts):
        chat.self_wakes = 0


def request_step(chat: ChatState, turn: OpenTurn, now: datetime) -> StepRequest:
    if turn.number is None:
        turn.number = chat.next_key()
        if turn.ref.step > 0 and turn.stop is None:
            _gather(chat, turn)
    turn.busy = "end" if turn.stop else "step"
    notes = chat.outbox.first(NOTES_PER_STEP)
    chat.outbox.riding = [note.key for note in notes]
    chat.outbox.announced = "running"
    more_follows = chat.closing or chat.parent or {"turn_ended", "idle"} & set(chat.policy.hooks)
    return StepRequest(
        chat=chat.ref(now, turn.settings),
        number=turn.number,
        head=chat.head,
        turn=turn.ref,
        inputs=turn.inputs,
        lead=turn.lead,
        reports=[call.report for call in turn.calls if call.report.has_news],
        notes=notes,
        rest="running" if more_follows else view.state_between_turns(chat, now),
        stop=turn.stop,
    )


def _awaiting(chat: ChatState, request: StepRequest) -> OpenTurn | None:
    """The turn, unless it has given up on this request."""
    turn = chat.turn
    expected = (request.number, "end" if request.stop else "step")
    return turn if turn is not None and (turn.number, turn.busy) == expected else None


def step_returned(chat: ChatState, request: StepRequest, result: StepResult, now: datetime) -> None:
    if (turn := _awaiting(chat, request)) is None:
        return
    chat.progressed = True
    chat.outbox.acknowledge(chat.outbox.riding)
    # A chore may have announced a state since this step read it.
    chat.outbox.announced = result.state if chat.outbox.announced in ("running", result.state) else None
    chat.inquiries.retry_at = None
    chat.policy.hooks = result.hooks
    chat.delivery_due |= bool(result.notices)
    chat.usage += (result.turn.usage or Usage()) - (turn.ref.usage or Usage())
    chat.head = result.head
    for reply in result.dropped:
        chat.settle(reply)

    if result.skipped:
        _put_back(chat, [input for index, input in enumerate(turn.inputs) if index != turn.lead])
        chat.self_wakes, chat.turn, chat.resuming = turn.wakes_before, None, False
        if turn.keeps_effects:
            effects.apply(chat, result.effects, now)
        return
    people = {input.id for input in turn.inputs if input.kind == "prompt" and input.cause == "prompt"}
    if people and people.isdisjoint(result.turn.prompt_ids):
        chat.self_wakes = turn.wakes_unless_person
    turn.ref, turn.inputs, turn.lead, turn.number, turn.busy = result.turn, [], None, None, None
    calls.open_calls(chat, turn, result.calls, now)
    if turn.keeps_effects:
        effects.apply(chat, result.effects, now)
    if result.reply is not None:
        _end(chat, turn, result.reply, now)


def step_failed(chat: ChatState, request: StepRequest, error: Failure, now: datetime) -> None:
    if (turn := _awaiting(chat, request)) is None:
        return
    turn.busy = None
    chat.progressed = True
    chat.outbox.riding, chat.outbox.announced = [], None
    if request.stop is None:
        turn.stop = turn.stop or Stop(outcome="failed", error=error)
        return
    # The store cannot be had at all. The outcome goes out now, and is written when the store is back.
    ids = turn.prompt_ids
    reply = Reply(prompt_id=next(iter(ids), f"turn-{turn.ref.number}"), outcome="failed", error=error)
    chat.outbox.note(TurnEnded(turn=turn.ref.number, cause=turn.ref.cause, prompt_ids=ids, reply=reply))
    unseen = [input for input in turn.inputs if input.kind != "prompt"]
    _put_back(chat, [*unseen, *(job for call in turn.calls for job in call.report.ended)])
    chat.finished_wait = True
    _end(chat, turn, reply, now)


def _put_back(chat: ChatState, inputs: list[Input]) -> None:
    for input in inputs:
        if input.kind == "reminder":
            chat.inbox.reminders.setdefault(input.key, input)
        elif input.kind == "job":
            chat.finished[input.job.id] = input
        elif input.kind == "prompt" and chat.closing:
            chat.drop(input.id, "withdrawn")
        elif input.kind == "prompt":
            chat.inbox.joining[input.id] = input


def release_results(chat: ChatState, turn: OpenTurn) -> None:
    """Take back the job results that calls have claimed and no step has had, as their branch is left."""
    if turn.number is None:
        for call in turn.calls:
            _put_back(chat, list(call.report.ended))
            call.report.ended = []


def _end(chat: ChatState, turn: OpenTurn, reply: Reply, now: datetime) -> None:
    for id in turn.prompt_ids:
        chat.replies[id] = reply.to(id)
    chat.turn, chat.turns, chat.last_reply = None, turn.ref.number, reply
    chat.resumable = reply.outcome in ("failed", "aborted") and turn.keeps_effects
    chat.resuming &= chat.resumable
    chat.idle_hook_due = reply.outcome != "aborted"
    chat.happened("turn_ended", turn=chat.turns)
    alarm, chat.alarms.fired = chat.alarms.fired, None
    if alarm and reply.error and reply.error.retryable:
        if again := chat.alarms.retry(alarm, now):
            reason = "Its turn failed, so it will fire again."
            chat.outbox.note(AlarmChanged(type="alarm_set", alarm=again.shown(), reason=reason))
        elif alarm.id not in chat.alarms.armed:
            reason = "Its turn failed each time."
            chat.outbox.note(AlarmChanged(type="alarm_dropped", alarm=alarm.shown(), reason=reason))


def abort(chat: ChatState, reason: str | None, now: datetime, *, force: bool = False) -> None:
    """Tell the turn's activities to stop, and give them until `give_up_at`. A second abort does not wait."""
    if (turn := chat.turn) is None:
        return
    chat.outbox.note(Controlled(signal="abort", detail=reason))
    grace = 0 if force or turn.interrupted else chat.tuning.abort_grace
    turn.give_up_at = now + timedelta(seconds=grace)
    if turn.interrupted:
        return
    turn.interrupted = turn.must_cancel = True
    if turn.busy != "end":
        error = Failure(kind="aborted", message=reason or "The turn was aborted.")
        turn.stop = Stop(outcome="aborted", error=error)
    for call in turn.calls:
        calls.interrupt(chat, call)


def give_up(chat: ChatState, turn: OpenTurn) -> None:
    turn.give_up_at = None
    if turn.busy == "step":
        turn.busy = None
        chat.outbox.riding = []
    for call in turn.calls:
        if call.phase == "running":
            call.phase, call.why = "unsealed", "aborted"
