"""What the `status` query returns."""

from datetime import datetime
from typing import Literal

from .prompts import Reply, Usage
from .wire import Json, Wire

State = Literal["idle", "running", "waiting", "sleeping", "paused", "closed"]
JobKind = Literal["tool", "delegation", "workflow"]
JobOutcome = Literal["completed", "failed", "cancelled"]


class Alarm(Wire):
    id: str
    at: datetime
    message: str | None = None
    every: float | None = None
    cron: str | None = None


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
    """The delegation that made the call, if this chat did not."""
    deadline: datetime | None = None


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
    self_wakes: int
    max_self_wakes: int | None = None
    usage: Usage
    last_reply: Reply | None = None
    rejected: list[Rejected]


class ChatInfo(Wire):
    """A chat in a listing."""

    id: str
    agent: str | None = None
    parent: str | None = None
    state: State
    turns: int
    usage: Usage
    created_at: datetime
    updated_at: datetime


class JobResult(Wire):
    """How a job ended, as a hook is told of it."""

    job: Job
    outcome: JobOutcome
    text: str
