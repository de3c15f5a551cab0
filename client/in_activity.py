"""The worker's own client, for the activities that users and skills bring."""

from contextvars import ContextVar

from ..protocol.errors import WakefulError
from .wakeful import Wakeful

CLIENT: ContextVar[Wakeful] = ContextVar("wakeful_client")


def activity_client() -> Wakeful:
    """In an activity of your own, what `ctx.client` is in a tool."""
    if (client := CLIENT.get(None)) is None:
        raise WakefulError("activity_client() works only in an activity on a Wakeful worker. Use connect().")
    return client
