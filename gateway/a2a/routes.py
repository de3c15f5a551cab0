"""A2A's routes, on the gateway's application."""

from a2a.server.routes import create_agent_card_routes
from fastapi import FastAPI

from ...client import Wakeful
from ..settings import GatewaySettings
from .card import agent_card
from .settings import A2aSettings


def mount(app: FastAPI, wakeful: Wakeful, settings: GatewaySettings) -> None:
    card = agent_card(A2aSettings.load(), settings.public_url or "", authenticates=settings.authenticates)
    app.router.routes.extend(create_agent_card_routes(card))
