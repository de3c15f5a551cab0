"""What a client call can raise, besides the store's errors."""

from collections.abc import Generator
from contextlib import contextmanager

from temporalio.service import RPCError, RPCStatusCode

from ..protocol.errors import WakefulError
from ..protocol.prompts import Reply
from ..protocol.wire import explain


class InvalidInput(WakefulError, ValueError):
    """An argument is malformed. Nothing was sent."""


class ChatNotFound(WakefulError):
    """The chat was never started or, for a control, has ended."""


class Unavailable(WakefulError):
    """Temporal cannot be reached, or refused the request."""


class NoWorker(Unavailable):
    """No worker polls the task queue."""


class Unanswered(NoWorker):
    """Temporal still lists a worker, but none answers."""


class NoOutput(WakefulError):
    """An `ask` with `output=` ended without a valid object. `reply` says how."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply
        """The prompt's reply, with its outcome and any error."""


def is_not_running(error: RPCError) -> bool:
    return error.status == RPCStatusCode.NOT_FOUND and not error.message.lower().startswith("namespace")


@contextmanager
def checking(what: str) -> Generator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidInput(f"Invalid {what}: {explain(error)}.") from None


@contextmanager
def calling_temporal(chat_id: str) -> Generator[None]:
    try:
        yield
    except RPCError as error:
        if is_not_running(error):
            raise ChatNotFound(f'Chat "{chat_id}" is not running. Send it a prompt to start it.') from None
        raise Unavailable(f"Temporal did not take the request: {error.message}") from error


def not_in_store(chat_id: str, database: str) -> ChatNotFound:
    return ChatNotFound(f'There is no chat "{chat_id}" in {database}.')
