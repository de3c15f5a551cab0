"""The way in to every chat on a task queue."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Unpack, get_args

from pydantic import JsonValue
from temporalio.client import Client

from ..protocol.costs import Cost, CostsBy
from ..protocol.filters import Order
from ..protocol.fleet import ErasureReport
from ..protocol.status import ChatInfo
from . import erasure
from .arguments import StartFields
from .bulk import Bulk
from .chat import Chat
from .connection import Connection, connect_to_temporal
from .errors import InvalidInput
from .filters import FilterFields, store_for, to_filter
from .periods import Moment, to_moment
from .records import Records
from .settings import Settings
from .status import with_terminations

if TYPE_CHECKING:
    from sqlalchemy import Connection as Database

_MOST_LISTED = 1_000


class Wakeful:
    """The client, which reaches every chat on a task queue. Get one from `connect`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def temporal(self) -> Client:
        """The Temporal client that this one uses."""
        return self._connection.temporal

    @property
    def task_queue(self) -> str:
        """The task queue on which this client starts chats."""
        return self._connection.settings.task_queue

    @property
    def records(self) -> Records:
        """JSON values in the store, by folder and key, which chats, workflows and scripts share."""
        return Records(self._connection)

    @property
    def bulk(self) -> Bulk:
        """Actions, such as a retry or a pause, on every chat that meets a filter."""
        return Bulk(self._connection)

    def chat(self, id: str, **start: Unpack[StartFields]) -> Chat:
        """Return a handle on the chat with this id, with no I/O.

        The keywords count only if a message through the handle starts the chat. They are the settings of
        `Chat.configure`, and four more: `agent` is the agent's name, `prompt` is the first prompt, `caller`
        is whom the chat belongs to, and `fork_from` is the chat whose transcript it begins with, as an id or
        as `{"chat": id, "turn": number}`.
        """
        return Chat(self._connection, id, start)

    async def chats(
        self,
        *,
        limit: int = 100,
        before: str | ChatInfo | None = None,
        delegations: bool = False,
        order: Order = "created",
        **filter: Unpack[FilterFields],
    ) -> list[ChatInfo]:
        """List the store's chats that meet a filter. It needs no worker.

        The newest come first or, with `order="activity"`, the last to change. For the next page, pass the
        last chat as `before`. Its id will do, unless the order has moved it.

        The filter is any of `state`, `agent`, `caller`, `attention` (True, or a kind or kinds) and `q` (words
        to search for). Delegations are listed only with `delegations`, or with `attention` if they need
        something that does not show on their parent.
        """
        from ..store.search import finding

        if not 1 <= limit <= _MOST_LISTED:
            raise InvalidInput(f"limit must be 1 to {_MOST_LISTED}. Page on with `before`.")
        if order not in get_args(Order):
            raise InvalidInput(f"order is {order!r:.60}. Use one of: {', '.join(get_args(Order))}.")
        store = await store_for(self._connection, which := to_filter(filter))

        def read(database: "Database") -> list[ChatInfo]:
            after = None if before is None else finding.place_of(database, before, order)
            return finding.page(
                database, which, limit=limit, order=order, after=after, delegations=delegations
            )

        return await with_terminations(self._connection, await store.read(read), which)

    async def erase(self, caller: JsonValue, *, dry_run: bool = False) -> ErasureReport:
        """Remove all that Wakeful and Temporal hold of a caller. It needs a worker, and can be repeated.

        Args:
            caller: The `caller` that its chats were started with, or only its `id`.
            dry_run: Only count what the store has, and remove nothing.
        """
        return await erasure.erase(self._connection, caller, dry_run)

    async def costs(
        self,
        *,
        by: CostsBy = "chat",
        since: Moment | None = None,
        until: Moment | None = None,
        caller: JsonValue = None,
    ) -> list[Cost]:
        """Total the ledger's requests: days in order, and anything else dearest first. It needs no worker.

        Args:
            by: What to group by. `root` counts a delegation with the chat at the top of its tree.
            since: The start: a time, a date, or how long ago. Text may be "2026-12-01", "today" or "7d".
            until: The end, in the same forms. It is not included.
            caller: Count only this caller's chats.
        """
        from ..store.chat import ledger

        if by not in get_args(CostsBy):
            raise InvalidInput(f"by is {by!r:.60}. Use one of: {', '.join(get_args(CostsBy))}.")
        now = datetime.now(UTC)
        start = None if since is None else to_moment("since", since, now)
        end = None if until is None else to_moment("until", until, now)
        if start and end and end <= start:
            raise InvalidInput("until must be later than since.")
        store = await self._connection.store()
        return await store.read(lambda connection: ledger.totals(connection, by, start, end, caller))


@asynccontextmanager
async def connect(
    temporal: Client | None = None,
    *,
    task_queue: str | None = None,
    db: str | None = None,
    worker_timeout: float | None = 5,
) -> AsyncGenerator[Wakeful]:
    """Connect to Temporal, or use a client of your own. The store is opened only if something needs it.

    Args:
        temporal: A Temporal client. By default one is made from the `TEMPORAL_*` settings.
        task_queue: The workers' task queue, in place of `WAKEFUL_TASK_QUEUE`.
        db: The store's URL, in place of `WAKEFUL_DB`.
        worker_timeout: Seconds after which a call that needs a worker raises `NoWorker` if none is
            polling. A worker that has died is noticed after 15 seconds. None waits without end.
    """
    settings = Settings.load(task_queue=task_queue, db=db)
    connection = Connection(temporal or await connect_to_temporal(), settings, worker_timeout)
    try:
        yield Wakeful(connection)
    finally:
        await connection.close()
