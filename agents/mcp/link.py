"""What a worker keeps for one server: its connection, its tools, and how it last failed."""

import asyncio
import importlib
import time
from collections.abc import Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...protocol.wire import Json
from .failures import Failure, Fate
from .forms import Caller
from .redaction import Redactor
from .servers import McpServer

if TYPE_CHECKING:
    from .connection import Connection
    from .offers import Offer

FRESH_SECONDS = 60
"""Past this age a list is read again even in mid-turn, since the turn may have begun on another worker."""
SLOW_SECONDS = 3
"""A server that took this long to fail is tried in the background from then on, until it answers."""


class Link:
    def __init__(self, server: McpServer, *, asks: bool = False) -> None:
        self._server = server
        self._asks = asks
        self.redact = Redactor(server)
        self._connections: list[Connection] = []
        self._listing: asyncio.Task[None] | None = None
        self._offers: list[Offer] | None = None
        self._failure: str | None = None
        self._slow = False
        self._listed_at = -float("inf")
        self._users = 0
        self._used_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._users else time.monotonic() - self._used_at

    async def offers(self, refresh: bool) -> "tuple[list[Offer], str | None]":
        """The server's tools, and why it is unavailable if it is."""
        with self._in_use():
            if refresh or time.monotonic() - self._listed_at > FRESH_SECONDS:
                if self._listing is None or self._listing.done():
                    self._listing = asyncio.create_task(self._list())
                if not self._slow:
                    await asyncio.wait([self._listing])  # Shared, so one chat's abort must not cancel it.
                if refresh and self._failure:
                    # Tools are withdrawn only as a turn begins. In mid-turn, a call gets the error.
                    self._offers = None
            return self._offers or [], self._failure

    async def call(self, name: str, arguments: Json, caller: Caller | None = None) -> Json:
        with self._in_use():
            old = self._current()
            if caller and old and old.elicitations and old.elicitations.is_taken(caller.chat_id):
                # A person may take long, and all that time the two chats' elicitations would look alike.
                old.retire()
            connection = await self._open()
            try:
                return await connection.call(name, arguments, caller)
            except Failure as failure:
                if failure.fate is not Fate.NOT_SENT or connection.usable:
                    raise
            # The server had restarted, and forgotten our session.
            return await (await self._open()).call(name, arguments, caller)

    async def close(self) -> None:
        tasks = [connection.task for connection in self._connections]
        if self._listing:
            self._listing.cancel()
            tasks.append(self._listing)
        for connection in self._connections:
            connection.close()
        if tasks:
            await asyncio.wait(tasks)

    @contextmanager
    def _in_use(self) -> Generator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._used_at = time.monotonic()

    def _current(self) -> "Connection | None":
        return self._connections[-1] if self._connections and self._connections[-1].usable else None

    def _connection(self) -> "Connection":
        from .connection import Connection

        if not self._current():
            self._connections = [old for old in self._connections if not old.task.done()]
            self._connections.append(Connection(self._server, self.redact, asks=self._asks))
        return self._connections[-1]

    async def _open(self) -> "Connection":
        connection = self._connection()
        try:
            async with asyncio.timeout(self._server.connect_seconds):
                await connection.opened()
        except TimeoutError:
            connection.retire()
            raise Failure(self._silence()) from None
        return connection

    async def _list(self) -> None:
        # The SDK takes a second or so to import, which would stall every chat on this worker.
        await asyncio.to_thread(_import_sdk)
        from .offers import offers_of

        started = time.monotonic()
        try:
            async with asyncio.timeout(self._server.connect_seconds):
                listed = await self._fetch()
        except (Failure, TimeoutError) as error:
            silent = isinstance(error, TimeoutError)
            self._failure = self._silence() if silent else str(error)
            self._slow = silent or time.monotonic() - started > SLOW_SECONDS
        else:
            self._offers = await asyncio.to_thread(offers_of, listed)
            self._failure, self._slow = None, False
        self._listed_at = time.monotonic()

    async def _fetch(self) -> list[Json]:
        reused = self._current() is not None
        connection = self._connection()
        try:
            return await connection.list_tools()
        except BaseException as error:
            connection.retire()
            if not (reused and isinstance(error, Failure)):
                raise
        return await self._fetch()  # The old connection may have died while idle, so try a new one.

    def _silence(self) -> str:
        return (
            f"it did not answer within {self._server.connect_seconds:g} s. "
            "If it is only slow to start, raise its connect_timeout"
        )


def _import_sdk() -> None:
    for module in (".connection", ".offers"):
        importlib.import_module(module, __package__)
