"""Events, replies and what a chat has pending, each in a line for a person."""

import shlex

from ..protocol import Alarm, Approval, Attention, Event, File, Job, Question, Reply, Usage
from ..protocol import events as e
from .output import compact, local_time, one_line

EXIT_CODES = {"completed": 0, "failed": 3, "aborted": 4, "blocked": 5, "withdrawn": 6, "refused": 7}


def exit_code(reply: Reply) -> int:
    return EXIT_CODES.get(reply.outcome, 1)


def outcome_line(reply: Reply) -> str:
    return _detailed(reply.outcome.capitalize(), reply.error and reply.error.message)


def alarm_line(alarm: Alarm) -> str:
    repeats = f", every {alarm.every:g} s" if alarm.every else f', cron "{alarm.cron}"' if alarm.cron else ""
    return _detailed(f"{alarm.id} at {local_time(alarm.at)}{repeats}", alarm.message)


def job_line(job: Job) -> str:
    return f"{job.kind} {job.name} ({job.id})"


def approval_line(approval: Approval, chat_id: str | None = None) -> str:
    """It names the chat that made the call, unless that is `chat_id`."""
    if approval.chat_id == chat_id:
        approval = approval.model_copy(update={"chat_id": None})
    cut = " (cut short; `wakeful export` has it whole)" if approval.truncated else ""
    newer = f" ({approval.newer_inputs} newer input(s) wait, unseen by the model)" * (
        approval.newer_inputs > 0
    )
    who = " (needs an approver)" * approval.needs_approver
    return f"{approval.tool} {compact(approval.arguments)}{cut}{_origin_and_deadline(approval)}{newer}{who}"


def question_line(question: Question) -> str:
    options = f" {compact(question.options)}" if question.options else ""
    return f"{one_line(question.question)}{options}{_origin_and_deadline(question)}"


def _origin_and_deadline(waiting: Approval | Question) -> str:
    origin = f", from {waiting.chat_id}" if waiting.chat_id else ""
    return origin + (f", until {local_time(waiting.deadline)}" if waiting.deadline else "")


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}"


def attention_line(item: Attention) -> str:
    return _detailed(f"{item.kind} ({item.id}) since {local_time(item.since)}", item.message)


def usage_line(usage: Usage) -> str:
    taken = usage.total_tokens - usage.output_tokens
    return f"{taken:,} in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"


def event_line(event: Event) -> str:  # noqa: C901 - one flat case for each event
    match event:
        case e.PromptQueued():
            return _detailed(f"{event.cause} {event.prompt_id} queued", event.preview)
        case e.PromptDropped():
            return f"prompt {event.reply.prompt_id}: {outcome_line(event.reply)}"
        case e.TurnStarted():
            return f"turn {event.turn} started by: {event.cause}"
        case e.TurnEnded():
            return f"turn {event.turn} ended. {outcome_line(event.reply)}"
        case e.ToolStarted():
            return f"→ {event.tool} {compact(event.arguments)}"
        case e.ToolProgress():
            return _detailed(f"… {event.tool}", event.message)
        case e.ToolEnded():
            return _detailed(f"← {event.tool}{' failed' if event.is_error else ''}", event.preview)
        case e.ModelRetry():
            return _detailed(f"trying the model again in {event.delay:.0f} s", event.error.message)
        case e.ModelFallback():
            return f"falling back to {event.model}"
        case e.Compacted():
            return f"{event.entries} entries were summarised"
        case e.StateChanged():
            return f"now {event.state}"
        case e.AlarmChanged():
            reason = f" ({event.reason})" if event.reason else ""
            return f"{event.type.replace('_', ' ')}{reason}: {alarm_line(event.alarm)}"
        case e.JobStarted():
            return _detailed(f"{job_line(event.job)} started", event.preview)
        case e.JobEnded():
            return _detailed(f"{job_line(event.job)} {event.outcome}", event.preview)
        case e.ApprovalRequested():
            return f"call {event.approval.call_id} needs approval: {approval_line(event.approval)}"
        case e.ApprovalDecided():
            by = f" by {event.by}" if event.by else ""
            return _detailed(f"{event.tool} {'approved' if event.approve else 'denied'}{by}", event.reason)
        case e.QuestionAsked():
            return f"{event.question.id} needs an answer: {question_line(event.question)}"
        case e.QuestionEnded():
            return _detailed(
                f"{event.id} {event.outcome}{f' by {event.by}' if event.by else ''}", event.answer
            )
        case e.AttentionChanged(type="attention_raised"):
            return _detailed(f"needs attention, {event.attention.kind}", event.attention.message)
        case e.AttentionChanged():
            return f"attention cleared: {event.attention.kind} ({event.attention.id})"
        case e.Controlled():
            return _detailed(event.signal, event.detail)
        case e.Acted():
            return _detailed(f"{event.act} by {event.by.name or event.by.id}", event.detail)
        case e.InputRejected():
            return _detailed(f"{event.signal} was rejected", event.reason)
        case e.Warned():
            return _detailed("warning", event.message)
        case _:
            fields = event.wire()
            rest = {name: value for name, value in fields.items() if name not in ("type", "cursor", "at")}
            return f"{event.type.replace('_', ' ')} {compact(rest)}"


def _detailed(what: str, detail: str | None) -> str:
    return f"{what}: {one_line(detail)}" if detail else what


def file_line(file: File, chat_id: str) -> str:
    command = f"wakeful download {shlex.quote(chat_id)} {shlex.quote(file.name)}"
    return f"Shared {file.name} ({file.size:,} bytes). Save it with: {command}"
