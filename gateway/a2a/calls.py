"""What surrounds every A2A method: its caller, and the errors that the caller is told."""

import logging
import time
from collections.abc import Generator
from contextlib import contextmanager

import structlog
from a2a.server.context import ServerCallContext
from a2a.server.routes import DefaultServerCallContextBuilder
from a2a.utils.errors import A2AError, InternalError, InvalidParamsError
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.message import Message as Proto
from starlette.requests import Request

from ...client import InvalidInput, WakefulError
from ..callers import Caller, caller_of
from ..problems import refusal_for

_log = structlog.get_logger(__name__)


class ContextBuilder(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["request"] = request
        return context


def caller_in(context: ServerCallContext) -> Caller:
    return caller_of(context.state["request"])


async def is_over(context: ServerCallContext) -> bool:
    """Whether a caller that waits for an answer has hung up, or has outstayed its token."""
    expires = caller_in(context).expires
    return (expires is not None and expires < time.time()) or await context.state["request"].is_disconnected()


@contextmanager
def answering(params: Proto) -> Generator[None]:
    """The SDK would send any other exception's own text, which can name addresses and workflow ids."""
    try:
        validate_proto_required_fields(params)
        yield
    except A2AError:
        raise
    except InvalidInput as error:
        raise InvalidParamsError(str(error)) from None
    except (WakefulError, TimeoutError) as error:
        raise InternalError(refusal_for(error).message) from None
    except Exception:
        _log.exception("an A2A request failed")
        raise InternalError("The gateway failed. Its log says why.") from None


def silence_sdk() -> None:
    """Its server logs whole requests, and the values that it cannot parse. Either may hold credentials."""
    for name in ("a2a.server.routes", "a2a.utils.error_handlers", "a2a.utils.version_validator"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
