"""Finding all that a store holds of one caller, and removing it."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, delete, func, literal, select, text, update

from ..protocol.fleet import ErasureReport
from ..store.chat import ledger, skill_state
from ..store.sql import tables
from ..store.sql.columns import Hashed
from ..store.sql.database import batches
from ..store.sql.tables import REMAINS, chats
from .contents import OF_CALLERS, OWNED


@dataclass
class Found:
    lives: dict[str, str] = field(default_factory=dict[str, str])
    """Each chat's first run, by its id. A fork comes before its source, and a delegation before its root."""
    counts: dict[str, int] = field(default_factory=dict[str, int])


def find(connection: Connection, owner: str) -> Found:
    """Its chats, and every fork of them, whoever made it. A fork's transcript is its source's too."""
    found = Found(counts=dict.fromkeys(("chats", "delegations", "forks", "transcript_entries"), 0))
    rows = select(chats.c.id, chats.c.life, chats.c.state, chats.c.parent, chats.c.source, chats.c.appended)
    new = connection.execute(rows.where(chats.c.owner == owner).order_by(chats.c.created_at)).all()
    while new:
        for row in new:
            found.lives[row.id] = row.life
            if row.state != REMAINS:
                found.counts["delegations" if row.parent else "forks" if row.source else "chats"] += 1
                found.counts["transcript_entries"] += row.appended
        new = [row for row in _below(connection, rows, [row.id for row in new]) if row.id not in found.lives]
    memory = tables.skill_state.c.owner == skill_state.of_caller(owner)
    kept = select(func.count()).where(memory, tables.skill_state.c.key != skill_state.VERSION)
    found.counts["memories"] = connection.scalar(kept) or 0
    for column in OWNED:
        ids = _chats_in(connection, column, owner)
        found.counts[column.table.name] = len(ids)
        found.lives |= {id: "" for id in ids if id not in found.lives}
    found.lives = dict(reversed(found.lives.items()))
    return found


def _below(connection: Connection, rows: Select[*tuple[Any, ...]], ids: list[str]) -> list[Any]:
    """Their forks and delegations."""
    queries = (rows.where(chats.c.source.in_(batch) | chats.c.root.in_(batch)) for batch in batches(ids))
    return list({row.id: row for query in queries for row in connection.execute(query)}.values())


def _chats_in(connection: Connection, column: Column[str], owner: str) -> list[str]:
    return list(connection.scalars(select(column.table.c.chat_id).where(column == owner)))


def _buried(owner: str) -> ColumnElement[bool]:
    return tables.deleted.c.owner == literal(owner, Hashed)


def last_runs_of_deleted(connection: Connection, owner: str) -> list[str]:
    return [run for run in connection.scalars(select(tables.deleted.c.run).where(_buried(owner))) if run]


def forget_deleted(connection: Connection, owner: str) -> None:
    connection.execute(update(tables.deleted).where(_buried(owner)).values(owner=None, run=None))


def remove_the_rest(connection: Connection, owner: str) -> None:
    """What outlives a caller's chats."""
    skill_state.remove(connection, [skill_state.of_caller(owner)])
    ledger.forget_caller(connection, owner)
    for column in OF_CALLERS:
        connection.execute(delete(column.table).where(column == owner))
    if connection.dialect.name == "sqlite":
        # Until its segments are merged, FTS5 only marks a row as deleted.
        connection.execute(text("INSERT INTO search_fts(search_fts) VALUES ('optimize')"))


def report(removed: dict[str, int], *, is_sqlite: bool) -> ErasureReport:
    """With what every erasure leaves."""
    remains = {
        "What their chats cost": "The ledger's totals stay true. Its rows name no caller and no chat.",
        "A keyed hash of each chat's id": "A later chat of that id must not reuse its cursors.",
        "What they did or said in others' chats": (
            "Acts, decisions and messages there belong to those chats, and to the record of who did what."
        ),
        "Copies outside Wakeful": (
            "Backups, logs, Temporal's archive and database files, and whatever reached a model's provider, "
            "a tool or a webhook."
        ),
    }
    if not is_sqlite:
        remains["Dead rows"] = "PostgreSQL keeps them in its files and its log until it has reused the space."
    return ErasureReport(removed=removed, remains=remains)
