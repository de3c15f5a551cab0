"""The worker's own client, for the activities that users and skills bring."""

from contextvars import ContextVar

from ..protocol.errors import WakefulError
from .wakeful import Wakeful

CLIENT: ContextVar[Wakeful] = ContextVar("wakeful_client")


def activity_client() -> Wakeful:
    """Return the worker's own client, in an activity of yours. It is what `ctx.client` is in a tool.

    Raises `WakefulError` anywhere but in an activity on a Wakeful worker.
    """
    if (client := CLIENT.get(None)) is None:
        raise WakefulError("activity_client() works only in an activity on a Wakeful worker. Use connect().")
    return client
