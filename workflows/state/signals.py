"""Every input from outside. It arrives as raw JSON, and is either applied whole or listed as rejected."""

from collections.abc import Callable
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any, TypeVar, cast

from ...protocol import zones
from ...protocol.acts import Actor
from ...protocol.alarms import SetAlarm
from ...protocol.content import OWN_FIELDS
from ...protocol.controls import Abort, Answer, ById, Decision, Dismiss, HandOff, Remind, Rewind
from ...protocol.events import Controlled, Event, PromptQueued
from ...protocol.inputs import ReminderInput
from ...protocol.jobs import (
    ASK_LIVE,
    CALL_OFF,
    DETACH,
    JOB_APPROVALS,
    JOB_ENDED,
    AskLive,
    Delegation,
    JobApprovals,
    JobReport,
)
from ...protocol.prompts import Failure, Prompt
from ...protocol.start import Configure, Start
from ...protocol.store_ops import Open
from ...protocol.wire import Json, check_signal_width, explain, scrub, scrub_parsed
from . import (
    acts,
    approvals,
    attention,
    calls,
    effects,
    jobs,
    live_questions,
    prompts,
    questions,
    relay,
    retries,
    turns,
)
from .chat import ChatState
from .parts.parent import Parent

NewId = Callable[[], str]
"""Only the workflow can make an id that replays."""

_Input = TypeVar("_Input", Configure, Decision, Rewind)

_MOST_START_FIELDS = 100
SIGNALS = (
    "prompt",
    "steer",
    "notify",
    "remind",
    "withdraw",
    "abort",
    "pause",
    "resume",
    "set_alarm",
    "cancel_alarm",
    "decide",
    "answer",
    "rewind",
    "configure",
    "close",
    "retry",
    "dismiss",
    "hand_off",
)
_SIGNALS_OF_RULES_2 = ("retry", "dismiss", "answer", "hand_off")
_FIELDS_OF_RULES_2 = {
    "tz",
    "max_cost_per_day",
    "max_self_wakes_per_day",
    "by_name",
    "approver",
    "state",
    "then",
}


def start(chat: ChatState, args: list[Any], now: datetime, new_id: NewId) -> None:
    """Apply the start input. A bad field is rejected alone, so that it takes no other with it."""
    value = args[0] if args else None
    if len(args) > 1:
        chat.reject("start", f"takes one input, not {len(args)}; only the first was read", now)
    fields = cast(Json, value) if isinstance(value, dict) else {} if value is None else {"prompt": value}
    if len(fields) > _MOST_START_FIELDS and chat.rules >= 2:
        chat.reject("start", f"has {len(fields)} fields; those that it does not know were not read", now)
        fields = {name: field for name, field in fields.items() if name in Start.model_fields}
    good: Json = {}
    for name, field in fields.items():
        try:
            _check_width(chat, clean := scrub_parsed({name: field}))
            _read_as_of_its_rules(chat, clean)
            _check_known(chat, Start.model_validate(clean))
            good |= clean
        except ValueError as error:
            chat.reject("start", explain(error), now)
    given = Start.model_validate(good)
    settings = given.model_dump(mode="json", exclude_unset=True, exclude={"prompt", "fork_from"})
    chat.store_queue.opening = Open(settings=settings, fork_from=given.fork_from)
    if given.prompt is not None:
        prompts.accept(chat, given.prompt, given.prompt.id or new_id(), "prompt")


def _check_known(chat: ChatState, given: _Input) -> _Input:
    """Under rules 1, reject the fields that 0.1.0 did not know, so that its histories replay the same."""
    if chat.rules < 2 and given.model_fields_set & _FIELDS_OF_RULES_2:
        raise ValueError("unknown field")
    return given


def _read_as_of_its_rules(chat: ChatState, value: Any) -> None:
    """0.1.0 rejected a `file` block, and dropped the fields that keep a file's name and its BOM."""
    if chat.rules >= 2:
        return
    match value:
        case {"content": inner} | {"prompt": inner}:
            _read_as_of_its_rules(chat, inner)
        case list():
            blocks = [cast(Json, each) for each in cast(list[Any], value) if isinstance(each, dict)]
            for block in blocks:
                if block.get("type") == "file":
                    raise ValueError("unknown type of block")
                for field in OWN_FIELDS:
                    block.pop(field, None)
        case _:
            pass


def start_delegated(chat: ChatState, delegation: Delegation) -> None:
    chat.parent, chat.store = Parent(id=delegation.parent), delegation.store
    chat.store_queue.opening = Open(settings={}, delegation=delegation)


def one_argument(chat: ChatState, args: list[Any]) -> Any:
    if len(args) > 1:
        raise ValueError(f"takes one argument, not {len(args)}")
    _check_width(chat, value := scrub_parsed(args[0]) if args else None)
    _read_as_of_its_rules(chat, value)
    return value


def _check_width(chat: ChatState, value: Any) -> None:
    if chat.rules >= 2:
        check_signal_width(value)


