"""`AnthropicModel`: its options, and the body of the request that they make."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

from ..protocol.wire import Json
from .interface import Model, ModelRequest, ModelResponse, OnDelta

if TYPE_CHECKING:
    from .connection import Client, Connection

Effort = Literal["low", "medium", "high", "xhigh", "max"]

_TOOL_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
_CACHE: dict[str | None, Json | None] = {
    "5m": {"type": "ephemeral"},
    "1h": {"type": "ephemeral", "ttl": "1h"},
    None: None,
}


class AnthropicModel(Model):
    """A model behind Anthropic's Messages API.

    Args:
        name: The model's id.
        client: An async Anthropic, Bedrock or Vertex client, which stays yours to close. By default one is
            made from the `ANTHROPIC_*` settings.
        max_tokens: The most that one step may write, thinking included.
        thinking: `True` for adaptive thinking with summaries, `False` for none, a budget in tokens, or the
            API's own `thinking` object. By default the model decides.
        effort: How hard the model works on an answer.
        server_tools: Tools that Anthropic runs, such as web search, as the API defines them.
        cache: How long the prompt cache lasts, or `None` for no caching.
        stall_timeout: Seconds of silence after which a request fails and can be retried.
        extra_body: Further fields for every request, such as `service_tier`.
    """

    def __init__(
        self,
        name: str = "claude-sonnet-5",
        *,
        client: "Client | None" = None,
        max_tokens: int = 16_384,
        thinking: bool | int | Json | None = None,
        effort: Effort | None = None,
        server_tools: Sequence[Json] = (),
        cache: Literal["5m", "1h"] | None = "5m",
        stall_timeout: float = 300,
        extra_body: Json | None = None,
    ) -> None:
        if not name.strip():
            raise ValueError('The model\'s name is blank. Give an id such as "claude-sonnet-5".')
        if max_tokens < 1 or stall_timeout <= 0:
            raise ValueError("max_tokens and stall_timeout must be greater than 0.")
        if effort not in (None, *get_args(Effort)):
            raise ValueError(f"effort is {effort!r}. Use one of: {', '.join(get_args(Effort))}.")
        if cache not in _CACHE:
            raise ValueError(f'cache is {cache!r}. Use "5m", "1h" or None.')
        if not all("type" in tool for tool in server_tools):
            raise ValueError(
                'A server tool needs a type: {"type": "web_search_20250305", "name": "web_search"}.'
            )
        self.name = name.strip()
        self._client = client
        self._max_tokens = max_tokens
        self._thinking = _thinking(thinking, max_tokens)
        self._effort = effort
        self._server_tools = list(server_tools)
        self._cache = _CACHE[cache]
        self._stall_timeout = stall_timeout
        self._extra_body = extra_body or {}
        self._connection: Connection | None = None

    def __repr__(self) -> str:
        return f"AnthropicModel({self.name!r})"

    def check(self) -> None:
        self._connect()

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        return await self._connect().stream(self._body(request), on_delta)

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()

    def _connect(self) -> "Connection":
        if self._connection is None:
            # The SDK takes seconds to import, and only a worker needs it.
            from .connection import Connection

            self._connection = Connection(self._client, self._stall_timeout)
        return self._connection

    def _body(self, request: ModelRequest) -> Json:
        tools = [*request.tools, *self._server_tools]
        searchable = any(tool.get("type", "").startswith("tool_search_tool") for tool in self._server_tools)
        if not searchable and any(tool.get("defer_loading") for tool in tools):
            tools.append(_TOOL_SEARCH)
        output: Json = {"effort": self._effort} if self._effort else {}
        if request.output_schema is not None:
            from .output_schema import output_format

            output["format"] = output_format(request.output_schema)
        optional = {
            "system": request.system.strip() and self._system(request.system),
            "tools": tools,
            "thinking": self._thinking,
            "output_config": output,
            "cache_control": self._cache,
            # A chat's id may name a person, so the API gets only its hash.
            "metadata": request.chat_id and {"user_id": hashlib.sha256(request.chat_id.encode()).hexdigest()},
        }
        return {
            "model": request.model or self.name,
            "max_tokens": self._max_tokens,
            **{field: value for field, value in optional.items() if value},
            **self._extra_body,
            "messages": request.messages,
            "stream": True,
        }

    def _system(self, text: str) -> list[Json]:
        # Automatic caching marks only the end of the messages. With this mark, chats share the rest.
        return [{"type": "text", "text": text, **({"cache_control": self._cache} if self._cache else {})}]


def _thinking(thinking: bool | int | Json | None, max_tokens: int) -> Json | None:
    if thinking is None or isinstance(thinking, dict):
        return thinking
    if isinstance(thinking, bool):
        return {"type": "adaptive", "display": "summarized"} if thinking else {"type": "disabled"}
    if type(thinking) is not int or not 1024 <= thinking < max_tokens:
        raise ValueError(
            f"thinking is {thinking!r}. Use True, False, or a budget of at least 1024 and below max_tokens."
        )
    return {"type": "enabled", "budget_tokens": thinking}
