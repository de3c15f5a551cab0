"""What the `status` query returns."""

from datetime import datetime
from typing import Literal, Protocol, cast

from pydantic import Field, JsonValue

from .prompts import Reply, Usage
from .wire import Json, Wire

State = Literal["idle", "running", "waiting", "sleeping", "paused", "closed"]
"""What a chat is doing.

It is `waiting` for an approval, a job or a cap on money, and `sleeping` until an alarm, a retry or the next
day's self-wakes. It is `idle` when nothing is pending.
"""
JobKind = Literal["tool", "delegation", "workflow", "question"]
JobOutcome = Literal["completed", "failed", "cancelled"]
AttentionKind = Literal["failed", "approval", "question", "budget", "delivery", "stuck"]

SETTLED_BY_A_PERSON: tuple[AttentionKind, ...] = ("approval", "question")
"""These show on a delegation's parent too, and are settled there."""
NEWER_INPUT = " Newer input waits, which the model has not seen."
"""Ends the message of an approval's attention, while that is so."""


class Alarm(Wire):
    """A time at which a chat will wake itself, once or repeatedly."""

    id: str
    at: datetime
    """When it next fires."""
    message: str | None = None
    """What the model is told when it fires."""
    every: float | None = None
    """The seconds between repeats."""
    cron: str | None = None
    """The five-field schedule on which it repeats."""
    tz: str | None = None
    """The IANA zone of `cron`."""
    until: datetime | None = None
    """The time after which it no longer repeats."""


class Job(Wire):
    """Work that outlives its step. The id of a delegation is also the id of its chat."""

    id: str
    kind: JobKind
    name: str
    """The name of the tool, the agent or the workflow, or the start of the question."""


class Approval(Wire):
    """A call that waits for a person to approve or deny it."""

    call_id: str
    tool: str
    arguments: Json
    truncated: bool = False
    """Whether `arguments` was cut for its size. The transcript has the whole."""
    chat_id: str | None = None
    """The id of the chat that made the call. In an event, it is set only if that is a delegation."""
    deadline: datetime | None = None
    """When the call is denied if nobody has decided."""
    newer_inputs: int = 0
    """How many inputs wait that the model has not seen, and so did not know of when it made the call."""
    needs_approver: bool = False
    """Whether only an approver can approve it, and never `caller_id`. Whoever may decide can deny it."""
    caller_id: str | None = None
    """The id of the chat's own caller, if `needs_approver` is true."""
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
    """Answers to offer. The person may give another."""
    chat_id: str | None = None
    """The id of the delegation that asked, if this chat did not."""
    deadline: datetime | None = None
    """When the question expires if nobody has answered."""
    asked_by: str | None = None
    """The id of the running call or job that gets the answer, if the model does not."""
    quiet: bool | None = None
    """True if it raises no attention, since a program is to answer it."""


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
    """When it was raised."""
    message: str
    """What is wrong or wanted, in words for a person."""
    id: str
    """Which of its kind it is: the id of an approval's call or a question, or a name such as `cost`."""


class Rejected(Wire):
    """An input that changed nothing, and why."""

    signal: str
    reason: str
    at: datetime


class Status(Wire):
    """What a chat is doing and what it waits for, as `Chat.status` returns it."""

    state: State
    agent: str | None = None
    turns: int
    """How many turns have ended, over the chat's life."""
    queued: int
    """How many prompts are in the queue."""
    queue: list[str]
    """The ids of the first 20 prompts in the queue."""
    steering: list[str]
    """The ids of the prompts that will join the next step."""
    reminders: list[str]
    """The keys of the reminders that will be sent with the next step."""
    alarms: list[Alarm]
    """The alarms that are set, soonest first."""
    jobs: list[Job]
    """The jobs that are running."""
    approvals: list[Approval]
    """The calls that wait for approval, here or in a delegation."""
    questions: list[Question] = Field(default_factory=list[Question])
    """The questions that wait for an answer, here or in a delegation."""
    attention: list[Attention] = Field(default_factory=list[Attention])
    """The reasons why the chat needs a person, oldest first."""
    retry_at: datetime | None = None
    """When the chat next tries the work of a turn that failed, or that a budget holds up."""
    can_resume: bool = False
    """Whether `resume` would carry on a turn that failed or was aborted."""
    self_wakes: int
    """How much of its budget of self-wakes the chat has used. For a daily budget, this is today's count."""
    max_self_wakes: int | None = None
    """The budget of self-wakes, or None if there is no limit."""
    usage: Usage
    """What the chat has spent, without its delegations."""
    last_reply: Reply | None = None
    rejected: list[Rejected]
    """The last 20 inputs that changed nothing, each with its `signal`, `reason` and time `at`."""


class ChatInfo(Wire):
    """A chat as `Wakeful.chats` lists it."""

    id: str
    agent: str | None = None
    caller: JsonValue = None
    """The id of the chat's caller: the caller itself if that is a string, or else its `id`."""
    caller_name: str | None = None
    parent: str | None = None
    """The id of the chat that delegated to it, if it is a delegation."""
    state: State
    turns: int
    """How many turns it has had."""
    usage: Usage
    created_at: datetime
    updated_at: datetime
    attention: list[Attention] = Field(default_factory=list[Attention])


class JobResult(Wire):
    """How a job ended, as a hook is told of it."""

    job: Job
    outcome: JobOutcome
    text: str
    """The job's result or, if it did not complete, the reason."""