def receive(chat: ChatState, name: str, args: list[Any], now: datetime, new_id: NewId) -> None:
    try:
        args, by = acts.unsigned(chat, args)
        if by is None:
            _receive(chat, name, one_argument(chat, args), now, new_id)
        else:
            _receive_signed(chat, name, one_argument(chat, args), by, now, new_id)
    except (ValueError, OverflowError) as error:
        chat.reject(scrub(name), scrub(explain(error)), now)
    if name in ("decide", "answer"):
        # The SDK may run the loop between a task's signals and its results. Its clock stands still meanwhile.
        chat.early_until = now + timedelta(milliseconds=1)


def _receive_signed(chat: ChatState, name: str, value: Any, by: Actor, now: datetime, new_id: NewId) -> None:
    if name in ("decide", "answer"):
        # It may yet lose to another, so the event that settles the matter is its record.
        signed = cast(Json, value) | {"by": by.id, "by_name": by.name} if isinstance(value, dict) else value
        _receive(chat, name, signed, now, new_id)
        return
    before = dict(chat.outbox.counts)
    _receive(chat, name, value, now, new_id)

    def emitted(type: str) -> Event | None:
        count = chat.outbox.counts.get(type)
        return None if count == before.get(type) else chat.outbox.events[f"{type}:{count}"]

    # Of several queued prompts, some may be steered and others not.
    if name not in SIGNALS or (emitted("input_rejected") and not (name == "steer" and emitted("controlled"))):
        return
    if name not in ("prompt", "steer", "notify") or (name == "steer" and prompts.queued_ids(chat, value)):
        acts.record(chat, name, value, by)
    elif isinstance(queued := emitted("prompt_queued"), PromptQueued):
        acts.record_prompt(chat, name, queued.prompt_id, by)


def _receive(chat: ChatState, name: str, value: Any, now: datetime, new_id: NewId) -> None:
    match name:
        case "steer" if ids := prompts.queued_ids(chat, value):
            prompts.steer_queued(chat, ids, now)
        case "prompt" | "steer" | "notify":
            prompt = Prompt.model_validate(value)
            prompts.accept(chat, prompt, prompt.id or new_id(), name, now)
        case "withdraw":
            prompts.act_on(chat, ById.model_validate(value).id, "withdraw", now)
        case "abort":
            _abort(chat, Abort.model_validate(value or {}), now)
        case "close":
            close(chat, now)
        case "rewind":
            _rewind(chat, _check_known(chat, Rewind.model_validate(value)), now, new_id)
        case _ if name in (JOB_ENDED, JOB_APPROVALS, ASK_LIVE, CALL_OFF) or (
            name == DETACH and chat.rules >= 2
        ):
            _from_own_work(chat, name, value, now)
        case _ if name not in SIGNALS or (chat.rules < 2 and name in _SIGNALS_OF_RULES_2):
            near = get_close_matches(name, SIGNALS, n=1)
            hint = f'did you mean "{near[0]}"?' if near else f"use one of: {', '.join(SIGNALS)}"
            raise ValueError(f"unknown signal; {hint}")
        case _ if chat.closing:
            raise ValueError("the chat is closing")
        case "decide":
            approvals.decide(
                chat, _check_known(chat, Decision.model_validate(value)), may_wait=chat.rules >= 2
            )
        case "set_alarm" if _names_an_unlisted_zone(value) and chat.rules >= 2:
            raise ValueError(zones.UNKNOWN)
        case _:
            _control(chat, name, value, now)


def _from_own_work(chat: ChatState, name: str, value: Any, now: datetime) -> None:
    if name == JOB_ENDED:
        effects.take_report(chat, JobReport.model_validate(value), now)
    elif name == JOB_APPROVALS:
        relay.take_report(chat, JobApprovals.model_validate(value))
    elif name == DETACH:
        calls.detach(chat, ById.model_validate(value).id)
    elif name == ASK_LIVE:
        live_questions.ask(chat, AskLive.model_validate(value), now)
    else:
        live_questions.call_off(chat, ById.model_validate(value).id)


def _names_an_unlisted_zone(alarm: Any) -> bool:
    zone = cast(Json, alarm).get("tz") if isinstance(alarm, dict) else None
    return isinstance(zone, str) and not zones.is_listed(zone)


def _control(chat: ChatState, name: str, value: Any, now: datetime) -> None:
    match name:
        case "remind":
            remind = Remind.model_validate(value)
            reminder = ReminderInput(key=remind.key, body=Prompt(content=remind.content))
            effects.remind(chat, reminder)
            chat.inbox.stash_if_bulky(reminder)
        case "answer":
            questions.take_answer(chat, Answer.model_validate(value))
        case "pause":
            chat.paused = True
            chat.outbox.emit(Controlled(signal="pause"))
        case "resume":
            _resume(chat)
        case "retry":
            attention.retry(chat, now)
        case "dismiss":
            attention.dismiss(chat, Dismiss.model_validate(value or {}), now)
        case "set_alarm":
            # A hook's alarm does not hurry a retry: one set after each failed turn would undo the backoff.
            chat.retries.try_by(effects.set_alarm(chat, SetAlarm.model_validate(value), now))
        case "hand_off":
            effects.hand_off(chat, HandOff.model_validate(value).agent)
        case "cancel_alarm":
            effects.cancel_alarm(chat, ById.model_validate(value).id)
        case _:
            effects.configure(chat, _check_known(chat, Configure.model_validate(value)).wire())


