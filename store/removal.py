"""Deleting a chat. What its forks still need moves to a row of remains, which goes with the last fork."""

import re
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, Table, delete, insert, select, update

from . import chats, entries, search, skill_state, tables
from .database import note_cursor
from .tables import REMAINS
from .upserts import Upsert

_BURY = Upsert(tables.deleted, replace=True)
_BLOB_ID = re.compile(r"\b[0-9a-f]{32}\b")
_CHATS = tables.chats.c


def delete_chat(connection: Connection, chat_id: str) -> bool:
    """Delete a chat and its delegations, in the caller's write transaction. False if there was no such chat.

    A caller's skill state is not the chat's, and stays.
    """
    return any([_delete(connection, id) for id in reversed(family(connection, chat_id))])  # noqa: C419


def family(connection: Connection, chat_id: str) -> list[str]:
    """The chat, then its delegations, each after its parent."""
    root = select(_CHATS.root).where(_CHATS.id == chat_id).scalar_subquery()
    children: dict[str | None, list[str]] = {}
    for row in connection.execute(select(_CHATS.id, _CHATS.parent).where(_CHATS.root == root)):
        children.setdefault(row.parent, []).append(row.id)
    found = [chat_id]
    for id in found:
        found += children.pop(id, [])
    return found


def _lock(connection: Connection, chat_id: str) -> Any:
    columns = select(_CHATS.state, _CHATS.cursor, _CHATS.source, _CHATS.appended)
    return connection.execute(columns.where(_CHATS.id == chat_id).with_for_update()).first()


def _delete(connection: Connection, chat_id: str) -> bool:
    row = _lock(connection, chat_id)
    if row is not None and row.state != REMAINS:
        # A later chat of this id counts on from here, so that no old cursor is ever taken for one of its own.
        _BURY(connection, {"id": chat_id, "cursor": row.cursor + 1})
        note_cursor(connection, chat_id, row.cursor + 1)
    found = row is not None
    # Even a chat that never began may have been sent an attachment.
    _remove(connection, chat_id, row)
    while row is not None and (source := row.source) is not None:
        row = _lock(connection, source)
        if row is None or row.state != REMAINS:
            break
        _remove(connection, source, row)
    return found


def _remove(connection: Connection, chat_id: str, row: Any) -> None:
    search.clear(connection, chat_id)
    if row is not None:
        _leave_to_forks(connection, chat_id, row)
    for table in tables.metadata.sorted_tables:
        if "chat_id" in table.c:
            connection.execute(delete(table).where(table.c.chat_id == chat_id))
    state = tables.skill_state
    connection.execute(delete(state).where(state.c.owner == skill_state.of_chat(chat_id)))
    connection.execute(delete(tables.chats).where(_CHATS.id == chat_id))


def _leave_to_forks(connection: Connection, chat_id: str, row: Any) -> None:
    turns, tree = tables.turns, tables.entries
    forks = select(_CHATS.id).where(_CHATS.source == chat_id)
    origins = set(
        connection.scalars(select(turns.c.head).where(turns.c.chat_id.in_(forks), turns.c.number == 0))
    )
    if not origins:
        return
    own = connection.execute(select(tree.c.id, tree.c.parent).where(tree.c.chat_id == chat_id))
    parents = {entry.id: entry.parent for entry in own}
    needed: list[str] = []
    for id in origins:
        while id in parents:
            needed.append(id)
            id = parents.pop(id)  # noqa: PLW2901
    remains = f"deleted-{entries.new_id()}"
    kept = {"state": REMAINS, "source": row.source, "appended": row.appended}
    connection.execute(insert(tables.chats), chats.blank_row(remains) | kept)
    connection.execute(update(tables.chats).where(_CHATS.source == chat_id).values(source=remains))

    def move(table: Table, *which: Any, **values: Any) -> None:
        statement = update(table).where(table.c.chat_id == chat_id, *which)
        connection.execute(statement.values(chat_id=remains, **values))

    move(turns, turns.c.number == 0)
    for id in needed:
        body = connection.execute(select(tree.c.body).where(tree.c.id == id)).scalar_one()
        move(tree, tree.c.id == id, body=body | {"chat_id": remains})
        # A long result names the blob that holds the rest of it.
        for blob in set(_BLOB_ID.findall(to_json(body).decode())):
            move(tables.blobs, tables.blobs.c.id == blob)
