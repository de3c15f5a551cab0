"""The way in to every chat on a task queue."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Unpack

from pydantic import JsonValue
from temporalio.client import Client

from ..protocol.status import ChatInfo
from .arguments import StartFields
from .chat import Chat
from .connection import Connection, connect_to_temporal
from .errors import ChatNotFound, InvalidInput, calling_temporal
from .records import Records
from .settings import Settings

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

    def chat(self, id: str, **start: Unpack[StartFields]) -> Chat:
        """A handle, with no I/O. The fields count only if a message through it starts the chat."""
        return Chat(self._connection, id, start)

    async def chats(
        self,
        *,
        limit: int = 100,
        before: str | None = None,
        caller: JsonValue = None,
        delegations: bool = False,
    ) -> list[ChatInfo]:
        """The store's chats, newest first. For the next page, pass the last one's id as `before`."""
        from ..store import chats

        if not 1 <= limit <= _MOST_LISTED:
            raise InvalidInput(f"limit must be 1 to {_MOST_LISTED}. Page on with `before`.")
        store = await self._connection.store()
        found = await store.read(
            lambda c: chats.listing(c, limit=limit, before=before, caller=caller, delegations=delegations)
        )
        for start in range(0, len(found), 20):
            await asyncio.gather(*(self._correct(chat) for chat in found[start : start + 20]))
        return found

    async def _correct(self, chat: ChatInfo) -> None:
        """A terminated workflow had no chance to tell the store."""
        try:
            with calling_temporal(chat.id):
                if (
                    chat.state != "closed"
                    and (await self.temporal.get_workflow_handle(chat.id).describe()).close_time
                ):
                    chat.state = "closed"
        except ChatNotFound:
            chat.state = "closed"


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
            polling. None waits for one.
    """
    settings = Settings.load(task_queue=task_queue, db=db)
    connection = Connection(temporal or await connect_to_temporal(), settings, worker_timeout)
    try:
        yield Wakeful(connection)
    finally:
        await connection.close()
