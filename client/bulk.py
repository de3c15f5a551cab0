"""One action on every chat that meets a filter."""

import asyncio
import builtins
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Unpack, get_args

from temporalio.common import WorkflowIDConflictPolicy

from ..protocol import limits
from ..protocol.acts import Actor
from ..protocol.controls import ById
from ..protocol.filters import BulkFilter
from ..protocol.fleet import BULK_WORKFLOW, BulkAction, BulkProgress
from ..protocol.wire import json_size, scrub
from .connection import Connection
from .errors import ChatNotFound, InvalidInput, calling_temporal, checking
from .filters import FilterFields, store_for, to_filter

if TYPE_CHECKING:
    from sqlalchemy import Connection as Database

_MOST_LISTED = 100
_POLL_SECONDS = 0.2


class Bulk:
    """Actions on every chat that meets a filter, from `Wakeful.bulk`.

    An action runs on Temporal, and so outlasts this process. The filter is that of `Wakeful.chats`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def count(self, **filter: Unpack[FilterFields]) -> int:
        """Count the chats that an action with this filter would reach."""
        from ..store.search import finding

        store = await store_for(self._connection, which := to_filter(filter, BulkFilter))
        return await store.read(lambda connection: finding.count(connection, which))

    async def start(
        self,
        action: BulkAction,
        *,
        text: str | None = None,
        id: str | None = None,
        by: str | Actor | None = None,
        at_most: int | None = None,
        **filter: Unpack[FilterFields],
    ) -> BulkProgress:
        """Begin an action on the chats that meet the filter now. With no filter, that is every chat.

        Args:
            text: What `notify` sends.
            id: The action's id. A repeat with the same id begins nothing new.
            by: Who is recorded in each chat's acts.
            at_most: Refuse if more chats than this meet the filter, such as the count that a person saw.
        """
        from ..capabilities.bulk import rows
        from ..store.search import finding

        with checking("bulk action"):
            _check(action, text)
            id = ById(id=id or f"bulk-{secrets.token_hex(6)}").id
            actor = None if by is None else Actor.model_validate(by)
        store = await store_for(self._connection, which := to_filter(filter, BulkFilter))

        def create(database: "Database") -> None:
            total = rows.create(database, id, action, actor, scrub(text), finding.ids(database, which))
            if total is not None and at_most is not None and total > at_most:
                raise InvalidInput(f"{total:,} chats match now, and not {at_most:,}. Count them again.")

        await store.database.write(create)
        if (found := await self._stored(id)).action != action:
            raise InvalidInput(f'"{id}" is the id of a bulk {found.action}. Give this one another.')
        if found.state == "running":
            with calling_temporal(id):
                await self._connection.temporal.start_workflow(
                    BULK_WORKFLOW,
                    args=[store.id, id],
                    id=_workflow_id(store.id, id),
                    task_queue=self._connection.settings.task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    static_summary=f"{action} {found.total:,} chats",
                )
        return found

    async def progress(self, id: str) -> BulkProgress:
        """Return how far an action has come. Raises `InvalidInput` if there is none with this id."""
        if (found := await self._stored(id)).state != "running" or await self._is_running(id):
            return found
        # Its workflow has ended just now, or else was terminated or never began.
        found = await self._stored(id)
        return found.model_copy(update={"state": "stopped"}) if found.state == "running" else found

    async def wait(self, id: str) -> BulkProgress:
        """Wait until an action has ended, and return its progress."""

        async def ended() -> BulkProgress:
            while (found := await self.progress(id)).state == "running":  # noqa: ASYNC110 - the store has it
                await asyncio.sleep(_POLL_SECONDS)
            return found

        return await self._connection.served(ended())

    async def stop(self, id: str) -> None:
        """Stop an action before the chats that it has not reached. Those that it is at still get it."""
        await self._stored(id)
        with suppress(ChatNotFound), calling_temporal(id):
            workflow = _workflow_id((await self._connection.store()).id, id)
            await self._connection.temporal.get_workflow_handle(workflow).signal("stop")

    async def list(self, *, limit: int = 20) -> builtins.list[BulkProgress]:
        """The latest actions, newest first."""
        from ..capabilities.bulk import rows

        if not 1 <= limit <= _MOST_LISTED:
            raise InvalidInput(f"limit must be 1 to {_MOST_LISTED}.")
        ids = await (await self._connection.store()).read(lambda connection: rows.latest(connection, limit))
        return [await self.progress(id) for id in ids]

    async def _stored(self, id: str) -> BulkProgress:
        from ..capabilities.bulk import rows

        store = await self._connection.store()
        if (found := await store.read(lambda connection: rows.progress(connection, id))) is None:
            raise UnknownBulkAction(f'There is no bulk action "{id[:200]}". `wakeful bulk ls` lists them.')
        return found

    async def _is_running(self, id: str) -> bool:
        with suppress(ChatNotFound), calling_temporal(id):
            workflow = _workflow_id((await self._connection.store()).id, id)
            described = await self._connection.temporal.get_workflow_handle(workflow).describe()
            return described.close_time is None
        return False


class UnknownBulkAction(InvalidInput):
    pass


def _workflow_id(store_id: str, id: str) -> str:
    return f"wakeful-{store_id}-{id}"


def _check(action: str, text: str | None) -> None:
    if action not in get_args(BulkAction):
        raise ValueError(f"there is no action {action!r:.60}; use one of {', '.join(get_args(BulkAction))}")
    if (action == "notify") != bool(text and text.strip()):
        raise ValueError("notify needs a text" if action == "notify" else "only notify takes a text")
    if json_size(scrub(text)) > limits.SIGNAL_BYTES:
        raise ValueError(f"the text is over {limits.SIGNAL_BYTES:,} bytes; shorten it")
