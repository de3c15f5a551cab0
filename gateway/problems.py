"""How the gateway says no: one JSON shape, and a status for each of the client's errors."""

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from temporalio.service import RPCError

from ..client import ChatNotFound, CursorError, InvalidInput, NoWorker, StoreError, Unavailable
from ..client.bulk import UnknownBulkAction
from ..protocol.wire import clip, scrub

_KINDS = {401: "unauthorized", 403: "forbidden", 404: "not_found", 405: "method_not_allowed"}

_log = structlog.get_logger(__name__)


class Problem(BaseModel):
    """Why a request was refused. `kind` is stable."""

    kind: str
    message: str


class Refusal(Exception):
    def __init__(self, status: int, kind: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.kind, self.message, self.headers = status, kind, message, headers

    def response(self) -> JSONResponse:
        body = {"kind": self.kind, "message": scrub(self.message)}
        return JSONResponse(body, self.status, self.headers)


def no_such_chat() -> Refusal:
    return Refusal(404, "not_found", "There is no such chat. Send it a prompt to start it.")


def unavailable(kind: str, message: str) -> Refusal:
    return Refusal(503, kind, message, {"Retry-After": "2"})


def refusal_for(error: Exception) -> Refusal:
    """What a caller is told. The client's own messages name addresses, so they go to the log."""
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            return Refusal(422, "invalid_input", _fields(error))
        case HTTPException():
            kind = _KINDS.get(error.status_code, "invalid_input")
            return Refusal(error.status_code, kind, f"{error.detail}.", dict(error.headers or {}))
        case UnknownBulkAction():
            return Refusal(404, "not_found", "There is no such bulk action.")
        case InvalidInput():
            return Refusal(422, "invalid_input", str(error))
        case ChatNotFound():
            return Refusal(409, "closed", "This chat has closed. Send it a prompt to resume it.")
        case CursorError():
            return Refusal(
                410, "cursor_gone", "That cursor is not kept. Read the transcript, then follow on."
            )
        case _:
            _log.warning("backend unavailable", error=str(error) or type(error).__name__)
    if isinstance(error, NoWorker):
        return unavailable("no_worker", "No worker is running. Start one with `wakeful worker FILE`.")
    if isinstance(error, StoreError):
        return unavailable("no_store", "The store cannot be read. Start a worker, or check WAKEFUL_DB.")
    if isinstance(error, TimeoutError):
        return unavailable("timeout", "Temporal, a worker or the store did not answer in time. Try again.")
    return unavailable("no_temporal", "Temporal did not take the request. Try again.")


def _fields(error: RequestValidationError) -> str:
    problems: list[str] = []
    for problem in error.errors()[:5]:
        place = [str(part) for part in problem["loc"]]
        field = ".".join(place[1:] or place)
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "json_invalid":
            field, message = "body", f"is not JSON, at character {field}"
        elif problem["type"] == "extra_forbidden":
            message = "unknown field"
        elif isinstance(problem.get("input"), bytes):
            message = "must be JSON; send Content-Type: application/json"
        problems.append(clip(f"{clip(field, 100)}: {message}", 400))
    return "; ".join(problems) + "."


def answer_errors(app: FastAPI) -> None:
    async def answer(request: Request, error: Exception) -> JSONResponse:
        return refusal_for(error).response()

    ours = (Refusal, InvalidInput, ChatNotFound, CursorError, Unavailable, StoreError, RPCError, TimeoutError)
    for kind in (*ours, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, answer)
