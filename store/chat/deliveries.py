"""What waits for the hooks that are told of replies, approvals and attention. Each hook has its own queue."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select, update

from ...protocol.wire import Json
from ..sql.tables import deliveries
from .transaction import ChatTransaction


@dataclass(frozen=True)
class Delivery:
    cursor: int
    queue: str
    """The name of an agent's own hook, or else a skill's name, a slash and that of its hook."""
    body: Json


def add(tx: ChatTransaction, cursor: int, queues: list[str], body: Json, agent: str | None = None) -> None:
    """`cursor` is of the event that tells of it. Each row needs its own, so further queues take new ones."""
    for index, queue in enumerate(queues):
        if index:
            cursor = tx.row.cursor = tx.row.cursor + 1
        row = {
            "chat_id": tx.row.id,
            "cursor": cursor,
            "hook": queue,
            "body": body | {"agent": agent or tx.row.agent, "at": time.time()},
        }
        tx.connection.execute(insert(deliveries), row)


def waiting(connection: Connection, chat_id: str) -> set[str]:
    """The queues that have something."""
    named = set(connection.scalars(select(deliveries.c.hook).filter_by(chat_id=chat_id).distinct()))
    unnamed = ("on_reply", "on_approval") if None in named else ()
    return named - {None} | {queue for queue in unnamed if first(connection, chat_id, [queue])}


def first(connection: Connection, chat_id: str, queues: list[str]) -> Delivery | None:
    """The oldest in any of these queues."""
    query = select(deliveries).where(
        deliveries.c.chat_id == chat_id, deliveries.c.hook.is_(None) | deliveries.c.hook.in_(queues)
    )
    query, after = query.order_by(deliveries.c.cursor).limit(1), 0
    while row := connection.execute(query.where(deliveries.c.cursor > after)).first():
        queue = row.hook or ("on_reply" if "turn" in row.body else "on_approval")
        if queue in queues:
            return Delivery(row.cursor, queue, row.body)
        after = row.cursor
    return None


def mark_reported(tx: ChatTransaction, delivery: Delivery) -> None:
    """Its failures have raised attention. So once a person has dismissed that, they raise no more."""
    this = update(deliveries).where(deliveries.c.chat_id == tx.row.id, deliveries.c.cursor == delivery.cursor)
    tx.connection.execute(this.values(body=delivery.body | {"reported": True}))


def remove(connection: Connection, chat_id: str, cursor: int) -> None:
    connection.execute(
        delete(deliveries).where(deliveries.c.chat_id == chat_id, deliveries.c.cursor == cursor)
    )
