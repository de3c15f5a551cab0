"""The index of A2A tasks, and their messages. What a task is doing is read from its chat."""

import time
from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, func, select, tuple_, update

from ...protocol.events import Event
from ...protocol.wire import Json
from ...store.chat.transaction import event_of
from ...store.events.event_log import PAGE
from ...store.sql.tables import events
from ...store.sql.upserts import Upsert
from .tables import FINAL, a2a_messages, a2a_tasks, a2a_webhooks

TaskState = Literal["submitted", "working", "input_required", "completed", "failed", "canceled", "rejected"]

_ADD_TASK = Upsert(a2a_tasks, replace=False)
_ADD_MESSAGE = Upsert(a2a_messages, replace=False)
_OPEN = a2a_tasks.c.state.not_in(FINAL)
_SENT = a2a_tasks.c.run.is_not(None)


@dataclass
class TaskRow:
    id: str
    """Also the id of its prompt."""
    chat_id: str
    owner: str
    context: str
    cursor: int
    """All its events come after this one."""
    run: str | None = None
    """The first run of the workflow that took its prompt. Until one has, nobody is shown the task."""
    state: TaskState = "submitted"
    """As last seen. A final one never changes."""
    updated_at: float = 0
    turn: int | None = None
    """The last of its turns. After a question that is a later one than its prompt's."""


def add(connection: Connection, row: TaskRow) -> TaskRow:
    """Returns the row that stands, which is an earlier one if the message is a repeat."""
    _ADD_TASK(connection, asdict(row))
    return get(connection, row.id) or row


def get(connection: Connection, id: str) -> TaskRow | None:
    found = connection.execute(select(a2a_tasks).where(a2a_tasks.c.id == id)).mappings().first()
    return TaskRow(**found) if found else None


def mark_sent(connection: Connection, id: str, run: str) -> None:
    connection.execute(update(a2a_tasks).where(a2a_tasks.c.id == id, ~_SENT).values(run=run))


def save_state(
    connection: Connection, id: str, state: TaskState, at: float, turn: int | None = None
) -> TaskRow | None:
    connection.execute(
        update(a2a_tasks).where(a2a_tasks.c.id == id, _OPEN).values(state=state, updated_at=at, turn=turn)
    )
    return get(connection, id)


def open_tasks(connection: Connection, owner: str | None, after: str, limit: int) -> list[TaskRow]:
    """One caller's, or everyone's, by id."""
    query = (
        select(a2a_tasks).where(_OPEN, _SENT, a2a_tasks.c.id > after).order_by(a2a_tasks.c.id).limit(limit)
    )
    if owner is not None:
        query = query.where(a2a_tasks.c.owner == owner)
    return [TaskRow(**row) for row in connection.execute(query).mappings()]


def listing(
    connection: Connection,
    owner: str,
    *,
    chat_id: str | None,
    state: str | None,
    since: float | None,
    before: tuple[float, str] | None,
    limit: int,
) -> tuple[list[TaskRow], int]:
    """A page, latest change first, and the count over all pages."""
    where: list[ColumnElement[bool]] = [a2a_tasks.c.owner == owner, _SENT]
    if chat_id is not None:
        where.append(a2a_tasks.c.chat_id == chat_id)
    if state is not None:
        where.append(a2a_tasks.c.state == state)
    if since is not None:
        where.append(a2a_tasks.c.updated_at >= since)
    total = connection.scalar(select(func.count()).select_from(a2a_tasks).where(*where)) or 0
    if before is not None:
        where.append(tuple_(a2a_tasks.c.updated_at, a2a_tasks.c.id) < before)
    page = select(a2a_tasks).where(*where).order_by(a2a_tasks.c.updated_at.desc(), a2a_tasks.c.id.desc())
    return [TaskRow(**row) for row in connection.execute(page.limit(limit)).mappings()], total


def prune(connection: Connection, before: float, limit: int) -> int:
    """Delete tasks that ended before a time, or that were never sent. Their chats keep the transcript."""
    old = select(a2a_tasks.c.id).where(~_OPEN | ~_SENT, a2a_tasks.c.updated_at < before).limit(limit)
    ids = list(connection.scalars(old))
    for column in (a2a_messages.c.task_id, a2a_webhooks.c.task_id, a2a_tasks.c.id):
        connection.execute(delete(column.table).where(column.in_(ids)))
    return len(ids)


def add_message(connection: Connection, task: TaskRow, key: str, body: Json) -> Json:
    """Returns the body that stands, as `add` does."""
    row = {"task_id": task.id, "key": key, "chat_id": task.chat_id, "at": time.time(), "body": body}
    _ADD_MESSAGE(connection, row)
    return message(connection, task.id, key) or body


def message(connection: Connection, task_id: str, key: str) -> Json | None:
    mine = select(a2a_messages.c.body).where(a2a_messages.c.task_id == task_id)
    return connection.scalar(mine.where(a2a_messages.c.key == key))


def messages(connection: Connection, task_id: str, most: int | None) -> list[Json]:
    """The latest, oldest first."""
    mine = select(a2a_messages.c.body).where(a2a_messages.c.task_id == task_id)
    return list(connection.scalars(mine.order_by(a2a_messages.c.at.desc()).limit(most)))[::-1]


def events_between(
    connection: Connection, chat_id: str, after: int, upto: int, types: tuple[str, ...]
) -> list[Event]:
    """The next page of a chat's events of some types."""
    rows = connection.execute(
        select(events.c.cursor, events.c.at, events.c.body)
        .where(
            events.c.chat_id == chat_id, events.c.cursor.between(after + 1, upto), events.c.type.in_(types)
        )
        .order_by(events.c.cursor)
        .limit(PAGE)
    )
    return [event_of(row, row.body) for row in rows]
