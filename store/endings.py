"""Recording the end of a chat whose workflow could not say so, as it was terminated."""

from sqlalchemy import Connection, select, update

from .tables import REMAINS, chats


def open_since(connection: Connection, chat_id: str) -> float | None:
    """When the chat was last written to, if the store takes it to be open."""
    is_open = chats.c.state.not_in(("closed", REMAINS))
    return connection.scalar(select(chats.c.updated_at).where(chats.c.id == chat_id, is_open))


def mark_closed(connection: Connection, chat_id: str, since: float, ended: float) -> None:
    """Unless it has been written to after `since`, for then it may have been started again."""
    untouched = update(chats).where(chats.c.id == chat_id, chats.c.updated_at == since)
    connection.execute(untouched.values(state="closed", updated_at=max(since, ended)))
