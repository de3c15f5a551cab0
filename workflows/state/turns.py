"""A turn's steps: what each takes and brings back, and how the turn ends."""

from datetime import datetime, timedelta
from itertools import islice

from ...protocol import limits
from ...protocol.events import Controlled, TurnEnded
from ...protocol.inputs import Input, PromptInput
from ...protocol.prompts import Failure, Reply, Usage
from ...protocol.work import StepRequest, StepResult, Stop
from . import calls, effects, retries, view
from .actions import CancelActivities
from .chat import ChatState
from .parts.outbox import EVENTS_PER_STEP
from .parts.turn import Aborting, OpenTurn

# A deploy may raise a cap, and only a step can find that out.
_LONGEST_HOLD = timedelta(hours=1)
_TURNED_AWAY = ("gate_failed", "missing_attachment")


def gather(chat: ChatState, turn: OpenTurn, lead: Input | None = None) -> None:
    """Take all that is sent with the next step. The turn's own prompt comes last, after the background."""
    inbox = chat.inbox
    results = list(islice(chat.jobs.finished.values(), limits.JOBS))
    prompts = [*inbox.joining.values(), *([lead] if isinstance(lead, PromptInput) else [])]
    prompts.sort(key=lambda prompt: prompt.position)
    turn.inputs = [*inbox.reminders.values(), *results, *prompts]
    if lead is not None and not isinstance(lead, PromptInput):
        turn.inputs.append(lead)
    inbox.reminders, inbox.joining = {}, {}
    for result in results:
        del chat.jobs.finished[result.job.id]
    turn.synthetic += [prompt.id for prompt in prompts if prompt.cause != "prompt"]
    turn.has_schema |= any(prompt.alone for prompt in prompts)
    turn.has_job_results |= bool(results)
    turn.wakes_unless_person = chat.self_wakes
    if any(prompt.cause == "prompt" for prompt in prompts):
        chat.self_wakes = 0


def start_step(chat: ChatState, now: datetime) -> StepRequest:
    """Ask the model. If the turn has to stop, the same request ends it instead."""
    turn = chat.turn
    assert turn is not None
    # A step that a rollover has interrupted goes on as it began. One that a cap held up has not begun.
    if turn.handed_off and turn.stop is None and (turn.step is None or turn.hold):
        if turn.ref.step > 0:
            turn.ref.began_with = turn.ref.began_with or turn.settings
        turn.handed_off, turn.settings = False, chat.policy.settings
        turn.ref.setup = turn.ref.fallback = None
    if turn.step is None:
        turn.step = chat.next_key()
        if turn.ref.step > 0 and turn.stop is None:
            gather(chat, turn)
    turn.activity = "end" if turn.stop else "step"
    events = chat.outbox.first(EVENTS_PER_STEP)
    chat.outbox.with_step = [event.key for event in events]
    chat.outbox.announced = "running"
    more_follows = chat.closing or chat.parent or {"turn_ended", "idle"} & set(chat.policy.hooks)
    return StepRequest(
        chat=chat.ref(now, turn.settings),
        number=turn.step.number,
        begun_in=turn.step.begun_in,
        head=chat.head,
        turn=turn.ref,
        inputs=turn.inputs,
        lead=turn.lead,
        reports=[call.report for call in turn.calls if call.report.has_news],
        events=events,
        rest="running" if more_follows else view.state_between_turns(chat, now),
        may_put_off=retries.may_put_off(chat, turn, now),
        may_hold=chat.rules >= 2 or None,
        wakes_at=view.wakes_at(chat, now),
        stop=turn.stop,
    )


def _awaiting(chat: ChatState, request: StepRequest) -> OpenTurn | None:
    """The turn, unless it has given up on this request."""
    turn = chat.turn
    if turn is None or turn.step is None or turn.step.number != request.number:
        return None
    return turn if turn.activity == ("end" if request.stop else "step") else None


def step_returned(chat: ChatState, request: StepRequest, result: StepResult, now: datetime) -> None:
    if (turn := _awaiting(chat, request)) is None:
        return
    chat.progressed = True
    turn.hold = result.hold
    if result.hold is not None:
        turn.activity, turn.held_until = None, min(result.hold.until, now + _LONGEST_HOLD)
        chat.outbox.with_step, chat.outbox.announced = [], None
        return
    if chat.rules >= 2:
        # A dropped prompt goes with a step only just after the store was down. Its id may have run before.
        sent = (each.event for each in request.events)
        chat.store_queue.look_up += [each.reply.prompt_id for each in sent if each.type == "prompt_dropped"]
    chat.outbox.acknowledge(chat.outbox.with_step)
    # A store operation may have announced a state since this step read it.
    chat.outbox.announced = result.state if chat.outbox.announced in ("running", result.state) else None
    chat.store_queue.try_again()
    if chat.rules >= 2 and result.policy is not None and result.policy.settings == chat.policy.settings:
        chat.policy, chat.wakes.limits_read_at = result.policy, now
    if not turn.handed_off:
        chat.policy.hooks = result.hooks
    chat.delivery.due |= bool(result.deliveries_wait)
    chat.count((result.turn.usage or Usage()) - (turn.ref.usage or Usage()), result.chat_usage)
    chat.head = result.head
    for reply in result.dropped:
        chat.settle(reply)
    _note_turned_away(chat, turn, result.dropped)

    if result.skipped:
        _put_back(chat, [input for index, input in enumerate(turn.inputs) if index != turn.lead])
        chat.self_wakes, chat.turn = turn.wakes_before, None
        if turn.keeps_effects:
            effects.apply(chat, result.effects, now)
        return
    people = {input.id for input in turn.inputs if input.kind == "prompt" and input.cause == "prompt"}
    if people and people.isdisjoint(result.turn.prompt_ids):
        chat.self_wakes = turn.wakes_unless_person
    turn.ref, turn.inputs, turn.lead, turn.step, turn.activity = result.turn, [], None, None, None
    calls.open_calls(chat, turn, result.calls, now)
    if turn.keeps_effects:
        effects.apply(chat, result.effects, now)
    if result.reply is not None:
        _end(chat, turn, result.reply, result.put_off, now, left_out=bool(result.left_out))


