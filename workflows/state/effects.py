"""Applying what tools and hooks ask for. The workflow knows effects, never tool names."""

from datetime import datetime

from ...protocol import limits
from ...protocol.alarms import SetAlarm
from ...protocol.effects import AskPerson, Delegate, Effect, EndTurn, Enqueue, StartWorkflow, Stored, Wait
from ...protocol.events import AlarmChanged, Controlled, PromptQueued, Warned
from ...protocol.inputs import PromptInput, ReminderInput
from ...protocol.jobs import CHAT_WORKFLOW, WRAPPER_WORKFLOW, Delegation, JobReport, WorkflowJob
from ...protocol.wire import Json
from ...protocol.work import Stop
from . import jobs, questions
from .chat import ChatState
from .parts.turn import OpenCall


def set_alarm(chat: ChatState, spec: SetAlarm, now: datetime) -> datetime:
    alarm = chat.alarms.set(spec, now, chat.turns + 1, chat.rules)
    chat.outbox.emit(AlarmChanged(type="alarm_set", alarm=alarm.shown()))
    return alarm.due


def cancel_alarm(chat: ChatState, id: str, reason: str | None = None) -> None:
    if (alarm := chat.alarms.cancel(id)) is None:
        raise ValueError(f'no alarm "{id}" is set; it may have fired already')
    chat.outbox.emit(AlarmChanged(type="alarm_cancelled", alarm=alarm.shown(), reason=reason))


def remind(chat: ChatState, reminder: ReminderInput) -> None:
    reminders = chat.inbox.reminders
    if reminder.key not in reminders and len(reminders) >= limits.REMINDERS:
        raise ValueError(f"a chat holds at most {limits.REMINDERS} reminders; reuse a key")
    reminders[reminder.key] = reminder
    chat.outbox.emit(Controlled(signal="remind", detail=reminder.key))


def configure(chat: ChatState, change: Stored | Json) -> None:
    chat.store_queue.changes.append(change)
    detail = None if isinstance(change, Stored) else ", ".join(change)
    chat.outbox.emit(Controlled(signal="configure", detail=detail))


def hand_off(chat: ChatState, agent: str) -> None:
    """Only a worker knows its agents, so the store operation takes or refuses it."""
    chat.store_queue.changes.append({"agent": agent})


def apply(chat: ChatState, effects: list[Effect], now: datetime, call: OpenCall | None = None) -> None:
    """A refusal goes to the model through the call that asked, or else to subscribers as a warning."""
    if chat.closing:
        return
    for effect in effects:
        try:
            _apply(chat, effect, now, call)
        except ValueError as refusal:
            if call is None:
                chat.outbox.emit(Warned(message=f"{effect.do} was refused: {refusal}"))
            else:
                call.report.refusals.append(f"{effect.do} was refused: {refusal}")
    if call is not None:
        started = {
            effect.job.id for effect in effects if isinstance(effect, AskPerson | Delegate | StartWorkflow)
        }
        call.owns += [id for id in call.awaits if id in started]
        call.report.unknown = [id for id in call.report.unknown if id not in started]


def take_report(chat: ChatState, report: JobReport, now: datetime) -> None:
    """A job has ended. The first report wins, and one for an unknown job is ignored."""
    if report.id not in chat.jobs.running:
        return
    taker = jobs.end(chat, report)
    chat.count(report.usage, report.chat_usage)
    in_place = taker is not None and taker.call.job == report.id
    apply(chat, report.effects, now, taker if in_place else None)


def _apply(chat: ChatState, effect: Effect, now: datetime, call: OpenCall | None) -> None:
    match effect.do:
        case "set_alarm":
            set_alarm(chat, effect.alarm, now)
        case "cancel_alarm":
            cancel_alarm(chat, effect.id)
        case "delegate":
            _delegate(chat, effect)
        case "start_workflow":
            jobs.add(chat, effect.job, effect.preview)
            input = WorkflowJob(chat=chat.ref(now), start=effect).wire()
            jobs.launch(chat, effect.job, WRAPPER_WORKFLOW, input)
        case "ask_person":
            questions.ask(chat, effect, now)
        case "cancel_job":
            jobs.cancel(chat, effect.id, "The agent cancelled it.")
        case "enqueue":
            _enqueue(chat, effect)
        case "remind":
            remind(chat, ReminderInput(key=effect.key, body=effect.prompt))
        case "configure":
            configure(chat, effect.change)
        case "hand_off":
            hand_off(chat, effect.agent)
        case "wait" | "end_turn":
            _apply_to_turn(chat, effect, now, call)


def _enqueue(chat: ChatState, effect: Enqueue) -> None:
    if not chat.is_pending(effect.id):
        chat.inbox.add(PromptInput(id=effect.id, cause="hook", body=effect.prompt), join=False)
        chat.outbox.emit(PromptQueued(prompt_id=effect.id, cause="hook", preview=effect.preview))


def _apply_to_turn(chat: ChatState, effect: Wait | EndTurn, now: datetime, call: OpenCall | None) -> None:
    if call is None or chat.turn is None:
        raise ValueError("it was not asked for by a call of the running turn")
    if effect.do == "wait":
        jobs.wait(chat, call, effect, now)
    else:
        chat.turn.stop = chat.turn.stop or Stop(outcome="completed", text=effect.text)


def _delegate(chat: ChatState, effect: Delegate) -> None:
    if sum(job.job.kind == "delegation" for job in chat.jobs.running.values()) >= effect.max_fan_out:
        raise ValueError(
            f"the fan-out limit of {effect.max_fan_out} delegations at once is reached; "
            "wait for one to end, or do the work yourself"
        )
    jobs.add(chat, effect.job, effect.preview)
    delegation = Delegation(parent=chat.id, store=chat.store, start=effect.start)
    jobs.launch(chat, effect.job, CHAT_WORKFLOW, {"delegation": delegation.wire()})
