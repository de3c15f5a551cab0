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
    """Get one from `connect`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def temporal(self) -> Client:
        return self._connection.temporal

    @property
    def task_queue(self) -> str:
        return self._connection.settings.task_queue

    @property
    def records(self) -> Records:
        return Records(self._connection)

    @property
    def bulk(self) -> Bulk:
        return Bulk(self._connection)

    def chat(self, id: str, **start: Unpack[StartFields]) -> Chat:
        """A handle, with no I/O. The fields count only if a message through it starts the chat."""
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
        """The store's chats that meet the filter: the newest first or, by `activity`, the last to change.

        For the next page, pass the last chat as `before`. Its id will do, unless the order has moved it.
        With `attention`, a delegation is listed too, unless all that it needs shows on its parent.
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
            caller: As its chats were started with it, or its `id`.
            dry_run: Only count what the store has.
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
        """The ledger's totals: days in order, and anything else dearest first. It needs no worker.

        Args:
            by: `root` counts a delegation with the chat at the top of its tree.
            since: A time, a date, or how long ago. Text may be "2026-12-01", "today" or "7d".
            until: Likewise. It is left out.
            caller: Only this caller's chats.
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
        task_queue: In place of `WAKEFUL_TASK_QUEUE`.
        db: In place of `WAKEFUL_DB`.
        worker_timeout: Seconds after which a call that needs a worker raises `NoWorker` if none is
            polling. One that has died is noticed after 15. None waits for one.
    """
    settings = Settings.load(task_queue=task_queue, db=db)
    connection = Connection(temporal or await connect_to_temporal(), settings, worker_timeout)
    try:
        yield Wakeful(connection)
    finally:
        await connection.close()
