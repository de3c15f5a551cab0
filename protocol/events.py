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
    """The event's place in the chat's events. Pass it as `after` to go on from here."""
    at: datetime | None = None


class _InStep(_Event):
    turn: int
    step: int


class PromptQueued(_Event):
    """A prompt has arrived."""

    type: Literal["prompt_queued"] = "prompt_queued"
    prompt_id: str
    cause: Cause
    preview: str
    """The start of its text. It is empty if the agent has a gate."""


class PromptDropped(_Event):
    """A prompt got its outcome without a turn: it was withdrawn or blocked, or its gate failed."""

    type: Literal["prompt_dropped"] = "prompt_dropped"
    reply: Reply


class TurnStarted(_Event):
    """A turn has begun."""

    type: Literal["turn_started"] = "turn_started"
    turn: int
    cause: Cause
    prompt_ids: list[str]
    job_ids: list[str] | None = None
    """The jobs whose results the turn begins with."""
    branch: int | None = None
    """The number of the branch that the turn is on."""


class TurnEnded(_Event):
    """A turn has ended. `prompt_ids` includes the prompts that joined it."""

    type: Literal["turn_ended"] = "turn_ended"
    turn: int
    cause: Cause
    prompt_ids: list[str]
    reply: Reply
    branch: int | None = None


class StepStarted(_InStep):
    """A step has begun."""

    type: Literal["step_started"] = "step_started"
    prompt_ids: list[str]
    """The prompts that joined the turn at this step."""
    job_ids: list[str] | None = None
    """The jobs whose results the model gets at this step."""


class StepEnded(_InStep):
    """A step has ended."""

    type: Literal["step_ended"] = "step_ended"
    outcome: Literal["completed", "failed", "aborted"]
    stop_reason: str | None = None
    usage: Usage = Field(default_factory=Usage)


class TextDelta(_InStep):
    """The model has streamed a piece of its answer."""

    type: Literal["text_delta"] = "text_delta"
    text: str


class ThinkingDelta(_InStep):
    """The model has streamed a piece of its reasoning."""

    type: Literal["thinking_delta"] = "thinking_delta"
    text: str


class Reset(_InStep):
    """A step has started again. Discard its deltas so far."""

    type: Literal["reset"] = "reset"


class ModelRetry(_InStep):
    """A request failed and will be made again, or waits for a rate limit."""

    type: Literal["model_retry"] = "model_retry"
    attempt: int
    delay: float
    """The seconds until the next attempt."""
    error: Failure


class ModelFallback(_InStep):
    """The fallback model has taken over."""

    type: Literal["model_fallback"] = "model_fallback"
    model: str


class Compacted(_InStep):
    """A summary has displaced older entries."""

    type: Literal["compacted"] = "compacted"
    entries: int
    """How many entries it displaced."""


class StateChanged(_Event):
    """The chat's state has changed."""

    type: Literal["state_changed"] = "state_changed"
    state: State


class ToolStarted(_Event):
    """A call has begun."""

    type: Literal["tool_started"] = "tool_started"
    call_id: str
    tool: str
    arguments: Json
    """The call's arguments, with long values cut. The transcript has them whole."""


class ToolProgress(_Event):
    """A tool has called `ctx.progress`."""

    type: Literal["tool_progress"] = "tool_progress"
    call_id: str
    tool: str
    message: str


class ToolEnded(_Event):
    """A call has its result, even if it never started."""

    type: Literal["tool_ended"] = "tool_ended"
    call_id: str
    tool: str
    is_error: bool
    preview: str
    """The start of the result's text."""


class AlarmChanged(_Event):
    """An alarm was set, fired, cancelled or dropped."""

    type: Literal["alarm_set", "alarm_fired", "alarm_cancelled", "alarm_dropped"]
    alarm: Alarm
    reason: str | None = None


class JobStarted(_Event):
    """A job has begun."""

    type: Literal["job_started"] = "job_started"
    job: Job
    preview: str


class JobEnded(_Event):
    """A job has ended."""

    type: Literal["job_ended"] = "job_ended"
    job: Job
    outcome: JobOutcome
    preview: str


class ApprovalRequested(_Event):
    """A call has begun to wait for approval, in this chat or in a delegation below it."""

    type: Literal["approval_requested"] = "approval_requested"
    approval: Approval


class ApprovalDecided(_Event):
    """A call was approved or denied."""

    type: Literal["approval_decided"] = "approval_decided"
    call_id: str
    tool: str
    approve: bool
    edited: bool = False
    """Whether the decision replaced the call's arguments."""
    reason: str | None = None
    by: str | None = None
    by_name: str | None = None
    digest: str | None = None
    """A hash of the whole decision, by which a client knows its own."""


class QuestionAsked(_Event):
    """A person was asked a question, by this chat or by a delegation below it."""

    type: Literal["question_asked"] = "question_asked"
    question: Question


class QuestionEnded(_Event):
    """A question was answered, expired or was cancelled."""

    type: Literal["question_ended"] = "question_ended"
    id: str
    outcome: Literal["answered", "expired", "cancelled"]
    answer: str | None = None
    """The answer's first 200 characters, or None if the agent has a gate."""
    by: str | None = None
    by_name: str | None = None
    digest: str | None = None
    """A hash of the whole answer, by which a client knows its own."""


Settlement = ApprovalDecided | QuestionEnded


class AttentionChanged(_Event):
    """A reason why the chat needs a person has begun or ended."""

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
    """The id of the prompt, if the act was to send one."""


class InputRejected(_Event):
    """An input was malformed or could not apply, and changed nothing."""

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
"""Something that happened in a chat, as `Chat.events` yields it. Its `type` says which fields it has.

Each has a `cursor` and the time `at` which it was written. Later releases may add types and fields.
"""

EVENT: TypeAdapter[Event] = TypeAdapter(Event)
