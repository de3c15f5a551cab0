"""The event table: reading it by cursor, and what becomes of a step's deltas."""

from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, update

from ...protocol.events import Event
from ..chat.transaction import ChatRow, ChatTransaction, event_of
from ..errors import CursorError
from ..sql.columns import SECRETS
from ..sql.prepared import Prepared
from ..sql.tables import chats, deleted, events

PAGE = 500

_AFTER = (events.c.chat_id == bindparam("chat")) & (events.c.cursor > bindparam("after"))
_IS_DELTA = events.c.type.in_(["text_delta", "thinking_delta"])
_PAGE = (
    select(events.c.cursor, events.c.at, events.c.body).where(_AFTER).order_by(events.c.cursor).limit(PAGE)
)
_DELTAS = select(events.c.cursor, events.c.body).where(_AFTER, _IS_DELTA).order_by(events.c.cursor)
_DELETE_DELTAS = delete(events).where(_AFTER, _IS_DELTA)
_DELETE_RANGE = delete(events).where(_AFTER, events.c.cursor < bindparam("before"))
_REWRITE = update(events).where(events.c.chat_id == bindparam("chat"), events.c.cursor == bindparam("last"))
_BOUNDS = select(chats.c.first_cursor, chats.c.pruned, chats.c.cursor).where(chats.c.id == bindparam("chat"))
_DELETED = select(deleted.c.cursor).where(deleted.c.id == bindparam("chat"))
_KEY = Prepared(
    select(events.c.cursor).where(events.c.chat_id == bindparam("chat"), events.c.key == bindparam("key"))
)
_KEYS = select(events.c.key).where(
    events.c.chat_id == bindparam("chat"), events.c.key.in_(bindparam("keys", expanding=True))
)


def known_keys(tx: ChatTransaction, keys: list[str]) -> set[str]:
    if len(keys) == 1:
        return set(keys) if _KEY.row(tx.connection, {"chat": tx.row.id, "key": keys[0]}) else set()
    found = set(tx.connection.scalars(_KEYS, {"chat": tx.row.id, "keys": keys}))
    return {key for key in keys if found and SECRETS[tx.connection.dialect].hash(key) in found}


def _bounds(connection: Connection, chat_id: str) -> tuple[int, int, int]:
    if row := connection.execute(_BOUNDS, {"chat": chat_id}).first():
        return row.first_cursor, row.pruned, row.cursor
    last = connection.scalar(_DELETED, {"chat": chat_id}) or 0
    return last, last, last


def latest_cursor(connection: Connection, chat_id: str) -> int:
    return _bounds(connection, chat_id)[2]


def settled_cursor(connection: Connection, row: ChatRow) -> int:
    """The latest cursor, or the one before a step that has begun and not yet ended."""
    last = connection.execute(
        select(events.c.cursor, events.c.type)
        .where(events.c.chat_id == row.id, events.c.cursor <= row.cursor)
        .where(events.c.type.in_(["step_started", "step_ended", "turn_ended"]))
        .order_by(events.c.cursor.desc())
        .limit(1)
    ).first()
    return last.cursor - 1 if last and last.type == "step_started" else row.cursor


def page(connection: Connection, chat_id: str, after: int | None) -> list[Event]:
    """The next events after a cursor, or from the oldest that is kept."""
    rows = connection.execute(_PAGE, {"chat": chat_id, "after": after or 0}).all()
    first, pruned, latest = _bounds(connection, chat_id)
    if after and 0 < after < first:
        raise CursorError(
            f'Cursor {after} is of a chat "{chat_id}" that was deleted. Follow its events with no cursor.'
        )
    if after is not None and not pruned <= (after or first) <= latest:
        why = "has been pruned" if 0 <= after < pruned else "is not one of its cursors"
        raise CursorError(
            f'Cursor {after} of chat "{chat_id}" {why}: it has {pruned} to {latest}. '
            "Read the transcript, then follow its events with no cursor."
        )
    return [_event(row, after or 0) for row in rows]


def _event(row: Any, after: int) -> Event:
    body = row.body
    if lengths := body.pop("lengths", None):
        seen = max(0, after - (row.cursor - len(lengths)))
        body["text"] = body["text"][sum(lengths[:seen]) :]
    return event_of(row, body)


def streamed_text(tx: ChatTransaction, after: int) -> str:
    rows = tx.connection.execute(_DELTAS, {"chat": tx.row.id, "after": after})
    return "".join(row.body["text"] for row in rows if row.body["type"] == "text_delta")


def delete_deltas(tx: ChatTransaction, after: int) -> None:
    tx.flush_events()
    tx.connection.execute(_DELETE_DELTAS, {"chat": tx.row.id, "after": after})


def merge_deltas(tx: ChatTransaction, after: int) -> None:
    """Make one row of each unbroken run of deltas, once their message is whole.

    The row keeps the length of each piece, so a subscriber whose cursor is inside the run gets the rest.
    """
    tx.flush_events()
    runs: list[list[Any]] = []
    for row in tx.connection.execute(_DELTAS, {"chat": tx.row.id, "after": after}):
        if runs and (runs[-1][-1].cursor, runs[-1][-1].body["type"]) == (row.cursor - 1, row.body["type"]):
            runs[-1].append(row)
        else:
            runs.append([row])
    for run in (run for run in runs if len(run) > 1):
        pieces = [row.body["text"] for row in run]
        body = run[-1].body | {"text": "".join(pieces), "lengths": [len(piece) for piece in pieces]}
        chat, last = tx.row.id, run[-1].cursor
        tx.connection.execute(_DELETE_RANGE, {"chat": chat, "after": run[0].cursor - 1, "before": last})
        tx.connection.execute(_REWRITE, {"chat": chat, "last": last, "body": body})
