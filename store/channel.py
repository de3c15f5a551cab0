"""PostgreSQL's LISTEN and NOTIFY, which tell other processes that a chat has new events.

A transaction that notifies holds one lock for the whole server until it is on disk, which would make
steps commit one by one. So notifications follow the commit, in batches, and a listener also polls at times.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL

from .errors import StoreError

if TYPE_CHECKING:
    from psycopg import AsyncConnection

Receive = Callable[[Callable[[str, int], None], float], Awaitable[None]]

_BATCH_SECONDS = 0.005


class Channel:
    def __init__(self, url: URL) -> None:
        self._url = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._untold: dict[str, int] = {}
        self._teller: asyncio.Task[None] | None = None
        self._connection: AsyncConnection[Any] | None = None
        self._closed = False

    def tell(self, cursors: dict[str, int]) -> None:
        for chat_id, cursor in cursors.items():
            self._untold[chat_id] = max(cursor, self._untold.get(chat_id, 0))
        if not self._closed and (self._teller is None or self._teller.done()):
            self._teller = asyncio.create_task(self._tell())

    async def _tell(self) -> None:
        while self._untold:
            payloads = [json.dumps(each) for each in self._untold.items()]
            self._untold = {}
            # The first try may only find out that the server has restarted.
            if not await self._send(payloads):
                await self._send(payloads)
            await asyncio.sleep(_BATCH_SECONDS)

    async def _send(self, payloads: list[str]) -> bool:
        import psycopg

        with suppress(psycopg.Error):
            if self._connection is None or self._connection.closed:
                self._connection = await psycopg.AsyncConnection.connect(self._url, autocommit=True)
            notify = "SELECT pg_notify('wakeful', payload) FROM unnest(%s::text[]) AS payload"
            await self._connection.execute(notify, [payloads])
            return True
        return False

    @asynccontextmanager
    async def listening(self) -> AsyncGenerator[Receive]:
        """Gives a function that passes on each chat and cursor that it hears of, for some seconds."""
        import psycopg

        try:
            async with await psycopg.AsyncConnection.connect(self._url, autocommit=True) as connection:
                await connection.execute("LISTEN wakeful")

                async def receive(advance: Callable[[str, int], None], seconds: float) -> None:
                    async for notice in connection.notifies(timeout=seconds):
                        with suppress(ValueError, TypeError):  # Anybody may write to a channel.
                            advance(*json.loads(notice.payload))

                yield receive
        except psycopg.Error as error:
            raise StoreError(f"Listening for events failed: {error}") from None

    async def close(self) -> None:
        self._closed = True
        if self._teller is not None:
            await asyncio.wait([self._teller], timeout=1)
            self._teller.cancel()
            await asyncio.wait([self._teller])
        if self._connection is not None:
            await self._connection.close()
