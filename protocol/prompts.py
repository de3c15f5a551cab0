"""A prompt, and the reply that it gets."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from . import limits
from .content import Content, text_of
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
    """One input. A bare string or list of blocks is read as its `content`."""

    id: Name | None = None
    content: Content
    sender: Sender | None = None
    properties: Json = Field(default_factory=dict[str, Any])
    output_schema: Json | None = None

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
        return text_of(self.content, "\n")


class Usage(Wire):
    """Tokens spent. `input_tokens` leaves out those read from or written to the prompt cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count - getattr(other, name) for name, count in self})


class Failure(Wire):
    """Why a prompt was not answered. `kind` is stable; `retryable` says that the cause may pass."""

    kind: str
    message: str
    retryable: bool = False


class Reply(Wire):
    """How a prompt ended."""

    prompt_id: str
    outcome: Outcome
    text: str = ""
    truncated: bool = False
    output: Any = None
    error: Failure | None = None
    usage: Usage = Field(default_factory=Usage)

    def bounded(self, size: int = limits.REPLY_BYTES) -> Self:
        """The reply at a size that history can carry. The store keeps it whole."""
        text = fit(self.text, size)
        if len(text) == len(self.text) and json_size(self.output) <= size:
            return self
        return self.model_copy(update={"text": text, "output": None, "truncated": True})

    def to(self, prompt_id: str) -> Self:
        """The same reply, for another prompt of the same turn."""
        return self.model_copy(update={"prompt_id": prompt_id})
