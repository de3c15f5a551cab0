"""Who did what to a chat."""

from datetime import datetime
from typing import Any

from pydantic import model_validator

from .wire import Name, Typed, Wire


class Actor(Typed):
    """Whoever did something to a chat. A bare string is read as its `id`."""

    id: Name
    name: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str | int) else value


class Signature(Typed):
    """A signal's second argument, which has it recorded as an act."""

    by: Actor


class Act(Wire):
    """A control, decision or answer that a chat took from somebody who was named."""

    cursor: int
    """The act's place in the chat's acts. Pass it as `before` to read the earlier ones."""
    at: datetime
    act: str
    """What was done: the signal's name, or else `approve` or `deny`."""
    by: Actor
    detail: str | None = None
