"""Live events. A process's subscribers share their queries, so the load grows with chats, not subscribers."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from ..protocol.events import Event
from . import events
from .database import Database
from .errors import StoreError
from .tables import chats

_POLL_SECONDS = 0.02
_RETRY_SECONDS = 0.5


@dataclass
class _Followed:
    subscribers: int = 0
    latest: int = 0
    advanced: asyncio.Event = field(default_factory=asyncio.Event)
    pages: dict[int | None, asyncio.Task[list[Event]]] = field(
        default_factory=dict[int | None, asyncio.Task[list[Event]]]
    )


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._followed: dict[str, _Followed] = {}
        self._poller: asyncio.Task[None] | None = None

    async def follow(self, chat_id: str, after: int | None, *, live: bool) -> AsyncGenerator[Event]:
        """Stored events, then new ones as they come. It holds one page at most, and outlasts an outage."""
        chat = self._followed.setdefault(chat_id, _Followed())
        chat.subscribers += 1
        if live and (self._poller is None or self._poller.done()):
            self._poller = asyncio.create_task(self._poll())
        try:
            while True:
                known = chat.latest
                try:
                    page = await self._page(chat_id, chat, after)
                except StoreError:
                    if not live:
                        raise
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                for event in page:
                    after = event.cursor
                    yield event
                if len(page) < events.PAGE and not live:
                    return
                while len(page) < events.PAGE and chat.latest <= max(known, after or 0):
                    await chat.advanced.wait()
        finally:
            chat.subscribers -= 1
            if not chat.subscribers:
                del self._followed[chat_id]

    def advance(self, chat_id: str, cursor: int) -> None:
        chat = self._followed.get(chat_id)
        if chat is not None and cursor > chat.latest:
            # A read in flight may be older than this cursor, so nobody new may join it.
            chat.latest, chat.pages = cursor, {}
            chat.advanced.set()
            chat.advanced = asyncio.Event()

    async def close(self) -> None:
        if self._poller is not None:
            self._poller.cancel()
            await asyncio.wait([self._poller])

    async def _page(self, chat_id: str, chat: _Followed, after: int | None) -> list[Event]:
        pages = chat.pages
        if after not in pages:
            pages[after] = asyncio.create_task(self._database.read(lambda c: events.page(c, chat_id, after)))
            pages[after].add_done_callback(
                lambda task: (pages.pop(after), task.cancelled() or task.exception())
            )
        return await asyncio.shield(pages[after])

    async def _poll(self) -> None:
        while self._followed:
            ids = list(self._followed)
            with suppress(StoreError):
                for chat_id, cursor in await self._database.read(lambda c, ids=ids: _cursors(c, ids)):
                    self.advance(chat_id, cursor)
            await asyncio.sleep(_POLL_SECONDS)


def _cursors(connection: Connection, ids: list[str]) -> list[tuple[str, int]]:
    rows = connection.execute(select(chats.c.id, chats.c.cursor).where(chats.c.id.in_(ids)))
    return [(row.id, row.cursor) for row in rows]
