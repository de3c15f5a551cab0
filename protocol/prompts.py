"""A prompt, and the reply that it gets."""

from collections.abc import Generator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from . import limits
from .content import Content, text_of
from .files import File, Files
from .wire import Json, Name, Typed, Wire, fit, json_size

Outcome = Literal["completed", "failed", "aborted", "blocked", "withdrawn", "refused", "pending"]

Cause = Literal["prompt", "notify", "message", "task", "hook", "alarm", "job", "resume"]
"""What started a turn. Only `prompt` is a person; `message` is another agent, and `task` a parent."""


class Sender(Typed):
    """Who wrote a prompt. The roles `agent` and `system` make it synthetic; any other is a person's."""

    role: Name = "user"
    name: Name | None = None
    id: Name | None = None
    email: Name | None = None


class Prompt(Typed):
    """One input to a chat. A bare string or list of blocks is read as its `content`."""

    id: Name | None = None
    """The prompt's id, by default a random one. A chat never runs the same id twice."""
    content: Content
    """What is said, as content blocks. A string is read as one text block."""
    sender: Sender | None = None
    """Who wrote it. The model sees this."""
    properties: Json = Field(default_factory=dict[str, Any])
    """Data of your own, for tools and hooks."""
    output_schema: Json | None = None
    """A JSON Schema that the reply's `output` must fit."""

    @model_validator(mode="before")
    @classmethod
    def _from_content(cls, value: Any) -> Any:
        if isinstance(value, str | list):
            return {"content": value}  # pyright: ignore[reportUnknownVariableType]
        if not isinstance(value, dict | Prompt):
            raise ValueError('a prompt is a string, a list of content blocks or {"content": ...}')
        return value  # pyright: ignore[reportUnknownVariableType]

    @property
    def text(self) -> str:
        """The text of `content`, without its files."""
        return text_of(self.content, "\n")


TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Usage(Wire):
    """Tokens spent. `input_tokens` leaves out those read from or written to the prompt cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """The cost in dollars, or None if the price of any of the tokens is not known."""

    @model_validator(mode="after")
    def _no_tokens_cost_nothing(self) -> Self:
        if self.cost is None and not self.total_tokens:
            self.cost = 0.0
        return self

    @property
    def total_tokens(self) -> int:
        """The sum of all four counts, cached tokens included."""
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __iter__(self) -> Generator[tuple[str, Any]]:
        """The counts of tokens, which can be summed. The cost is none of them."""
        yield from ((kind, getattr(self, kind)) for kind in TOKEN_KINDS)

    def __eq__(self, other: object) -> bool:
        """Costs are compared only if both are known, so a `Usage` that names just tokens can be expected."""
        if not isinstance(other, Usage):
            return NotImplemented
        return dict(self) == dict(other) and (self.cost == other.cost or None in (self.cost, other.cost))

    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __add__(self, other: "Usage") -> "Usage":
        return self._plus(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._plus(other, -1)

    def _plus(self, other: "Usage", sign: int) -> "Usage":
        tokens = {kind: getattr(self, kind) + sign * getattr(other, kind) for kind in TOKEN_KINDS}
        # Rounded to the ledger's unit, so that a sum is the same in any order.
        cost = None if self.cost is None or other.cost is None else round(self.cost + sign * other.cost, 9)
        return Usage(**tokens, cost=cost)


class Failure(Wire):
    """Why a prompt was not answered."""

    kind: str
    """A stable name for the cause, such as `max_steps`, for code to go by."""
    message: str
    retryable: bool = False
    """Whether the cause may pass, so that trying again could work."""


class Reply(Wire):
    """How a prompt ended."""

    prompt_id: str
    outcome: Outcome
    """How it ended. `blocked` is by a gate, and `refused` is by the model."""
    text: str = ""
    """The turn's last answer."""
    truncated: bool = False
    """Whether the reply was too large for Temporal's history, so that `text` is cut and `output` is None.

    `Chat.ask` and `Chat.reply` read the whole reply from the store.
    """
    output: Any = None
    """The answer as JSON, if the prompt had an `output_schema`."""
    error: Failure | None = None
    usage: Usage = Field(default_factory=Usage)
    """What the whole turn spent."""
    files: Files = Field(default_factory=list[File])
    """The files that the turn's tools shared."""

    def bounded(self, size: int = limits.REPLY_BYTES) -> Self:
        """The reply at a size that history can carry. The store keeps it whole."""
        text = fit(self.text, size)
        files = self.files if json_size([each.wire() for each in self.files]) <= size else []
        if len(text) == len(self.text) and json_size(self.output) <= size and files == self.files:
            return self
        return self.model_copy(update={"text": text, "output": None, "files": files, "truncated": True})

    def to(self, prompt_id: str) -> Self:
        """The same reply, for another prompt of the same turn."""
        return self.model_copy(update={"prompt_id": prompt_id})
