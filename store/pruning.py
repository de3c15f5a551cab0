"""Finding and deleting what is older than the store is meant to keep, a little at a time."""

from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from . import removal
from .a2a_tasks import FINAL
from .tables import a2a_tasks, chats, events, notices, work
from .transaction import read_row

_CHATS = 200
_EVENTS = 5_000


def _page(connection: Connection, after: str, *conditions: ColumnElement[bool]) -> list[str]:
    query = select(chats.c.id).where(chats.c.id > after, *conditions).order_by(chats.c.id).limit(_CHATS)
    return list(connection.scalars(query))


def with_old_events(connection: Connection, cutoff: float, after: str) -> list[str]:
    oldest = select(events.c.at).where(events.c.chat_id == chats.c.id).order_by(events.c.cursor).limit(1)
    return _page(connection, after, oldest.scalar_subquery() < cutoff)


def prune_events(connection: Connection, chat_id: str, cutoff: float) -> int:
    """Delete some of a chat's oldest events, and return how many. What is left has no gap."""
    read_row(connection, chat_id, lock=True)
    own = events.c.chat_id == chat_id
    oldest = select(events.c.cursor, events.c.at).where(own).order_by(events.c.cursor).limit(_EVENTS)
    # An A2A task's state is read from its events, and it may wait for an approval for any length of time.
    open_tasks = (a2a_tasks.c.chat_id == chat_id) & a2a_tasks.c.state.not_in(FINAL)
    if (floor := connection.scalar(select(func.min(a2a_tasks.c.cursor)).where(open_tasks))) is not None:
        oldest = oldest.where(events.c.cursor <= floor)
    old = list(takewhile(lambda row: row.at < cutoff, connection.execute(oldest).all()))
    if old:
        connection.execute(delete(events).where(own, events.c.cursor <= old[-1].cursor))
        connection.execute(update(chats).where(chats.c.id == chat_id).values(pruned=old[-1].cursor))
    # The newest step stays: if its worker died before telling Temporal, a retry needs it, however late.
    newest = connection.scalar(select(func.max(work.c.step_at)).where(work.c.chat_id == chat_id))
    connection.execute(
        delete(work).where(work.c.chat_id == chat_id, work.c.step_at < min(cutoff, newest or 0))
    )
    return len(old)


def long_closed(connection: Connection, cutoff: float, after: str) -> list[str]:
    """A delegation is not among them: it goes with its parent, which may yet read its result."""
    return _page(
        connection, after, chats.c.state == "closed", chats.c.updated_at < cutoff, chats.c.parent.is_(None)
    )


def delete_if_untouched(connection: Connection, chat_id: str, cutoff: float) -> bool:
    """It stays if it has been started again since it was found, or if `on_reply` has yet to hear from it."""
    for id in reversed(removal.family(connection, chat_id)):
        updated = connection.scalar(select(chats.c.updated_at).where(chats.c.id == id).with_for_update())
        untold = connection.scalar(select(notices.c.cursor).where(notices.c.chat_id == id).limit(1))
        if updated is None or updated >= cutoff or untold is not None:
            return False
    return removal.delete_chat(connection, chat_id)
