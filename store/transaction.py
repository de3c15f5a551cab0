"""A write to one chat, under the lock on its row. The lock is what makes cursors commit in order."""

import time
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from ..protocol.events import Event, StateChanged
from ..protocol.status import State
from ..protocol.wire import Json
from .database import note_cursor
from .prepared import Prepared
from .tables import chats, events


@dataclass
class ChatRow:
    id: str
    life: str
    agent: str | None
    parent: str | None
    root: str
    settings: str
    head: str | None
    turns: int
    usage: Json | None
    state: State
    state_at: float
    cursor: int
    appended: int
    max_tokens: int | None
    tree_tokens: int
    delegations: int


_ROW = select(*(chats.c[field.name] for field in fields(ChatRow))).where(chats.c.id == bindparam("chat"))
_READ = Prepared(_ROW)
_LOCK = Prepared(_ROW.with_for_update())
_SAVE = Prepared(update(chats).where(chats.c.id == bindparam("chat")))
_ADD_EVENTS = Prepared(insert(events))
# The columns that are indexed change only when a chat is opened, which writes them itself.
_SAVED = [field.name for field in fields(ChatRow) if field.name not in ("id", "parent", "root")]


def read_row(connection: Connection, chat_id: str, *, lock: bool = False) -> ChatRow | None:
    row = (_LOCK if lock else _READ).row(connection, {"chat": chat_id})
    return ChatRow(*row) if row else None


class ChatTransaction:
    """Changes to `row`, and the events emitted, are written as the transaction ends."""

    def __init__(self, connection: Connection, row: ChatRow, now: datetime) -> None:
        self.connection = connection
        self.row = row
        self.now = now
        self._events: list[dict[str, Any]] = []

    def emit(self, event: Event, key: str | None = None) -> int:
        self.row.cursor += 1
        body = event.model_dump(mode="json", exclude_none=True, exclude={"cursor", "at"})
        self._events.append(
            {
                "chat_id": self.row.id,
                "cursor": self.row.cursor,
                "key": key,
                "type": event.type,
                "at": time.time(),
                "body": body,
            }
        )
        return self.row.cursor

    def announce(self, state: State) -> None:
        """Record the chat's state, unless the workflow has said something since it asked for this work."""
        if self.now.timestamp() < self.row.state_at:
            return
        self.row.state_at = self.now.timestamp()
        if state != self.row.state:
            self.row.state = state
            self.emit(StateChanged(state=state))

    def flush_events(self) -> None:
        if self._events:
            _ADD_EVENTS.write(self.connection, self._events)
            self._events = []
            note_cursor(self.connection, self.row.id, self.row.cursor)

    def finish(self) -> None:
        self.flush_events()
        values = {name: getattr(self.row, name) for name in _SAVED}
        _SAVE.write(self.connection, values | {"chat": self.row.id, "updated_at": time.time()})
