"""What `on_reply` and `on_approval` have yet to be told, in the order of the events that caused it."""

from sqlalchemy import Connection, delete, insert, select

from ..protocol.wire import Json
from .tables import notices
from .transaction import ChatTransaction


def add(tx: ChatTransaction, cursor: int, body: Json) -> None:
    tx.connection.execute(insert(notices), {"chat_id": tx.row.id, "cursor": cursor, "body": body})


def first(connection: Connection, chat_id: str) -> tuple[int, Json] | None:
    query = select(notices.c.cursor, notices.c.body).where(notices.c.chat_id == chat_id)
    row = connection.execute(query.order_by(notices.c.cursor).limit(1)).first()
    return (row.cursor, row.body) if row else None


def remove(connection: Connection, chat_id: str, cursor: int) -> None:
    connection.execute(delete(notices).where(notices.c.chat_id == chat_id, notices.c.cursor == cursor))
