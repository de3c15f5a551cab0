"""Live events. A process's subscribers share their queries, so the load grows with chats, not subscribers."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select

from ..protocol.events import Event
from . import events
from .channel import Channel
from .database import Database
from .errors import StoreError, WrongKey
from .tables import chats

_POLL_SECONDS = 0.02
_RETRY_SECONDS = 0.5
RECHECK_SECONDS = 2.0
_CURSORS = select(chats.c.id, chats.c.cursor).where(chats.c.id.in_(bindparam("ids", expanding=True)))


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
        self._channel = None if database.is_sqlite else Channel(database.url)
        database.on_commit = self._committed

    async def follow(self, chat_id: str, after: int | None, *, live: bool) -> AsyncGenerator[Event]:
        """Stored events, then new ones as they come. It holds one page at most, and outlasts an outage."""
        chat = self._followed.setdefault(chat_id, _Followed())
        chat.subscribers += 1
        if live and (self._poller is None or self._poller.done()):
            self._poller = asyncio.create_task(self._watch())
        try:
            while True:
                known = chat.latest
                try:
                    page = await self._page(chat_id, chat, after)
                except StoreError as error:
                    if not live or isinstance(error, WrongKey):
                        raise
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                if page:
                    self.advance(chat_id, page[-1].cursor)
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

    def _committed(self, cursors: dict[str, int]) -> None:
        for chat_id, cursor in cursors.items():
            self.advance(chat_id, cursor)
        if self._channel is not None:
            self._channel.tell(cursors)

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close()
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

    async def _watch(self) -> None:
        """Learn of other processes' writes: by notifications on PostgreSQL, and by polling on SQLite."""
        while self._followed:
            with suppress(StoreError):
                if self._channel is None:
                    await self._poll()
                else:
                    await self._listen(self._channel)
            await asyncio.sleep(_POLL_SECONDS if self._channel is None else _RETRY_SECONDS)

    async def _listen(self, channel: Channel) -> None:
        async with channel.listening() as receive:
            while self._followed:
                # For what was written before we listened, or by a process that died before it could tell.
                await self._poll()
                await receive(self.advance, RECHECK_SECONDS)

    async def _poll(self) -> None:
        ids = list(self._followed)
        begun = {id for id, chat in self._followed.items() if chat.latest}
        for chat_id, cursor in (await self._database.read(lambda c: _cursors(c, ids, begun))).items():
            self.advance(chat_id, cursor)


def _cursors(connection: Connection, ids: list[str], begun: set[str]) -> dict[str, int]:
    found = {
        row.id: row.cursor
        for start in range(0, len(ids), 5_000)
        for row in connection.execute(_CURSORS, {"ids": ids[start : start + 5_000]})
    }
    return found | {deleted: events.latest_cursor(connection, deleted) for deleted in begun - found.keys()}
