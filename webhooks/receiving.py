"""An inbound webhook, as it is declared beside an agent. The gateway serves it."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any
from uuid import UUID

from pydantic import JsonValue

from .signatures import Verify

Id = str | int | UUID


def as_id(value: object) -> object:
    """An application's ids are often numbers or UUIDs. Each counts as its text."""
    return str(value) if type(value) is int or isinstance(value, UUID) else value


@dataclass(frozen=True)
class ToChat:
    """Where a delivery goes, and what the model gets of it."""

    chat: Id
    """The chat's id. With `caller`, it is the id by which that caller knows the chat."""
    data: JsonValue
    """What the model gets, as text or JSON. It is told that this is data from outside."""
    _: KW_ONLY
    caller: Id | None = None
    """The id of the caller whom the chat belongs to, if it has one."""
    agent: str | None = None
    """The agent's name, if this delivery starts the chat."""

    def __post_init__(self) -> None:
        if not all(
            isinstance(as_id(each), str) for each in (self.chat, "" if self.caller is None else self.caller)
        ):
            raise TypeError("The chat and the caller of a ToChat are text, whole numbers or UUIDs.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Inbound:
    """An inbound webhook, for the gateway to serve. Make one with `@inbound`, which describes its fields."""

    name: str
    verify: Verify
    route: Callable[..., Any]
    """The decorated function, which says where each delivery goes."""
    instructions: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII):
            raise ValueError(f"{self.name!r} cannot name a webhook. Use 1 to 64 letters, digits or hyphens.")
        if not callable(self.verify):
            raise TypeError(
                f'verify of webhook "{self.name}" must be a function, as standard_signature() gives.'
            )


def inbound(
    *, verify: Verify, name: str | None = None, instructions: str = ""
) -> Callable[[Callable[..., Any]], Inbound]:
    """Make a webhook of a sync or async function, which returns a `ToChat`, or None to ignore a delivery.

    The function takes the parsed body and, if it has a second parameter, the headers.

    Args:
        verify: `standard_signature(...)`, `hmac_signature(...)`, or a function of the headers and the raw
            body that returns the delivery's id, or None to refuse it.
        name: The name under which it is served, at `POST /v1/hooks/NAME`. By default it is the function's.
        instructions: Your own words, which the model gets before each delivery's data.
    """
    return lambda route: Inbound(
        name=name or route.__name__, verify=verify, route=route, instructions=instructions
    )
