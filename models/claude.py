"""`AnthropicModel`: its options, and the body of the request that they make."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

from cachetools import TTLCache

from ..protocol.wire import Json
from .cache_marks import system_blocks, with_marks
from .claude_options import LEAST_BUDGET, Claude, within
from .interface import Model, ModelError, ModelRequest, ModelResponse, OnDelta
from .messages import kept_apart
from .prices import Listing
from .windows import REMEMBERED_SECONDS, checked_window, listed_window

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
        context_window: The size of the model's window in tokens. Anthropic's own models need none.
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
        context_window: int | None = None,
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
        self._stall_timeout = stall_timeout
        self._extra_body = extra_body or {}
        # The API refuses a mark that outlasts an earlier one, so ours follow any in `extra_body`.
        self._cache: Json | None = _CACHE[cache] and (self._extra_body.get("cache_control") or _CACHE[cache])
        self._context_window = checked_window(context_window)
        self._refused_at = TTLCache[str, int](100, REMEMBERED_SECONDS)
        self._connection: Connection | None = None

    def __repr__(self) -> str:
        return f"AnthropicModel({self.name!r})"

    def context_window(self, model: str | None = None) -> int | None:
        """Return the window's size in tokens, as given, as a refusal named it, or as listed for the model."""
        return self._servers_window(model or self.name) or _listed_window(model or self.name)

    def check(self) -> None:
        """Raise `ModelError` if the client cannot be set up, as without a key. It makes no request."""
        self._connect()
        _listed_window(self.name)

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Stream one answer from the API, or raise `ModelError`."""
        body = self._body(request)
        try:
            return await self._connect().stream(body, on_delta, request.on_usage, request.headers)
        except ModelError as error:
            if error.context_window and error.context_window != _listed_window(body["model"]):
                self._refused_at[body["model"]] = error.context_window
            gone = error.kind in ("not_found", "invalid_request") and "container" in error.message.lower()
            fitted = self._body(replace(request, container=None) if gone else request)
            if all(fitted.get(field) == body.get(field) for field in ("max_tokens", "container")):
                raise
        # The fault may lie in a field that only this class knows of, which no repair of the chat would cure.
        response = await self._connect().stream(fitted, on_delta, request.on_usage, request.headers)
        return replace(response, container=response.container or "") if gone else response

    async def aclose(self) -> None:
        """Close the connection, unless the client is your own. The next request opens another."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()

    def _price_for(self, id: str) -> Listing:
        return Listing(id, ("anthropic", "aws"), hour_cache=self._cache == _CACHE["1h"])

    def _cache_seconds(self) -> int:
        return 3_600 if self._cache == _CACHE["1h"] else 300

    def _rate_limit_account(self) -> tuple[str, int]:
        """Models with the same address and key share a pause."""
        return self._connect().account

    def _connect(self) -> "Connection":
        if self._connection is None:
            # The SDK takes seconds to import, and only a worker needs it.
            from .connection import Connection

            self._connection = Connection(self._client, self._stall_timeout)
        return self._connection

    def _servers_window(self, name: str) -> int | None:
        """The window that the option gave or a refusal named, as opposed to a listed one."""
        given = self._context_window if name == self.name or not _listed_window(name) else None
        return min(filter(None, (given, self._refused_at.get(name))), default=None)

    def _body(self, request: ModelRequest) -> Json:
        name = request.model or self.name
        claude, window = Claude.named(name), self._servers_window(name)
        # Some servers refuse a request whose input and `max_tokens` together pass the window.
        max_tokens = min(self._max_tokens, max(window // 4, 1)) if window else self._max_tokens
        thinking = within(
            claude.thinking(self._thinking, max_tokens) if claude else self._thinking, max_tokens
        )
        effort = claude.effort(self._effort, thinking) if claude else self._effort
        output: Json = {"effort": effort} if effort else {}
        system = request.system
        if request.output_schema is not None:
            from .output_schema import asking_for

            enforced, words = asking_for(request.output_schema, claude)
            output |= {"format": enforced} if enforced else {}
            system = "\n\n".join(filter(None, (system, words)))
        messages = request.messages if claude else [kept_apart(message) for message in request.messages]
        optional = {
            "system": system_blocks(system, request.system_breaks),
            "tools": self._tools(request),
            "thinking": thinking,
            "output_config": output,
            # A chat's id may name a person, so the API gets only its hash.
            "metadata": request.chat_id and {"user_id": hashlib.sha256(request.chat_id.encode()).hexdigest()},
        }
        body = {
            "model": name,
            "max_tokens": max_tokens,
            **{field: value for field, value in optional.items() if value},
            **self._extra_body,
            **self._container(request),
            "messages": messages,
            "stream": True,
        }
        # Bedrock's older models refuse a `cache_control` at the top level. All take one on a block.
        on_bedrock = "anthropic." in name or "Bedrock" in type(self._client).__name__
        return with_marks(body, request, self._cache, automatic=not on_bedrock) if self._cache else body

    def _tools(self, request: ModelRequest) -> list[Json]:
        tools = [*request.tools, *self._server_tools]
        searchable = any(tool.get("type", "").startswith("tool_search_tool") for tool in self._server_tools)
        if not searchable and any(tool.get("defer_loading") for tool in tools):
            tools.append(_TOOL_SEARCH)
        return tools

    def _container(self, request: ModelRequest) -> Json:
        """`extra_body` may have a container too: its id, which wins, or the skills to load in it."""
        given = self._extra_body.get("container")
        if not request.container or not self._server_tools or isinstance(given, str):
            return {}
        return {"container": {"id": request.container, **given} if given else request.container}


def _listed_window(name: str) -> int | None:
    return listed_window(name, "anthropic", "aws")


def _thinking(thinking: bool | int | Json | None, max_tokens: int) -> Json | None:
    if thinking is None or isinstance(thinking, dict):
        return thinking
    if isinstance(thinking, bool):
        return {"type": "adaptive", "display": "summarized"} if thinking else {"type": "disabled"}
    if type(thinking) is not int or not LEAST_BUDGET <= thinking < max_tokens:
        raise ValueError(
            f"thinking is {thinking!r}. Use True, False, or a budget of at least 1024 and below max_tokens."
        )
    return {"type": "enabled", "budget_tokens": thinking}
