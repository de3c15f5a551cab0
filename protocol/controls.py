"""The arguments of the signals that control a chat."""

import json
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from . import limits
from .content import Content, text_block
from .prompts import Prompt, Sender
from .start import Count
from .status import Attention
from .wire import Json, Name, ShortText, Typed, json_size


class ById(Typed):
    """`{"id": ...}`, or the id alone."""

    id: Name

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str | int) else value


class ByIds(Typed):
    ids: list[Name] = Field(min_length=1, max_length=limits.JOINING)


class HandOff(Typed):
    agent: Name

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"agent": value} if isinstance(value, str) else value


class Remind(Typed):
    key: Name
    content: Content


class Abort(Typed):
    prompt_id: Name | None = None
    reason: ShortText | None = None
    force: bool = False
    jobs: bool = False
    """Also cancel the jobs that the turn began and does not wait for."""


class Decision(Typed):
    """The answer to an approval. `arguments` replaces the call's own."""

    call_id: Name
    approve: StrictBool
    reason: ShortText | None = None
    arguments: Json | None = None
    by: Name | None = None
    by_name: Name | None = None
    approver: StrictBool | None = None
    """The sender's word that `by` is an approver."""

    def check_size(self) -> None:
        if json_size(self.arguments) > limits.SIGNAL_BYTES:
            raise ValueError(f"arguments are over {limits.SIGNAL_BYTES} bytes; deny the call with a reason")

    @property
    def digest(self) -> str:
        return _digest(self.approve, self.reason, self.arguments, self.by)


def _answer_text(value: Any) -> Any:
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, str) and not value.strip():
        raise ValueError("must not be blank")
    if isinstance(value, str) and json_size(value) > limits.SIGNAL_BYTES:
        raise ValueError(f"is over {limits.SIGNAL_BYTES} bytes; send the rest as a prompt")
    return value


AnswerText = Annotated[str, BeforeValidator(_answer_text)]


class Answer(Typed):
    """A person's answer to a question. It need not be one of the options."""

    id: Name
    content: AnswerText
    by: Name | None = None
    by_name: Name | None = None

    @property
    def digest(self) -> str:
        return _digest(self.id, self.content, self.by)

    def as_prompt(self) -> Prompt:
        sender = Sender(name=self.by) if self.by else None
        return Prompt(content=[text_block(self.content)], sender=sender, properties={"question_id": self.id})


def _digest(*values: Any) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class Dismiss(Typed):
    """Which attention to clear. An approval or a question ends only by its decision or its answer."""

    kind: Literal["failed", "budget", "delivery", "stuck"] | None = None
    id: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    def covers(self, item: Attention) -> bool:
        return self.kind in (None, item.kind) and self.id in (None, item.id)


class Rewind(Typed):
    turn: Count
    state: StrictBool | None = None
    """Also put the chat's own skill state, and so its memory, back as that turn left it."""
    then: Prompt | None = None
    """Queued with the rewind. While the chat still knows its id, a repeat of the two changes nothing."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"turn": value} if isinstance(value, int) else value
