"""The attention of a chat whose workflow has ended, which only the store knows."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ..protocol.acts import Actor
from ..protocol.controls import Dismiss
from ..protocol.events import Acted
from ..protocol.status import Attention
from ..store.errors import StoreError
from .connection import Connection
from .errors import ChatNotFound, not_in_store

if TYPE_CHECKING:
    from sqlalchemy import Connection as Database


async def of_ended(connection: Connection, chat_id: str, last_said: list[Attention]) -> list[Attention]:
    """Once a workflow has ended, only the store hears of changes. A client need not have one, though."""
    from ..store.chat import listing

    with suppress(StoreError):
        store = await connection.store_of(chat_id)
        if chat := await store.read(lambda c: listing.one(c, chat_id)):
            return chat.attention
    return last_said


async def dismiss(
    connection: Connection,
    chat_id: str,
    which: Dismiss,
    by: Actor | None,
    signal: Callable[[], Awaitable[None]],
) -> None:
    """By the signal or else, if no workflow is running, in the store."""
    with suppress(ChatNotFound):
        return await signal()
    from ..store.chat import acts, attention
    from ..store.chat.transaction import ChatTransaction, read_row

    store = await connection.store_of(chat_id)
    if (ended := await store.read(lambda c: read_row(c, chat_id))) is None:
        raise not_in_store(chat_id, store.database.name)
    # The row that was read is of an ended run only if the chat is still not running now.
    with suppress(ChatNotFound):
        return await signal()

    def stays(item: Attention) -> bool:
        return not which.covers(item)

    def clear(database: "Database") -> None:
        row = read_row(database, chat_id, lock=True)
        if row is None or (row.life, row.run) != (ended.life, ended.run):
            return
        # A terminated chat's row is open. It is closed here, or it would be found stuck again.
        tx, silent = ChatTransaction(database, row, datetime.now(UTC)), attention.with_silence
        changes = attention.edit(tx, lambda items: [*filter(stays, silent(items, row))])
        if changes or not all(map(stays, silent([], row))):
            if by is not None:
                acted = Acted(
                    act="dismiss", by=by, detail=", ".join(filter(None, (which.kind, which.id))) or None
                )
                acts.save(tx, acted, tx.emit(acted))
            row.state_at = 0
            tx.announce("closed")
            tx.finish()

    return await store.database.write(clear)
