"""What Wakeful asks of a model. Messages and blocks have the shape of Anthropic's Messages API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ..protocol.content import Block, text_of
from ..protocol.prompts import Usage
from ..protocol.wire import Json


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Block]


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One step's request. Its messages are shared with a cache, so a model must not change them."""

    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[Json] = ()
    """Each has `name`, `description` and `input_schema`, and may have `defer_loading`."""
    output_schema: Json | None = None
    model: str | None = None
    """The id that this chat chose, in place of the model's own."""
    chat_id: str = ""


@dataclass(frozen=True, kw_only=True)
class ModelResponse:
    content: list[Block]
    stop_reason: str = "end_turn"
    usage: Usage = field(default_factory=Usage)

    @property
    def text(self) -> str:
        return text_of(self.content)


OnDelta = Callable[[Literal["text", "thinking"], str], None]


class ModelError(Exception):
    """A request failed. If it is `retryable`, Temporal tries again, after `retry_after` seconds if given.

    `kind` reaches the reply's error. Two kinds also make the chat repair itself: `invalid_request` leaves
    out the content that was refused, and `context_overflow` compacts.
    """

    def __init__(
        self, kind: str, message: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.retryable = retryable
        self.retry_after = retry_after


class Model(ABC):
    """A producer of answers. It makes one attempt at each request: Temporal owns the retries."""

    name: str = "custom"

    @abstractmethod
    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Answer a request, passing text and thinking to `on_delta` as they come, or raise `ModelError`."""

    def check(self) -> None:  # noqa: B027
        """Raise `ModelError` if no request can work, as without a key. Called when a worker starts."""

    async def aclose(self) -> None:  # noqa: B027
        """Release connections. Called when a worker stops; the model may be used again afterwards."""
