"""What Wakeful asks of a model. Messages and blocks have the shape of Anthropic's Messages API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ..protocol.content import Block, text_of
from ..protocol.prompts import Usage
from ..protocol.wire import Json

BEAT_SECONDS = 0.06
"""How often busy streams are read. Their CPU goes by this, and a delta has 100 ms to reach its subscriber."""


class Message(TypedDict):
    """One message of a request, in the shape of Anthropic's Messages API."""

    role: Literal["user", "assistant"]
    content: list[Block]


def _ignore(_usage: Usage) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One step's request. Its messages are shared with a cache, so a model must not change them."""

    messages: Sequence[Message]
    system: str = ""
    """The system prompt."""
    system_breaks: Sequence[int] = ()
    """The offsets in `system`, in order, at which a prompt cache should break it.

    The text after each offset is shared by fewer chats than the text before.
    """
    one_off: bool = False
    """Whether no later request will begin with these messages, so that they are not worth caching."""
    tools: Sequence[Json] = ()
    """The tools that the model may call.

    Each has `name`, `description` and `input_schema`, and may have `defer_loading`.
    """
    output_schema: Json | None = None
    """The JSON Schema that the final answer must fit."""
    model: str | None = None
    """The id of the model that this chat chose, to use in place of the `Model`'s own."""
    chat_id: str = ""
    container: str | None = None
    """The last `ModelResponse.container` of this chat."""
    headers: Mapping[str, str] = field(default_factory=dict[str, str])
    """HTTP headers to send. With `WAKEFUL_TAG_REQUESTS`, they name the chat, turn, step and purpose."""
    on_usage: Callable[[Usage], None] = field(default_factory=lambda: _ignore, compare=False, repr=False)
    """A function to call with this request's usage so far.

    The last report counts if the request fails or is aborted.
    """


@dataclass(frozen=True, kw_only=True)
class ModelResponse:
    """A model's whole answer to one request."""

    content: list[Block]
    """The answer's blocks: text, thinking and tool calls."""
    stop_reason: str = "end_turn"
    """Why the model stopped, as Anthropic's API names it: `end_turn`, `tool_use`, `max_tokens` and so on."""
    usage: Usage = field(default_factory=Usage)
    container: str | None = None
    """The id of the sandbox in which the server ran code, or "" if the request's is gone."""

    @property
    def text(self) -> str:
        """The text of `content`, without thinking or calls."""
        return text_of(self.content)


OnDelta = Callable[[Literal["text", "thinking"], str], None]
"""The function to which a model streams. It takes "text" or "thinking", and the next piece of that."""


class ModelError(Exception):
    """A request failed. If it is `retryable`, Temporal tries again, after `retry_after` seconds if given.

    `kind` reaches the reply's error. Two kinds also make the chat repair itself: `invalid_request` leaves
    out the content that was refused, and `context_overflow` compacts. Pass on what the server names:
    `paths` are the refused blocks' places in `request.messages`, such as `messages.0.content.1`, and
    `context_window` is the window's size in tokens.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        context_window: int | None = None,
        paths: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.retryable = retryable
        self.retry_after = retry_after
        self.context_window = context_window
        self.paths = tuple(paths)


class Model(ABC):
    """The base class of all models. For one of your own, subclass it and write `respond`.

    A model makes one attempt at each request, since Temporal owns the retries.
    """

    name: str = "custom"
    """The model's id."""

    @abstractmethod
    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Answer a request, passing text and thinking to `on_delta` as they come, or raise `ModelError`."""

    def context_window(self, model: str | None = None) -> int | None:
        """The tokens that a request and its answer may take together, or `None` if that is not known.

        `model` is an id that a chat chose, as in `ModelRequest.model`. A chat compacts in time to fit.
        """
        return None

    def check(self) -> None:  # noqa: B027
        """Raise `ModelError` if no request can work, as without a key. Called when a worker starts."""

    async def aclose(self) -> None:  # noqa: B027
        """Release connections. Called when a worker stops; the model may be used again afterwards."""
