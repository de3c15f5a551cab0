"""What a tool or hook asks its chat to do. An effect is saved with the result, and applied once."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .alarms import SetAlarm
from .limits import HORIZON, QUESTION_BYTES, QUESTION_OPTIONS
from .status import Job
from .wire import Wire, json_size


class Stored(Wire):
    """JSON that is in the store under this chat, in place of the value itself."""

    ref: str


class SetAlarmEffect(Wire):
    do: Literal["set_alarm"] = "set_alarm"
    alarm: SetAlarm


class CancelAlarm(Wire):
    do: Literal["cancel_alarm"] = "cancel_alarm"
    id: str


class Delegate(Wire):
    """Start a child chat. `start` is its start input, stored under the child's id."""

    do: Literal["delegate"] = "delegate"
    job: Job
    start: Stored
    preview: str
    max_fan_out: int


class StartWorkflow(Wire):
    """Run a user's own workflow or activity as a job. `args` is the list of its arguments."""

    do: Literal["start_workflow"] = "start_workflow"
    job: Job
    target: Literal["workflow", "activity"]
    args: Stored
    task_queue: str | None = None
    timeout: float | None = None
    idempotent: bool = False
    preview: str


class AskPerson(Wire):
    do: Literal["ask_person"] = "ask_person"
    job: Job
    question: str
    options: list[str] = Field(default_factory=list[str], max_length=QUESTION_OPTIONS)
    timeout: float | None = Field(default=None, gt=0, le=HORIZON.total_seconds())
    quiet: bool | None = None

    @model_validator(mode="after")
    def _can_be_shown(self) -> Self:
        if not all(text.strip() for text in (self.question, *self.options)):
            raise ValueError("neither it nor an option may be blank")
        if json_size([self.question, *self.options]) > QUESTION_BYTES:
            raise ValueError(f"with its options it is over {QUESTION_BYTES} bytes; shorten it")
        return self


class CancelJob(Wire):
    do: Literal["cancel_job"] = "cancel_job"
    id: str


class Wait(Wire):
    """Hold a call's result until jobs end (all of the chat's, without `ids`), and add theirs to it."""

    do: Literal["wait"] = "wait"
    ids: list[str] | None = None
    timeout: float | None = Field(default=None, ge=0, le=HORIZON.total_seconds())


class Enqueue(Wire):
    do: Literal["enqueue"] = "enqueue"
    id: str
    prompt: Stored
    preview: str


class RemindEffect(Wire):
    do: Literal["remind"] = "remind"
    key: str
    prompt: Stored


class ConfigureEffect(Wire):
    do: Literal["configure"] = "configure"
    change: Stored


class HandOffEffect(Wire):
    do: Literal["hand_off"] = "hand_off"
    agent: str


class EndTurn(Wire):
    do: Literal["end_turn"] = "end_turn"
    text: Stored | None = None


Effect = Annotated[
    SetAlarmEffect
    | CancelAlarm
    | Delegate
    | StartWorkflow
    | AskPerson
    | CancelJob
    | Wait
    | Enqueue
    | RemindEffect
    | ConfigureEffect
    | HandOffEffect
    | EndTurn,
    Field(discriminator="do"),
]
