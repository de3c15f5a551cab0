"""The transcript: an append-only tree, read by walking from a head towards the root."""

import secrets

from sqlalchemy import Connection, Integer, Text, bindparam, insert, literal_column, select

from ...protocol.content import Block
from ...protocol.files import File
from ...protocol.transcript import ENTRY, Entry, files_of
from ...protocol.wire import Json
from ..errors import StoreBehind
from ..sql.database import batches
from ..sql.prepared import Prepared
from ..sql.tables import entries
from .packing import pack, unpack
from .transaction import ChatTransaction

_ADD = Prepared(insert(entries))
_BY_IDS = select(entries.c.body).where(entries.c.id.in_(bindparam("ids", expanding=True)))

_head = (
    select(entries.c.id, entries.c.parent, entries.c.kind, literal_column("1", Integer).label("distance"))
    .where(entries.c.id == bindparam("head"))
    .cte("path", recursive=True)
)
_path = _head.union_all(
    select(entries.c.id, entries.c.parent, entries.c.kind, _head.c.distance + literal_column("1")).where(
        entries.c.id == _head.c.parent,
        entries.c.id != bindparam("known", type_=Text),
        _head.c.kind != bindparam("last_kind", type_=Text),
        _head.c.distance < bindparam("most", type_=Integer),
    )
)
# A subquery and not a join, for which PostgreSQL may choose to scan every entry.
_body = select(entries.c.body).where(entries.c.id == _path.c.id).scalar_subquery()
_PATH = select(_body).select_from(_path).order_by(_path.c.distance.desc())
_PATH_IDS = select(_path.c.id)
_BELOW_KNOWN = _PATH_IDS.where(_path.c.parent == bindparam("known", type_=Text))


def new_id() -> str:
    return secrets.token_hex(10)


def blocks(entry: Entry) -> list[Block]:
    if entry.kind == "results":
        return [block for result in entry.results for block in result.content]
    return entry.content if entry.kind == "prompt" or entry.kind == "answer" else []


def from_body(connection: Connection, body: Json) -> Entry:
    return ENTRY.validate_python(unpack(connection, body))


def exists(connection: Connection, id: str) -> bool:
    return connection.scalar(select(entries.c.id).where(entries.c.id == id)) is not None


def append(tx: ChatTransaction, head: str | None, turn: int, new: list[Entry]) -> str | None:
    """Hang entries below a head, filling in their place, and make the last the chat's head."""
    # A worker may have the head in its cache, though the store has been restored to before it was written.
    if head is not None and head != tx.row.head and not exists(tx.connection, head):
        raise StoreBehind(tx.row.id)
    for entry in new:
        entry.id, entry.parent = entry.id or new_id(), head
        entry.chat_id, entry.turn, entry.at = tx.row.id, turn, tx.now
        head = entry.id
    if new:
        rows = [
            {
                "id": e.id,
                "chat_id": e.chat_id,
                "parent": e.parent,
                "position": position,
                "kind": e.kind,
                "body": pack(tx.connection, e.chat_id, e.wire()),
            }
            for position, e in enumerate(new, tx.row.appended + 1)
        ]
        tx.row.appended += len(new)
        _ADD.write(tx.connection, rows)
    tx.row.head = head
    return head


def path(
    connection: Connection,
    head: str,
    *,
    known: str | None = None,
    to_summary: bool = False,
    most: int | None = None,
) -> list[Entry]:
    """Entries up to the head, oldest first. The walk stops short of `known`, at a summary, or at `most`."""
    bodies = connection.scalars(_PATH, _walk(head, known, to_summary, most)).all()
    return [from_body(connection, body) for body in bodies]


def packed_path(connection: Connection, head: str, most: int) -> list[Entry]:
    """As `path`, but a file's block has a hash in place of its bytes."""
    return [ENTRY.validate_python(body) for body in connection.scalars(_PATH, _walk(head, most=most))]


def files_on_path(connection: Connection, head: str) -> list[File]:
    """What was attached or shared up to the head, oldest first. None of their bytes are read."""
    bodies = connection.scalars(_PATH.execution_options(yield_per=100), _walk(head))
    return [file for body in bodies for file in files_of(ENTRY.validate_python(body))]


def path_ids(connection: Connection, head: str) -> list[str]:
    return list(connection.scalars(_PATH_IDS, _walk(head)))


def is_on_path(tx: ChatTransaction, id: str | None) -> bool:
    """Whether the chat's head is that entry, or follows from it."""
    if (head := tx.row.head) is None or id in (None, head):
        return head == id
    return tx.connection.scalar(_BELOW_KNOWN, _walk(head, id)) is not None


def _walk(head: str, known: str | None = None, to_summary: bool = False, most: int | None = None) -> Json:
    """The parameters of `_path`. By default it goes to the root."""
    last_kind = "summary" if to_summary else ""
    return {"head": head, "known": known or "", "last_kind": last_kind, "most": most or 2**31 - 1}


def of_turn(connection: Connection, head: str | None, chat_id: str, turn: int) -> list[Entry]:
    """The entries that a turn has written so far, if `head` is the last of them."""
    found: list[Entry] = []
    while head is not None:
        page = path(connection, head, most=16 + len(found))
        own = [entry for entry in page if (entry.chat_id, entry.turn) == (chat_id, turn)]
        found, head = own + found, page[0].parent if len(own) == len(page) else None
    return found


def by_ids(connection: Connection, ids: list[str]) -> list[Entry]:
    bodies = [body for batch in batches(ids) for body in connection.scalars(_BY_IDS, {"ids": batch})]
    found = {body["id"]: from_body(connection, body) for body in bodies}
    return [found[id] for id in ids if id in found]
