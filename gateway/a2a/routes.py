"""A2A's routes, on the gateway's application."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.routing import Route

from ...client import Wakeful
from ..problems import Refusal
from ..settings import GatewaySettings
from .calls import ContextBuilder, silence_sdk
from .card import REST_PATH, RPC_PATH, agent_card
from .handler import Handler
from .media import negotiating
from .settings import A2aSettings
from .signing import Signer
from .tasks import Tasks
from .upkeep import Upkeep
from .webhooks import Webhooks

_CACHED = "public, max-age=300"


async def _no_card(request: Request) -> JSONResponse:
    raise Refusal(404, "not_found", "A card gives the gateway's address. Set WAKEFUL_PUBLIC_URL to it.")


def mount(app: FastAPI, wakeful: Wakeful, settings: GatewaySettings, address: str | None) -> None:
    own, url = A2aSettings.load(), address or ""
    tasks = Tasks(wakeful, url)
    signer = Signer(tasks, own, url)
    webhooks = Webhooks(tasks, own, signer)
    handler = Handler(tasks, webhooks, own, settings.backend_timeout)
    silence_sdk()

    async def jwks(request: Request) -> JSONResponse:
        return JSONResponse(await signer.jwks(), headers={"Cache-Control": _CACHED})

    card = agent_card(own, url, authenticates=settings.authenticates)
    rest = create_rest_routes(handler, ContextBuilder(), path_prefix=REST_PATH)
    app.router.routes += [
        *(
            create_agent_card_routes(card, cache_control=_CACHED)
            if url
            else [Route(AGENT_CARD_WELL_KNOWN_PATH, _no_card)]
        ),
        Route("/.well-known/jwks.json", jwks),
        *(
            negotiating(route, rpc=True)
            for path in (RPC_PATH, f"{RPC_PATH}/")
            for route in create_jsonrpc_routes(handler, path, ContextBuilder())
        ),
        # The SDK adds a mount for tenants, which would take every other path of the gateway.
        *(negotiating(route, rpc=False) for route in rest if isinstance(route, Route)),
    ]
    outer = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncGenerator[Any]:
        async with outer(app) as state, Upkeep(tasks, webhooks, own).running():
            yield state

    app.router.lifespan_context = lifespan
