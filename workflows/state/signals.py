"""Every input from outside. It arrives as raw JSON, and is either applied whole or listed as rejected."""

from collections.abc import Callable
from datetime import datetime
from difflib import get_close_matches
from typing import Any, cast

from ...protocol.alarms import SetAlarm
from ...protocol.chores import Open
from ...protocol.controls import Abort, ById, Decision, Remind, Rewind
from ...protocol.events import Controlled
from ...protocol.inputs import ReminderInput
from ...protocol.jobs import JOB_APPROVALS, JOB_ENDED, Delegation, JobApprovals, JobReport
from ...protocol.prompts import Prompt
from ...protocol.start import Configure, Start
from ...protocol.wire import Json, explain, scrub
from . import approvals, effects, jobs, prompts, turns
from .chat import ChatState

NewId = Callable[[], str]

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
    "rewind",
    "configure",
    "close",
)


def start(chat: ChatState, args: list[Any], now: datetime, new_id: NewId) -> None:
    """Apply the start input. A bad field is rejected alone, so that it takes no other with it."""
    value = args[0] if args else None
    if len(args) > 1:
        chat.reject("start", f"takes one input, not {len(args)}; only the first was read", now)
    fields = cast(Json, value) if isinstance(value, dict) else {} if value is None else {"prompt": value}
    good: Json = {}
    for name, field in fields.items():
        try:
            Start.model_validate(clean := scrub({name: field}))
            good |= clean
        except ValueError as error:
            chat.reject("start", explain(error), now)
    given = Start.model_validate(good)
    settings = given.model_dump(mode="json", exclude_unset=True, exclude={"prompt", "fork_from"})
    chat.inquiries.opening = Open(settings=settings, fork_from=given.fork_from)
    if given.prompt is not None:
        prompts.accept(chat, given.prompt, given.prompt.id or new_id(), "prompt")


def start_delegated(chat: ChatState, delegation: Delegation) -> None:
    chat.parent, chat.store = delegation.parent, delegation.store
    chat.inquiries.opening = Open(settings={}, delegation=delegation)


def one_argument(args: list[Any]) -> Any:
    if len(args) > 1:
        raise ValueError(f"takes one argument, not {len(args)}")
    return scrub(args[0]) if args else None


def receive(chat: ChatState, name: str, args: list[Any], now: datetime, new_id: NewId) -> None:
    try:
        _receive(chat, name, one_argument(args), now, new_id)
    except (ValueError, OverflowError) as error:
        chat.reject(scrub(name), scrub(explain(error)), now)


def _receive(chat: ChatState, name: str, value: Any, now: datetime, new_id: NewId) -> None:
    match name:
        case "steer" if prompts.names_only_an_id(value):
            prompts.act_on(chat, ById.model_validate(value).id, "steer", now)
        case "prompt" | "steer" | "notify":
            prompt = Prompt.model_validate(value)
            prompts.accept(chat, prompt, prompt.id or new_id(), name)
        case "withdraw":
            prompts.act_on(chat, ById.model_validate(value).id, "withdraw", now)
        case "abort":
            _abort(chat, Abort.model_validate(value or {}), now)
        case "close":
            close(chat, now)
        case _ if name == JOB_ENDED:
            effects.take_report(chat, JobReport.model_validate(value), now)
        case _ if name == JOB_APPROVALS:
            approvals.take_from_delegation(chat, JobApprovals.model_validate(value))
        case _ if name not in SIGNALS:
            near = get_close_matches(name, SIGNALS, n=1)
            hint = f'did you mean "{near[0]}"?' if near else f"use one of: {', '.join(SIGNALS)}"
            raise ValueError(f"unknown signal; {hint}")
        case _ if chat.closing:
            raise ValueError("the chat is closing")
        case _:
            _control(chat, name, value, now)


def _control(chat: ChatState, name: str, value: Any, now: datetime) -> None:
    match name:
        case "remind":
            remind = Remind.model_validate(value)
            reminder = ReminderInput(key=remind.key, body=Prompt(content=remind.content))
            effects.remind(chat, reminder)
            prompts.stash_if_bulky(chat, reminder)
        case "pause":
            chat.paused = True
            chat.outbox.note(Controlled(signal="pause"))
        case "resume":
            _resume(chat)
        case "set_alarm":
            effects.set_alarm(chat, SetAlarm.model_validate(value), now)
        case "cancel_alarm":
            effects.cancel_alarm(chat, ById.model_validate(value).id)
        case "decide":
            approvals.decide(chat, Decision.model_validate(value))
        case "rewind":
            _rewind(chat, Rewind.model_validate(value).turn, now)
        case _:
            effects.configure(chat, Configure.model_validate(value).wire())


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
    if not chat.paused:
        chat.resuming = chat.turn.interrupted if chat.turn else chat.resumable
    chat.paused = False
    chat.outbox.note(Controlled(signal="resume"))


def _rewind(chat: ChatState, turn: int, now: datetime) -> None:
    if chat.inquiries.opening is not None:
        chat.inquiries.early_rewind = turn
        return
    if turn > chat.turns:
        raise ValueError(f"there is no turn {turn}; give 0 to {chat.turns}")
    chat.outbox.note(Controlled(signal="rewind", detail=str(turn)))
    chat.inquiries.rewind_to = turn
    chat.resumable = chat.resuming = False
    if chat.turn is not None:
        turns.release_results(chat, chat.turn)
    _clear(chat, turn, "The chat was rewound.", now)


def close(chat: ChatState, now: datetime) -> None:
    if chat.closing:
        return
    chat.closing = "closed"
    chat.outbox.note(Controlled(signal="close"))
    _clear(chat, -1, "The chat was closed.", now)
    for id in [*chat.inbox.joining, *chat.inbox.queue]:
        chat.inbox.take(id)
        chat.drop(id, "withdrawn")
    chat.happened("closed")


def _clear(chat: ChatState, after_turn: int, why: str, now: datetime) -> None:
    """End the running turn, and whatever was begun after the given one."""
    if chat.turn is not None:
        chat.turn.keeps_effects = False
        if not chat.turn.interrupted:
            turns.abort(chat, why, now)
    chat.alarms.fired = None
    for alarm in chat.alarms.in_order():
        if alarm.turn > after_turn:
            effects.cancel_alarm(chat, alarm.id, why)
    _end_jobs(chat, after_turn, why)


def _end_jobs(chat: ChatState, after_turn: int, why: str) -> None:
    for job in list(chat.jobs.values()):
        if job.turn > after_turn:
            jobs.cancel(chat, job.job.id, why)
    chat.finished = {id: ended for id, ended in chat.finished.items() if ended.turn <= after_turn}
