"""Routes that page through what a chat has stored."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel
from sqlalchemy import Connection, select

from ..client.errors import ChatNotFound, checking
from ..client.lookups import settings_of
from ..protocol.acts import Act
from ..protocol.events import Event
from ..protocol.transcript import Branch, Entry
from ..protocol.wire import Json, Name
from ..store.chat import acts as stored_acts
from ..store.chat import entries, reading
from ..store.chat.transaction import event_of, read_row
from ..store.events import event_log
from ..store.sql.tables import events
from .backend import Readable, TheBackend, TheCaller, routes

router = routes("reading")

LARGEST = 2**53
_PAGE_BYTES = 16_000_000
_ENTRIES_A_READ = 6
Limit = Annotated[int, Query(ge=1, le=500)]


class TranscriptPage(BaseModel):
    entries: list[Entry]
    more: bool
    """There are older entries: pass the first one's id as `before`."""
    cursor: int
    """The events after it are those that the transcript lacks, a step in mid-stream from its start."""


class TimelinePage(BaseModel):
    events: list[Event]
    more: bool


class ActsPage(BaseModel):
    acts: list[Act]
    more: bool
    """There are older acts: pass the first one's cursor as `before`."""


@router.get("/chats/{chat_id}/transcript")
async def transcript(
    found: Readable,
    backend: TheBackend,
    caller: TheCaller,
    limit: Limit = 100,
    before: Annotated[Name | None, Query(description="Only entries older than this one.")] = None,
    after: Annotated[
        Name | None, Query(description="Only entries newer than this one, if it is met.")
    ] = None,
    turn: Annotated[int | None, Query(ge=0, le=LARGEST, description="Up to the end of this turn.")] = None,
) -> TranscriptPage:
    """The last `limit` entries, oldest first, or fewer once they pass 16 MB."""
    chat_id = found.chat.id

    def read(connection: Connection) -> TranscriptPage:
        # The head and the cursor come from one reading of the row, so they are of the same moment.
        if (row := read_row(connection, chat_id)) is None:
            return TranscriptPage(entries=[], more=False, cursor=0)
        if before is not None or turn is not None:
            last = reading.transcript(connection, chat_id, turn, before, 1)
            head = last[0].id if last else None
        else:
            head = row.head
        page = _page(connection, head, after, limit)
        for entry in page:
            entry.chat_id = caller.id_of(entry.chat_id)
        more = bool(page[0].parent) if page else after is not None and head == after
        return TranscriptPage(entries=page, more=more, cursor=event_log.settled_cursor(connection, row))

    with checking("transcript page"):
        return await (await backend.connection.store()).read(read)


def _page(connection: Connection, head: str | None, after: str | None, limit: int) -> list[Entry]:
    """A few entries at a time, since any of them may hold 30 MB of attachments."""
    page: list[Entry] = []
    room = _PAGE_BYTES
    while head is not None and head != after and len(page) < limit and room > 0:
        found = entries.path(connection, head, known=after, most=min(_ENTRIES_A_READ, limit - len(page)))
        head = None
        while found and room > 0:
            page.append(entry := found.pop())
            head, room = entry.parent, room - len(entry.model_dump_json())
    return page[::-1]


@router.get("/chats/{chat_id}/timeline")
async def timeline(
    found: Readable,
    backend: TheBackend,
    limit: Limit = 100,
    before: Annotated[int, Query(ge=0, le=LARGEST, description="Only events below this cursor.")] = LARGEST,
) -> TimelinePage:
    """The last `limit` events, oldest first, without the deltas."""
    query = (
        select(events.c.cursor, events.c.at, events.c.body)
        .where(events.c.chat_id == found.chat.id, events.c.cursor < before)
        .where(events.c.type.not_in(["text_delta", "thinking_delta"]))
        .order_by(events.c.cursor.desc())
        .limit(limit + 1)
    )
    rows = await (await backend.connection.store()).read(lambda connection: connection.execute(query).all())
    page = [event_of(row, row.body) for row in reversed(rows[:limit])]
    return TimelinePage(events=page, more=len(rows) > limit)


@router.get("/chats/{chat_id}/branches")
async def branches(found: Readable) -> list[Branch]:
    """The lines of turns that rewinds have made, oldest first."""
    with suppress(ChatNotFound):
        return await found.chat.branches()
    return []


@router.get("/chats/{chat_id}/acts")
async def acts(
    found: Readable,
    backend: TheBackend,
    limit: Limit = 100,
    before: Annotated[int | None, Query(ge=0, le=LARGEST, description="Only acts below this cursor.")] = None,
) -> ActsPage:
    """Who did what to the chat: the last `limit` acts, oldest first."""
    store = await backend.connection.store()
    page = await store.read(lambda connection: stored_acts.page(connection, found.chat.id, limit + 1, before))
    return ActsPage(acts=page[-limit:], more=len(page) > limit)


@router.get("/chats/{chat_id}/settings")
async def settings(found: Readable, backend: TheBackend, caller: TheCaller) -> Json:
    """The chat's own settings, of those that the caller may set. For any other, the agent's counts."""
    store = await backend.connection.store()
    with suppress(ChatNotFound):
        given = (await store.read(lambda connection: settings_of(connection, found.chat.id))).wire()
        return {name: value for name, value in given.items() if name in backend.may_set(caller)}
    return {}
