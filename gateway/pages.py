"""What anybody may fetch: the console's files, health and readiness."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from sqlalchemy import select
from temporalio.service import RPCError

from ..client import WakefulError
from .backend import Backend, TheBackend

_CONSOLE = Path(__file__).parent / "console"
_PROBE_SECONDS = 2

_router = APIRouter(tags=["health"])


class Readiness(BaseModel):
    """Ready means Temporal and the store. Prompts queue without a worker, so it is only reported."""

    temporal: bool
    store: bool
    worker: bool


@_router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def console() -> FileResponse:
    return FileResponse(_CONSOLE / "index.html")


@_router.get("/healthz")
async def health() -> dict[str, bool]:
    """The process is up."""
    return {"ok": True}


@_router.get("/readyz", responses={503: {"model": Readiness}})
async def readiness(backend: TheBackend, response: Response) -> Readiness:
    seconds = min(_PROBE_SECONDS, backend.settings.backend_timeout)
    worker, store = await asyncio.gather(
        _answer(backend.connection.has_worker(), seconds), _answer(_store_answers(backend), seconds)
    )
    if worker is None or not store:
        response.status_code = 503
    return Readiness(temporal=worker is not None, store=bool(store), worker=bool(worker))


async def _store_answers(backend: Backend) -> bool:
    store = await backend.connection.store()
    return await store.read(lambda connection: connection.scalar(select(1))) == 1


async def _answer(probe: Awaitable[bool], seconds: float) -> bool | None:
    try:
        return await asyncio.wait_for(probe, seconds)
    except (TimeoutError, RPCError, WakefulError):
        return None


def mount(app: FastAPI) -> None:
    app.include_router(_router)
    app.mount("/console", StaticFiles(directory=_CONSOLE))