def _note_turned_away(chat: ChatState, turn: OpenTurn, dropped: list[Reply]) -> None:
    """The others are duplicates, whose failures were told of when they happened."""
    failed = {each.prompt_id: each for each in dropped if each.error and each.error.kind in _TURNED_AWAY}
    for input in turn.inputs:
        if input.kind == "prompt" and input.id in failed:
            chat.turned_away(input, failed[input.id])


def step_failed(chat: ChatState, request: StepRequest, error: Failure, now: datetime) -> None:
    if (turn := _awaiting(chat, request)) is None:
        return
    turn.activity = None
    chat.progressed = True
    chat.outbox.with_step, chat.outbox.announced = [], None
    if request.stop is None:
        turn.stop = turn.stop or Stop(outcome="failed", error=error)
        return
    # The store cannot be had at all. The outcome goes out now, and is written when the store is back.
    ids = turn.prompt_ids
    reply = Reply(prompt_id=next(iter(ids), f"turn-{turn.ref.number}"), outcome="failed", error=error)
    chat.outbox.emit(TurnEnded(turn=turn.ref.number, cause=turn.ref.cause, prompt_ids=ids, reply=reply))
    unseen = [input for input in turn.inputs if input.kind != "prompt"]
    _put_back(chat, [*unseen, *(job for call in turn.calls for job in call.report.ended)])
    chat.jobs.start_no_turn = True
    _end(chat, turn, reply, None, now, left_out=bool(turn.inputs))


def _put_back(chat: ChatState, inputs: list[Input]) -> None:
    for input in inputs:
        if input.kind == "reminder":
            chat.inbox.reminders.setdefault(input.key, input)
        elif input.kind == "job":
            chat.jobs.finished[input.job.id] = input
        elif input.kind == "prompt" and chat.closing:
            chat.drop(input.id, "withdrawn")
        elif input.kind == "prompt":
            chat.inbox.joining[input.id] = input


def release_results(chat: ChatState, turn: OpenTurn) -> None:
    """A rewind leaves this turn's branch. Job results that its calls took, and no step has had, go back."""
    if turn.step is None:
        for call in turn.calls:
            _put_back(chat, list(call.report.ended))
            call.report.ended = []


def _end(
    chat: ChatState, turn: OpenTurn, reply: Reply, put_off: list[str] | None, now: datetime, *, left_out: bool
) -> None:
    chat.replies.last_ids = [id for id in turn.prompt_ids if id not in (put_off or ())]
    chat.replies.known |= {id: reply.to(id) for id in chat.replies.last_ids}
    chat.turn, chat.turns, chat.replies.last = None, turn.ref.number, reply
    chat.resume = None
    if reply.outcome in ("failed", "aborted") and turn.keeps_effects:
        chat.resume = "asked" if turn.aborting and turn.aborting.then_resume else "possible"
    chat.hooks.on_idle_owed = reply.outcome != "aborted"
    chat.trigger("turn_ended", turn=chat.turns)
    retries.after_turn(chat, turn, reply, put_off, now, left_out=left_out)
    chat.alarms.fired = None


def abort(chat: ChatState, reason: str | None, now: datetime, *, force: bool = False) -> None:
    """Tell the turn's activities to stop, and give them until `give_up_at`. A second abort does not wait."""
    if (turn := chat.turn) is None:
        retries.call_off(chat, reason or "The turn was aborted.")
        return
    chat.outbox.emit(Controlled(signal="abort", detail=reason))
    if turn.aborting is not None:
        turn.aborting.give_up_at = now
        return
    turn.aborting = Aborting(give_up_at=now + timedelta(seconds=0 if force else chat.tuning.abort_grace))
    if turn.activity != "end":
        error = Failure(kind="aborted", message=reason or "The turn was aborted.")
        turn.stop = Stop(outcome="aborted", error=error)
    for call in turn.calls:
        calls.interrupt(chat, call)


def cancel_activities(chat: ChatState, _now: datetime) -> CancelActivities:
    if chat.turn and chat.turn.aborting:
        chat.turn.aborting.cancelled = True
    return CancelActivities()
