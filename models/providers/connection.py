"""Sends a request through pydantic-ai and the provider's SDK, and reads its stream."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from typing import Any, cast

import httpx2
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from ...protocol.wire import Json, Wire
from ..interface import ModelError, ModelRequest, ModelResponse, OnDelta
from ..transport import client_options
from .answer import Answer, usage_of
from .catalog import OPENAI, PREFIXES, Endpoint, setting
from .failures import RAISED, sort_failure
from .history import history
from .parameters import parameters

_NO_KEY = "none"  # The SDKs insist on one.
_GEMINI_NAME = re.compile(r"(\w+/)?[\w-]+(\.[\w-]+)*")  # It goes in the URL's path.
_RESPONSES = ContextVar[list[httpx2.Response]]("responses")
_DEFAULTS: dict[str, Json] = {
    # The transcript is ours to keep, so OpenAI sends reasoning back encrypted and stores nothing.
    "openai": {"openai_store": False},
    "openai-responses": {"openai_store": False},
    # Behind OpenRouter, Anthropic's models cache only if they are asked to.
    "openrouter": {"cache": True},
}


class _LoadedModel(Wire):
    name: str
    context_length: int | None = None


class _Loaded(Wire):
    models: list[_LoadedModel]


class Connection:
    """One pool of HTTP connections to one provider."""

    def __init__(self, prefix: str, endpoint: Endpoint, stall_timeout: float, settings: Json) -> None:
        self._prefix = prefix
        self._endpoint = endpoint
        self._settings = cast(ModelSettings, _DEFAULTS.get(prefix, {}) | settings)
        self._http = httpx2.AsyncClient(timeout=httpx2.Timeout(stall_timeout, connect=10), **client_options())
        self._http.event_hooks["response"].append(_note_response)
        make = _gemini(endpoint, self._http) if prefix == "google" else _openai(prefix, endpoint, self._http)
        # Bounded, because chats choose the names.
        self._made = lru_cache(maxsize=32)(make)

    @staticmethod
    def import_sdk(prefix: str) -> None:
        """Only the SDK that is used is imported, as each takes up to a second."""
        import_module(f"pydantic_ai.models.{PREFIXES[prefix].name}")

    def model(self, name: str) -> Model:
        """Raises `ModelError` for a name that this provider cannot have."""
        try:
            if self._prefix == "google" and not _GEMINI_NAME.fullmatch(name):
                raise UserError("A Gemini model's name has only letters, digits, dots and hyphens.")
            model = self._made(name)
            _ = model.profile  # Reading it is what checks the name.
        except UserError as error:
            raise ModelError("not_found", f'There is no model "{self._prefix}:{name}". {error}') from None
        return model

    async def stream(self, name: str, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        answer, model = Answer(self._prefix, self._endpoint, on_delta), self.model(name)
        try:
            async with (
                _closing_responses(),
                model_request_stream(
                    model,
                    history(request.messages, self._prefix, model.system),
                    model_settings=self._settings
                    | {"extra_headers": {**self._settings.get("extra_headers", {}), **request.headers}}
                    if request.headers
                    else self._settings,
                    model_request_parameters=parameters(request, model),
                    instrument=False,
                ) as events,
            ):
                try:
                    async for event in events:
                        answer.add(event)
                finally:
                    request.on_usage(usage := usage_of(events.usage, request))
                whole = events.get()
        except RAISED as error:
            # The cause is left out because it would reach history, and it may quote the key.
            raise sort_failure(error, f"{self._prefix}:{name}", self._endpoint) from None
        return answer.response(whole, usage)

    async def ollama_window(self, name: str) -> int | None:
        """The window with which Ollama has loaded a model, if it says. It lists only loaded ones."""
        url = f"{(self._endpoint.url or '').rstrip('/').removesuffix('/v1')}/api/ps"
        headers = {"Authorization": f"Bearer {self._endpoint.key or _NO_KEY}"}
        try:
            async with _closing_responses():
                loaded = _Loaded.model_validate_json(
                    (await self._http.get(url, headers=headers, timeout=5)).content
                )
        except (httpx2.HTTPError, ValueError):
            return None
        return next(
            (each.context_length for each in loaded.models if each.name in (name, f"{name}:latest")), None
        )

    async def aclose(self) -> None:
        await self._http.aclose()


async def _note_response(response: httpx2.Response) -> None:
    _RESPONSES.get().append(response)


@asynccontextmanager
async def _closing_responses() -> AsyncGenerator[None]:
    """Gemini's SDK leaves its response open if the reader stops early, and the server would go on writing."""
    token = _RESPONSES.set(responses := list[httpx2.Response]())
    try:
        yield
    finally:
        _RESPONSES.reset(token)
        for response in responses:
            await response.aclose()


def _gemini(endpoint: Endpoint, http: httpx2.AsyncClient) -> Callable[[str], Model]:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(
        api_key=endpoint.key or _NO_KEY,
        base_url=endpoint.url,
        http_client=http,
        retry_options=HttpRetryOptions(attempts=1),
    )
    return lambda name: GoogleModel(name, provider=provider)


def _openai(prefix: str, endpoint: Endpoint, http: httpx2.AsyncClient) -> Callable[[str], Model]:
    from openai import AsyncOpenAI, omit

    headers: dict[str, Any] = {}
    if endpoint.url_setting != OPENAI.url_setting:
        # The SDK would send these of OpenAI's settings to any server, and they may hold a gateway's key.
        custom = [line.partition(":")[0].strip() for line in setting("OPENAI_CUSTOM_HEADERS").splitlines()]
        headers = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project", *custom), omit)
        headers["Authorization"] = f"Bearer {endpoint.key or _NO_KEY}"
    client = AsyncOpenAI(
        api_key=endpoint.key or _NO_KEY,
        base_url=endpoint.url,
        http_client=http,
        timeout=http.timeout,
        max_retries=0,
        default_headers=headers,
    )
    _send_as_it_is(client.chat.completions, "messages")
    _send_as_it_is(client.responses, "input")
    if prefix == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return lambda name: OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))
    if prefix == "ollama":
        from pydantic_ai.models.ollama import OllamaModel
        from pydantic_ai.providers.ollama import OllamaProvider

        return lambda name: OllamaModel(name, provider=OllamaProvider(openai_client=client))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if prefix == "openai-chat" else OpenAIResponsesModel
    return lambda name: kind(name, provider=OpenAIProvider(openai_client=client))


def _send_as_it_is(resource: Any, field: str) -> None:
    """The SDK walks a transcript against its types, which doubles its cost. It skips `extra_body`."""
    create = resource.create

    async def create_directly(*, extra_body: Json | None = None, **fields: Any) -> Any:
        return await create(**fields | {field: []}, extra_body={field: fields[field], **(extra_body or {})})

    resource.create = create_directly
