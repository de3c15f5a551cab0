"""The rows of chats: making one, listing them, and what a tree of delegations shares."""

import json
import time
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from pydantic import JsonValue
from sqlalchemy import Connection, select, tuple_, update

from ..protocol.prompts import Usage
from ..protocol.status import ChatInfo
from ..protocol.wire import Json
from . import entries, search
from .tables import REMAINS, chats, deleted
from .transaction import ChatRow, ChatTransaction, read_row
from .upserts import Upsert

_CREATE = Upsert(chats, replace=False)


def owner_of(caller: JsonValue) -> str | None:
    """What identifies a caller: a string itself, an object's `id`, or else the whole value."""
    if isinstance(caller, dict) and "id" in caller:
        caller = caller["id"]
    return None if caller is None else sha256(json.dumps(caller, sort_keys=True).encode()).hexdigest()[:32]


def blank_row(chat_id: str) -> dict[str, Any]:
    now = time.time()
    counts = (
        "turns",
        "state_at",
        "cursor",
        "first_cursor",
        "pruned",
        "appended",
        "indexed",
        "tree_tokens",
        "delegations",
    )
    return dict.fromkeys(counts, 0) | {
        "id": chat_id,
        "life": "",
        "root": chat_id,
        "settings": "",
        "state": "idle",
        "index_era": entries.new_id(),
        "created_at": now,
        "updated_at": now,
    }


def create_and_lock(connection: Connection, chat_id: str) -> ChatRow:
    while (row := read_row(connection, chat_id, lock=True)) is None:
        first = connection.scalar(select(deleted.c.cursor).where(deleted.c.id == chat_id)) or 0
        _CREATE(connection, blank_row(chat_id) | dict.fromkeys(("cursor", "first_cursor", "pruned"), first))
    return row


def opening(tx: ChatTransaction) -> Json | None:
    return tx.connection.scalar(select(chats.c.opened).where(chats.c.id == tx.row.id))


def save_opening(tx: ChatTransaction, opened: Json, caller: JsonValue) -> None:
    values = {"opened": opened, "owner": owner_of(caller), "parent": tx.row.parent, "root": tx.row.root}
    this = chats.c.id == tx.row.id
    # The index's terms are made from the owner.
    if tx.row.appended and tx.connection.scalar(
        select(chats.c.owner.is_distinct_from(owner_of(caller))).where(this)
    ):
        search.clear(tx.connection, tx.row.id)
    tx.connection.execute(update(chats).where(this).values(values))


def spend(tx: ChatTransaction, usage: Usage) -> None:
    """A delegation locks its own row, then its root's, and a root never locks another, so none deadlock."""
    tx.row.usage = (Usage.model_validate(tx.row.usage or {}) + usage).wire()
    tx.row.tree_tokens += usage.total_tokens
    if tx.row.root != tx.row.id:
        spent = chats.c.tree_tokens + usage.total_tokens
        tx.connection.execute(update(chats).where(chats.c.id == tx.row.root).values(tree_tokens=spent))


def count_delegation(tx: ChatTransaction, most: int) -> bool:
    """Count one more against the whole tree, unless it has had its `most`."""
    if tx.row.root == tx.row.id:
        allowed = tx.row.delegations < most
        tx.row.delegations += allowed
        return allowed
    below_limit = update(chats).where(chats.c.id == tx.row.root, chats.c.delegations < most)
    return tx.connection.execute(below_limit.values(delegations=chats.c.delegations + 1)).rowcount == 1


def listing(
    connection: Connection,
    *,
    limit: int,
    before: str | None = None,
    caller: JsonValue = None,
    delegations: bool = False,
    chat_id: str | None = None,
) -> list[ChatInfo]:
    """Newest first. `before` is the id of the last chat of the page before."""
    names = ("id", "agent", "parent", "state", "turns", "usage", "created_at", "updated_at")
    query = select(*(chats.c[name] for name in names)).order_by(chats.c.created_at.desc(), chats.c.id.desc())
    if before is not None:
        created = connection.scalar(select(chats.c.created_at).where(chats.c.id == before))
        query = query.where(tuple_(chats.c.created_at, chats.c.id) < (created or 0.0, before))
    if caller is not None:
        query = query.where(chats.c.owner == owner_of(caller))
    if chat_id is not None:
        query = query.where(chats.c.id == chat_id)
    elif not delegations:
        query = query.where(chats.c.parent.is_(None))
    return [
        ChatInfo(
            id=row.id,
            agent=row.agent,
            parent=row.parent,
            state=row.state,
            turns=row.turns,
            usage=Usage.model_validate(row.usage or {}),
            created_at=datetime.fromtimestamp(row.created_at, UTC),
            updated_at=datetime.fromtimestamp(row.updated_at, UTC),
        )
        for row in connection.execute(query.where(chats.c.state != REMAINS).limit(limit))
    ]
