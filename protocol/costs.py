"""What a model's tokens cost, and the totals that the ledger gives."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from .prompts import Usage
from .wire import Typed, Wire

Purpose = Literal["step", "trial", "summary", "tool", "hook", "delivery"]
"""Why a request was made. The last three are `ctx.model`, by where it was called."""

CostsBy = Literal["chat", "root", "agent", "caller", "model", "purpose", "day"]

_Rate = Annotated[float, Field(ge=0, le=1_000_000, strict=True)]


class Price(Typed):
    """A model's rates, in dollars for a million tokens.

    Cached tokens cost what `input` does, unless they have a rate of their own.
    """

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None


class Cost(Wire):
    """The total of the model requests that share a `key`, as `Wakeful.costs` returns it."""

    key: JsonValue = None
    """The chat, agent, caller, model, purpose or day.

    It is None for deleted chats, and for chats with no caller.
    """
    requests: int
    """How many requests were made."""
    usage: Usage
    """The tokens of all the requests. Its `cost` is None if any of them had no price."""
    unpriced: int
    """How many requests had no price."""
    known_cost: float
    """The cost in dollars of the requests that had a price."""


def nanodollars(dollars: float) -> int:
    """The ledger counts in these, so that its sums are exact."""
    return round(dollars * 1e9)
