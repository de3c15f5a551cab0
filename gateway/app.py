"""The gateway as an ASGI application."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from ..client import Wakeful
from ..webhooks import Inbound
from . import (
    a2a,
    controls,
    directory,
    files,
    finding,
    fleet,
    inbox,
    mcp_servers,
    pages,
    prompts,
    reading,
    sign_in,
    standing,
    streams,
)
from . import webhooks as inbound
from .backend import Backend
from .front_ends import ag_ui, ai_sdk
from .guard import Guard
from .identities import Authenticate
from .problems import answer_errors
from .settings import GatewaySettings
from .stream_limits import StreamLimits
from .tokens import Verifier


def create_app(
    wakeful: Wakeful,
    settings: GatewaySettings | None = None,
    *,
    webhooks: Sequence[Inbound] = (),
    authenticate: Authenticate | None = None,
    listens_at: str | None = None,
) -> FastAPI:
    """HTTP routes, A2A and the console, on a connected client. Settings come from the environment."""
    settings = settings or GatewaySettings.load()
    app = FastAPI(
        title="Wakeful",
        version=version("wakeful"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    answer_errors(app)
    app.state.backend = Backend(wakeful, settings)
    app.state.webhooks = inbound.by_name(webhooks)
    mcp_servers.check(app.state.backend.connection.settings)
    for routes in (finding, directory, prompts, controls, reading, files, standing, streams, inbox, fleet):
        app.include_router(routes.router)
    for router in (ai_sdk.router, ag_ui.router, inbound.router, mcp_servers.router, mcp_servers.pages):
        app.include_router(router)
    pages.mount(app)
    sign_in.mount(app, settings, verifier := Verifier(settings), by_application=authenticate is not None)
    a2a.mount(app, wakeful, settings, settings.public_url or listens_at)
    app.add_middleware(StreamLimits, settings=settings)
    app.add_middleware(Guard, settings=settings, verifier=verifier, authenticate=authenticate)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    return app
