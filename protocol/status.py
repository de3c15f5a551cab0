"""What the `status` query returns."""

from datetime import datetime
from typing import Literal, Protocol, cast

from pydantic import Field, JsonValue

from .prompts import Reply, Usage
from .wire import Json, Wire

State = Literal["idle", "running", "waiting", "sleeping", "paused", "closed"]
JobKind = Literal["tool", "delegation", "workflow", "question"]
JobOutcome = Literal["completed", "failed", "cancelled"]
AttentionKind = Literal["failed", "approval", "question", "budget", "delivery", "stuck"]

SETTLED_BY_A_PERSON: tuple[AttentionKind, ...] = ("approval", "question")
"""These show on a delegation's parent too, and are settled there."""
NEWER_INPUT = " Newer input waits, which the model has not seen."
"""Ends the message of an approval's attention, while that is so."""


class Alarm(Wire):
    id: str
    at: datetime
    message: str | None = None
    every: float | None = None
    cron: str | None = None
    tz: str | None = None
    until: datetime | None = None


class Job(Wire):
    """Work that outlives its step. The id of a delegation is also the id of its chat."""

    id: str
    kind: JobKind
    name: str


class Approval(Wire):
    """A call that waits for a decision. If it is `truncated`, the transcript has its whole arguments."""

    call_id: str
    tool: str
    arguments: Json
    truncated: bool = False
    chat_id: str | None = None
    """The chat that made the call. An event has it only if that is a delegation."""
    deadline: datetime | None = None
    newer_inputs: int = 0
    """How many inputs wait that the model has not seen, and so did not know of when it made the call."""
    needs_approver: bool = False
    """Only an approver can approve it, and never `caller_id`. Whoever may decide can deny it."""
    caller_id: str | None = None
    """The chat's own caller, if `needs_approver`."""
    types: dict[str, list[str]] | None = None
    """The JSON types that the arguments take, where the tool's schema says, for a form to check an edit."""

    def refusal(self, by: str | None, is_approver: bool | None) -> str | None:
        """Why that person may not approve it."""
        if not self.needs_approver or (is_approver and (by is None or by != self.caller_id)):
            return None
        return f'only an approver who is not the chat\'s own caller may approve "{self.tool}"'


class Question(Wire):
    """What an agent has asked a person. It is a job, with the same id, until it is answered."""

    id: str
    question: str
    options: list[str] = Field(default_factory=list[str])
    chat_id: str | None = None
    """The delegation that asked, if this chat did not."""
    deadline: datetime | None = None
    asked_by: str | None = None
    """The running call or job that gets the answer, if the model does not."""
    quiet: bool | None = None
    """It raises no attention, since a program is to answer it."""


class _OfCall(Protocol):
    call_id: str


class _OfQuestion(Protocol):
    id: str


def id_of(message: _OfCall | _OfQuestion) -> str:
    """The id of the approval or the question that a message is about."""
    return cast(_OfCall, message).call_id if hasattr(message, "call_id") else cast(_OfQuestion, message).id


class Attention(Wire):
    """A reason why a chat needs a person."""

    kind: AttentionKind
    since: datetime
    message: str
    id: str
    """What it is about, among those of its kind: an approval's call, a question, or which budget."""


class Rejected(Wire):
    """An input that changed nothing, and why."""

    signal: str
    reason: str
    at: datetime


class Status(Wire):
    state: State
    agent: str | None = None
    turns: int
    queued: int
    queue: list[str]
    steering: list[str]
    """Prompts that will join the next step."""
    reminders: list[str]
    alarms: list[Alarm]
    jobs: list[Job]
    approvals: list[Approval]
    questions: list[Question] = Field(default_factory=list[Question])
    attention: list[Attention] = Field(default_factory=list[Attention])
    retry_at: datetime | None = None
    """When the chat next tries the work of a turn that failed, or that a budget holds up."""
    can_resume: bool = False
    """Whether `resume` would carry on a turn that failed or was aborted."""
    self_wakes: int
    max_self_wakes: int | None = None
    usage: Usage
    last_reply: Reply | None = None
    rejected: list[Rejected]


class ChatInfo(Wire):
    """A chat in a listing."""

    id: str
    agent: str | None = None
    caller: JsonValue = None
    """What identifies its caller: a string, or an object's `id`."""
    caller_name: str | None = None
    parent: str | None = None
    state: State
    turns: int
    usage: Usage
    created_at: datetime
    updated_at: datetime
    attention: list[Attention] = Field(default_factory=list[Attention])


class JobResult(Wire):
    """How a job ended, as a hook is told of it."""

    job: Job
    outcome: JobOutcome
    text: str
