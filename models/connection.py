"""Sends a request through the Anthropic SDK, and reads its stream."""

import inspect
import os
from collections.abc import Callable, Mapping
from json import JSONDecodeError
from typing import cast

import anthropic
import httpx2
from anthropic import AsyncAnthropic, AsyncStream
from anthropic.lib.bedrock import AsyncAnthropicBedrock
from anthropic.lib.vertex import AsyncAnthropicVertex
from pydantic_core import to_json

from ..protocol.prompts import Usage
from ..protocol.wire import Json
from .assembly import Assembly
from .failures import sort_failure
from .interface import ModelError, ModelResponse, OnDelta
from .messages import Messages
from .transport import client_options

# With `object` for its type, the SDK hands over each event as parsed JSON and builds no model of it.
_Events = AsyncStream[object]

Client = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex


class Connection:
    """One client, and so one pool of HTTP connections."""

    def __init__(self, client: Client | None, stall_timeout: float) -> None:
        if client is not None and not inspect.iscoroutinefunction(getattr(client, "post", None)):
            raise ModelError(
                "invalid_request",
                f"client is a {type(client).__name__}. Pass an async client, such as AsyncAnthropic().",
            )
        self._owned = client is None
        self._client = _from_settings() if client is None else client.with_options(max_retries=0)
        self._timeout = httpx2.Timeout(stall_timeout, connect=10)
        # The SDK copies a body block by block in Python, so a long transcript goes as ready-made bytes.
        # Cloud clients and middleware rewrite the body, and need it as data.
        self._takes_bytes = type(self._client) is AsyncAnthropic and not self._client.middleware

    @property
    def account(self) -> tuple[str, int]:
        client = self._client
        keys = ("api_key", "auth_token", "aws_access_key", "aws_profile", "project_id")
        return str(client.base_url), hash(tuple(getattr(client, key, None) for key in keys))

    async def stream(
        self, body: Json, on_delta: OnDelta, on_usage: Callable[[Usage], None], headers: Mapping[str, str]
    ) -> ModelResponse:
        assembly = Assembly(on_delta, on_usage)
        try:
            try:
                events = await self._post(body, headers)
            except anthropic.AuthenticationError:
                # The SDK has dropped the token that was refused, and fetches another for the next request.
                if not getattr(self._client, "credentials", None):
                    raise
                events = await self._post(body, headers)
            # Reading past `message_stop`, to the end, is what returns the connection to the pool.
            async with events:
                async for event in events:
                    assembly.add(cast(Json, event))
        except (anthropic.AnthropicError, JSONDecodeError) as error:
            # The cause is left out because it would reach history, and it may quote the key.
            raise sort_failure(error, self._client, body) from None
        return assembly.response()

    async def _post(self, body: Json, headers: Mapping[str, str]) -> _Events:
        return await self._client.post(
            "/v1/messages",
            cast_to=object,
            content=_encode(body) if self._takes_bytes else None,
            body=None if self._takes_bytes else body | {"messages": list(body["messages"])},
            options={"timeout": self._timeout, "headers": headers},
            stream=True,
            stream_cls=_Events,
        )

    async def aclose(self) -> None:
        if self._owned:
            await self._client.close()


def _encode(body: Json) -> bytes:
    rest = dict(body)
    messages = rest.pop("messages")
    try:
        encoded = (messages if isinstance(messages, Messages) else Messages(messages)).json()
        return b'%b,"messages":%b}' % (to_json(rest, inf_nan_mode="null")[:-1], encoded)
    except ValueError as error:
        raise ModelError("invalid_request", f"The request cannot be written as JSON: {error}") from None


def _from_settings() -> AsyncAnthropic:
    try:
        client = AsyncAnthropic(
            # A key that was pasted, or read from a file, often ends with a line break.
            api_key=os.environ.get("ANTHROPIC_API_KEY", "").strip() or None,
            max_retries=0,
            http_client=anthropic.DefaultAsyncHttpxClient(**client_options()),
        )
    except anthropic.AnthropicError as error:
        raise ModelError("authentication", f"Set ANTHROPIC_API_KEY, or repair the profile: {error}") from None
    key = (client.api_key or client.auth_token or "").strip()
    if not key and not client.credentials:
        raise ModelError(
            "authentication",
            "No Anthropic credentials were found. Set ANTHROPIC_API_KEY, or give the agent another model, "
            "such as wakeful.models.DemoModel(), which works offline.",
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelError(
            "authentication", "ANTHROPIC_API_KEY holds characters that no key has. Copy it again."
        )
    return client
