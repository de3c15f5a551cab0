"""`ProviderModel`: its options, and the connection that it opens when it is first needed."""

import asyncio
from typing import TYPE_CHECKING

from cachetools import LRUCache

from ...protocol.content import text_of
from ...protocol.wire import Json
from ..interface import Model, ModelError, ModelRequest, ModelResponse, OnDelta
from ..messages import blocks_by_path
from ..prices import Listing
from ..windows import checked_window, listed_window
from .catalog import PREFIXES, Endpoint, find_endpoint

if TYPE_CHECKING:
    from .connection import Connection


class ProviderModel(Model):
    """A model of OpenAI, Gemini, OpenRouter or Ollama, or on any server that speaks OpenAI's protocol.

    It needs Wakeful's `providers` extra.

    Args:
        name: The model's id, after its provider's prefix: `openai:`, `openai-chat:`, `google:`, `openrouter:`
            or `ollama:`.
        base_url: The server's address, in place of the provider's setting, such as `OPENAI_BASE_URL`.
        api_key: The key, in place of the provider's setting. A `base_url` is sent no key but this one.
        context_window: The window's size in tokens, for a model that genai-prices does not list.
        max_tokens: The most that one step may write, reasoning included. By default the server decides.
        stall_timeout: Seconds of silence after which a request fails and can be retried.
        settings: pydantic-ai's model settings for every request, such as `{"thinking": "high"}`.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        max_tokens: int | None = None,
        stall_timeout: float = 300,
        settings: Json | None = None,
    ) -> None:
        prefix, _, rest = (part.strip() for part in name.partition(":"))
        if prefix not in PREFIXES or not rest:
            raise ValueError(
                f'The model\'s id is "{name}". Give a prefix and a name, as in "ollama:qwen3". '
                f"The prefixes are: {', '.join(PREFIXES)}."
            )
        if (max_tokens is not None and max_tokens < 1) or stall_timeout <= 0:
            raise ValueError("max_tokens and stall_timeout must be greater than 0.")
        self.name = f"{prefix}:{rest}"
        self._prefix = prefix
        self._base_url = base_url
        self._api_key = api_key
        self._context_window = checked_window(context_window)
        self._stall_timeout = stall_timeout
        self._settings = ({"max_tokens": max_tokens} if max_tokens else {}) | (settings or {})
        self._connection: Connection | None = None
        self._ollama_windows = LRUCache[str, int | None](32)

    def __repr__(self) -> str:
        return f"ProviderModel({self.name!r})"

    def context_window(self, model: str | None = None) -> int | None:
        """Return the window's size in tokens, as given, as Ollama reported it, or as listed for the model."""
        if self._context_window and model in (None, self.name):
            return self._context_window
        name = self._bare(model)
        return self._ollama_windows.get(name) or listed_window(name, PREFIXES[self._prefix].name)

    def check(self) -> None:
        """Raise `ModelError` if the `providers` extra or a needed key is missing. It makes no request."""
        self._connect().model(self._bare(None))
        self.context_window()

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Stream one answer from the provider, or raise `ModelError`."""
        if self._prefix == "ollama" and (window := self.context_window(request.model)):
            _refuse_overflow(request, window)
        if self._connection is None:
            # Importing takes seconds, for which every other chat on this event loop would wait.
            await asyncio.to_thread(self._load)
        connection, name = self._connect(), self._bare(request.model)
        response = await connection.stream(name, request, on_delta)
        if self._prefix == "ollama" and name not in self._ollama_windows:
            self._ollama_windows[name] = await connection.ollama_window(name)
        return response

    async def aclose(self) -> None:
        """Close the connection. The next request opens another."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()

    def _price_for(self, id: str) -> Listing:
        return Listing(self._bare(id), (PREFIXES[self._prefix].name,))

    def _bare(self, chosen: str | None) -> str:
        """The id as the server knows it."""
        return (chosen or self.name).removeprefix(f"{self._prefix}:")

    def _endpoint(self) -> Endpoint:
        return find_endpoint(PREFIXES[self._prefix], self.name, self._base_url, self._api_key)

    def _rate_limit_account(self) -> tuple[str, int]:
        """Models with the same address and key share a pause."""
        endpoint = self._endpoint()
        return endpoint.url, hash(endpoint.key)

    def _load(self) -> "type[Connection]":
        try:
            from .connection import Connection

            Connection.import_sdk(self._prefix)
        except ImportError as error:
            cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error
            missing = (cause.name or "a package").partition(".")[0]
            message = (
                f'Model "{self.name}" needs {missing}. Install Wakeful\'s `providers` extra, which has it.'
            )
            raise ModelError("configuration", message) from None
        return Connection

    def _connect(self) -> "Connection":
        if self._connection is None:
            endpoint = self._endpoint()
            self._connection = self._load()(self._prefix, endpoint, self._stall_timeout, self._settings)
        return self._connection


def _refuse_overflow(request: ModelRequest, window: int) -> None:
    """Ollama would cut the request without a word, and answer what is left. It has no way to count tokens."""
    tokens = (len(request.system) + len(text_of(blocks_by_path(request.messages).values()))) // 4
    if tokens > window:
        raise ModelError(
            "context_overflow",
            f"The request has about {tokens} tokens, and the context window has {window}. "
            "Send less, or raise OLLAMA_CONTEXT_LENGTH (and any context_window) and restart the worker.",
        )