def _abort(chat: ChatState, abort: Abort, now: datetime) -> None:
    if abort.prompt_id is None or (chat.turn is not None and abort.prompt_id in chat.turn.prompt_ids):
        turns.abort(chat, abort.reason, now, force=abort.force)
        if abort.jobs and chat.turn is not None:
            chat.turn.keeps_effects = False
            _end_jobs(chat, chat.turns, "Its turn was aborted.")
    else:
        prompts.act_on(chat, abort.prompt_id, "abort", now)


def _resume(chat: ChatState) -> None:
    """Lift a pause. Only when there is none to lift does it carry a failed or aborted turn on."""
    if not chat.paused and chat.turn is None:
        chat.resume = None if chat.retries.work else chat.resume and "asked"
        chat.retries.hurry()
    elif not chat.paused and chat.turn and chat.turn.aborting:
        chat.turn.aborting.then_resume = True
    chat.paused = False
    chat.outbox.emit(Controlled(signal="resume"))


def _rewind(chat: ChatState, rewind: Rewind, now: datetime, new_id: NewId) -> None:
    prompt = rewind.then
    if prompt and prompt.id and (prompt.id in chat.replies.known or chat.is_pending(prompt.id)):
        return
    id = prompt and (prompt.id or new_id())
    if prompt and id:
        prompts.accept(chat, prompt, id, "prompt", now)
    if chat.closing:
        raise ValueError("the chat is closing")
    rewind_or_reject(chat, rewind.turn, rewind.state or None, now, id)


def rewind_or_reject(chat: ChatState, turn: int, state: bool | None, now: datetime, then: str | None) -> None:
    """`then` is the queued prompt that was to follow it, which must not run without it."""
    if (queue := chat.store_queue).opening is not None:
        if queue.early_rewind is not None:
            queue.hold_for_rewind(queue.early_then, queue.early_rewind)
        queue.early_rewind, queue.rewind_state, queue.early_then = turn, state, then
        return
    queue.hold_for_rewind(then, turn)
    if turn > chat.turns:
        reject_rewind(
            chat, f"there is no turn {turn}; give 0 to {chat.turns}", now, queue.end_rewind(turn, state)
        )
        return
    chat.outbox.emit(Controlled(signal="rewind", detail=str(turn)))
    queue.rewind_to, queue.rewind_state = turn, state
    chat.resume = None
    if chat.turn is not None:
        turns.release_results(chat, chat.turn)
    _clear(chat, turn, "The chat was rewound.", now)


def reject_rewind(chat: ChatState, why: str, now: datetime, prompt_ids: list[str]) -> None:
    chat.reject("rewind", why, now)
    error = Failure(kind="bad_rewind", message=f"Its rewind was rejected: {why.rstrip('.')}.")
    for id in prompt_ids:
        if id not in chat.replies.known:
            chat.drop(id, "failed", error)


def close(chat: ChatState, now: datetime) -> None:
    if chat.closing:
        return
    chat.closing = "closed"
    chat.outbox.emit(Controlled(signal="close"))
    _clear(chat, -1, "The chat was closed.", now)
    for id in [*chat.inbox.joining, *chat.inbox.queue]:
        chat.drop(id, "withdrawn")
    chat.trigger("closed")


def _clear(chat: ChatState, after_turn: int, why: str, now: datetime) -> None:
    """End the running turn, and whatever was begun after the given one."""
    if chat.turn is not None:
        chat.turn.keeps_effects = False
        if not chat.turn.aborting:
            turns.abort(chat, why, now)
    if chat.retries.work is not None and chat.retries.work.turn > after_turn:
        retries.call_off(chat, why)
    if (failed := chat.needs.failed_turn) and failed.work and failed.work.turn > after_turn:
        chat.needs.failed_turn = None
    chat.alarms.fired = None
    for alarm in [*chat.alarms.in_order(), *chat.alarms.dropped.values()]:
        if alarm.turn > after_turn:
            effects.cancel_alarm(chat, alarm.id, why)
    _end_jobs(chat, after_turn, why)


def _end_jobs(chat: ChatState, after_turn: int, why: str) -> None:
    for job in list(chat.jobs.running.values()):
        if job.turn > after_turn:
            jobs.cancel(chat, job.job.id, why)
    chat.jobs.finished = {id: ended for id, ended in chat.jobs.finished.items() if ended.turn <= after_turn}
