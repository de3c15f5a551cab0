"""A write to one chat, under the lock on its row. The lock is what makes cursors commit in order."""

import time
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from ...protocol.events import EVENT, Event, StateChanged
from ...protocol.status import State
from ...protocol.wire import Json
from ..sql.database import notify_on_commit
from ..sql.prepared import Prepared
from ..sql.tables import chats, events
from . import silence


@dataclass
class ChatRow:
    id: str
    life: str
    run: str | None
    run_at: float | None
    agent: str | None
    parent: str | None
    root: str
    settings: str
    head: str | None
    branch: int | None
    folder: str | None
    turns: int
    usage: Json | None
    state: State
    state_at: float
    attention: str | None
    needs: int
    wakes_at: float | None
    longest_call: float | None
    stuck_at: float | None
    cursor: int
    appended: int
    max_tokens: int | None
    tree_tokens: int
    delegations: int
    updated_at: float


_ROW = select(*(chats.c[field.name] for field in fields(ChatRow))).where(chats.c.id == bindparam("chat"))
_READ = Prepared(_ROW)
_LOCK = Prepared(_ROW.with_for_update())
_SAVE = Prepared(update(chats).where(chats.c.id == bindparam("chat")))
ADD_EVENTS = Prepared(insert(events))
# `parent` and `root` change only when a chat is opened, which writes them itself.
_SAVED = [field.name for field in fields(ChatRow) if field.name not in ("id", "parent", "root")]


def read_row(connection: Connection, chat_id: str, *, lock: bool = False) -> ChatRow | None:
    row = (_LOCK if lock else _READ).row(connection, {"chat": chat_id})
    return ChatRow(*row) if row else None


def event_of(row: Any, body: Json) -> Event:
    return EVENT.validate_python(body | {"cursor": row.cursor, "at": datetime.fromtimestamp(row.at, UTC)})


def event_row(chat_id: str, cursor: int, event: Event, key: str | None = None) -> dict[str, Any]:
    body = event.model_dump(mode="json", exclude_none=True, exclude={"cursor", "at"})
    return {
        "chat_id": chat_id,
        "cursor": cursor,
        "key": key,
        "type": event.type,
        "at": time.time(),
        "body": body,
    }


class ChatTransaction:
    """Changes to `row`, and the events emitted, are written as the transaction ends."""

    def __init__(self, connection: Connection, row: ChatRow, now: datetime) -> None:
        self.connection = connection
        self.row = row
        self.now = now
        self._events: list[dict[str, Any]] = []

    def emit(self, event: Event, key: str | None = None) -> int:
        self.row.cursor += 1
        self._events.append(event_row(self.row.id, self.row.cursor, event, key))
        return self.row.cursor

    def announce(self, state: State, wakes_at: datetime | None = None) -> None:
        """Record the chat's state, unless the workflow has said something since it asked for this work."""
        if self.now.timestamp() < self.row.state_at:
            return
        self.row.state_at = self.now.timestamp()
        self.row.wakes_at = wakes_at and wakes_at.timestamp()
        if state != self.row.state:
            self.row.state = state
            self.emit(StateChanged(state=state))

    def flush_events(self) -> None:
        if self._events:
            ADD_EVENTS.write(self.connection, self._events)
            self._events = []
            notify_on_commit(self.connection, self.row.id, self.row.cursor)

    def finish(self) -> None:
        self.flush_events()
        row, now = self.row, time.time()
        row.stuck_at = silence.stuck_at(row.state, row.wakes_at, row.longest_call, now)
        values = {name: getattr(row, name) for name in _SAVED}
        _SAVE.write(self.connection, values | {"chat": row.id, "updated_at": now})
