"""The arguments of the signals that control a chat."""

from typing import Any

from pydantic import StrictBool, model_validator

from .content import Content
from .start import Count
from .wire import Json, Name, Note, Typed


class ById(Typed):
    """`{"id": ...}`, or the id alone."""

    id: Name

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str | int) else value


class Remind(Typed):
    key: Name
    content: Content


class Abort(Typed):
    prompt_id: Name | None = None
    reason: Note | None = None
    force: bool = False
    jobs: bool = False
    """Also cancel the jobs that the turn began and does not wait for."""


class Decision(Typed):
    """The answer to an approval. `arguments` replaces the call's own."""

    call_id: Name
    approve: StrictBool
    reason: Note | None = None
    arguments: Json | None = None
    by: Name | None = None


class Rewind(Typed):
    turn: Count

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"turn": value} if isinstance(value, int) else value
