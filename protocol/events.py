"""The events of a chat, as subscribers get them. docs/events.md says when each is written."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from .acts import Actor
from .prompts import Cause, Failure, Reply, Usage
from .status import Alarm, Approval, Attention, Job, JobOutcome, Question, State
from .wire import Json, Wire


class _Event(Wire):
    cursor: int = 0
    """Pass it as `after` to go on from this event."""
    at: datetime | None = None


class _InStep(_Event):
    turn: int
    step: int


class PromptQueued(_Event):
    type: Literal["prompt_queued"] = "prompt_queued"
    prompt_id: str
    cause: Cause
    preview: str


class PromptDropped(_Event):
    """A prompt got its outcome without a turn: it was withdrawn or blocked, or its gate failed."""

    type: Literal["prompt_dropped"] = "prompt_dropped"
    reply: Reply


class TurnStarted(_Event):
    type: Literal["turn_started"] = "turn_started"
    turn: int
    cause: Cause
    prompt_ids: list[str]
    job_ids: list[str] | None = None
    """The jobs whose results the turn begins with."""
    branch: int | None = None


class TurnEnded(_Event):
    type: Literal["turn_ended"] = "turn_ended"
    turn: int
    cause: Cause
    prompt_ids: list[str]
    reply: Reply
    branch: int | None = None


class StepStarted(_InStep):
    type: Literal["step_started"] = "step_started"
    prompt_ids: list[str]
    """The prompts that joined the turn at this step."""
    job_ids: list[str] | None = None
    """The jobs whose results the model gets at this step."""


class StepEnded(_InStep):
    type: Literal["step_ended"] = "step_ended"
    outcome: Literal["completed", "failed", "aborted"]
    stop_reason: str | None = None
    usage: Usage = Field(default_factory=Usage)


class TextDelta(_InStep):
    type: Literal["text_delta"] = "text_delta"
    text: str


class ThinkingDelta(_InStep):
    type: Literal["thinking_delta"] = "thinking_delta"
    text: str


class Reset(_InStep):
    """Discard this step's deltas so far."""

    type: Literal["reset"] = "reset"


class ModelRetry(_InStep):
    type: Literal["model_retry"] = "model_retry"
    attempt: int
    delay: float
    error: Failure


class ModelFallback(_InStep):
    type: Literal["model_fallback"] = "model_fallback"
    model: str


class Compacted(_InStep):
    type: Literal["compacted"] = "compacted"
    entries: int


class StateChanged(_Event):
    type: Literal["state_changed"] = "state_changed"
    state: State


class ToolStarted(_Event):
    type: Literal["tool_started"] = "tool_started"
    call_id: str
    tool: str
    arguments: Json
    """With long values cut. The transcript has them whole."""


class ToolProgress(_Event):
    type: Literal["tool_progress"] = "tool_progress"
    call_id: str
    tool: str
    message: str


class ToolEnded(_Event):
    type: Literal["tool_ended"] = "tool_ended"
    call_id: str
    tool: str
    is_error: bool
    preview: str


class AlarmChanged(_Event):
    type: Literal["alarm_set", "alarm_fired", "alarm_cancelled", "alarm_dropped"]
    alarm: Alarm
    reason: str | None = None


class JobStarted(_Event):
    type: Literal["job_started"] = "job_started"
    job: Job
    preview: str


class JobEnded(_Event):
    type: Literal["job_ended"] = "job_ended"
    job: Job
    outcome: JobOutcome
    preview: str


class ApprovalRequested(_Event):
    type: Literal["approval_requested"] = "approval_requested"
    approval: Approval


class ApprovalDecided(_Event):
    type: Literal["approval_decided"] = "approval_decided"
    call_id: str
    tool: str
    approve: bool
    edited: bool = False
    reason: str | None = None
    by: str | None = None
    by_name: str | None = None
    digest: str | None = None
    """Of the whole decision, by which a client knows its own."""


class QuestionAsked(_Event):
    type: Literal["question_asked"] = "question_asked"
    question: Question


class QuestionEnded(_Event):
    type: Literal["question_ended"] = "question_ended"
    id: str
    outcome: Literal["answered", "expired", "cancelled"]
    answer: str | None = None
    """Its first 200 characters, unless the agent has a gate."""
    by: str | None = None
    by_name: str | None = None
    digest: str | None = None
    """Of the whole answer, by which a client knows its own."""


Settlement = ApprovalDecided | QuestionEnded


class AttentionChanged(_Event):
    type: Literal["attention_raised", "attention_cleared"]
    attention: Attention


class Controlled(_Event):
    """A control signal took effect."""

    type: Literal["controlled"] = "controlled"
    signal: Literal[
        "steer",
        "remind",
        "abort",
        "pause",
        "resume",
        "rewind",
        "configure",
        "close",
        "retry",
        "dismiss",
        "hand_off",
    ]
    detail: str | None = None


class Acted(_Event):
    """The chat took a signal that says who sent it. A decision or an answer says so in its own event."""

    type: Literal["acted"] = "acted"
    act: str
    by: Actor
    detail: str | None = None
    prompt_id: str | None = None
    """The prompt that was sent, if the act is one."""


class InputRejected(_Event):
    type: Literal["input_rejected"] = "input_rejected"
    signal: str
    reason: str


class Warned(_Event):
    """Something failed, such as a hook or an MCP server, and the chat went on without it."""

    type: Literal["warning"] = "warning"
    message: str


Event = Annotated[
    PromptQueued
    | PromptDropped
    | TurnStarted
    | TurnEnded
    | StepStarted
    | StepEnded
    | TextDelta
    | ThinkingDelta
    | Reset
    | ModelRetry
    | ModelFallback
    | Compacted
    | StateChanged
    | ToolStarted
    | ToolProgress
    | ToolEnded
    | AlarmChanged
    | JobStarted
    | JobEnded
    | ApprovalRequested
    | ApprovalDecided
    | QuestionAsked
    | QuestionEnded
    | AttentionChanged
    | Controlled
    | Acted
    | InputRejected
    | Warned,
    Field(discriminator="type"),
]

EVENT: TypeAdapter[Event] = TypeAdapter(Event)
