"""An open store."""

from collections.abc import Callable
from typing import Self, TypeVar

from sqlalchemy import Connection

from ..protocol.transcript import Entry
from ..protocol.work import ChatRef
from . import schema, search
from .database import Database
from .errors import Superseded, WrongStore
from .feed import Feed
from .keys import Keys
from .transaction import ChatTransaction, read_row

T = TypeVar("T")


class Store:
    def __init__(self, database: Database, id: str) -> None:
        self.database = database
        self.id = id
        self.feed = Feed(database)
        self.read = database.read

    @classmethod
    async def open(
        cls, url: str, *, migrate: bool, keys: Keys | None = None, named: str = "WAKEFUL_DB"
    ) -> Self:
        """Only a worker may `migrate`, which also makes a new store. A client takes it as it is."""
        database = Database(url, create=migrate, keys=keys, named=named)
        try:
            run = database.write if migrate else database.read
            return cls(database, await run(lambda c: schema.prepare(c, database.name, migrate=migrate)))
        except BaseException:
            await database.close()
            raise

    async def close(self) -> None:
        await self.feed.close()
        await self.database.close()

    def expect(self, store_id: str, chat_id: str) -> None:
        if store_id != self.id:
            raise WrongStore(
                f'Chat "{chat_id}" is kept in store {store_id}, but {self.database.name} is store {self.id}. '
                "Set WAKEFUL_DB to the store that the chat began on."
            )

    async def write(self, chat: ChatRef, change: Callable[[ChatTransaction], T]) -> T:
        self.expect(chat.store, chat.id)

        def locked(connection: Connection) -> T:
            row = read_row(connection, chat.id, lock=True)
            if row is None:
                raise WrongStore(
                    f'Chat "{chat.id}" is not in {self.database.name}: it was deleted, or the store is an '
                    "older copy. Restore the store, or close the chat and start it again."
                )
            if row.life != chat.life:
                raise Superseded(f'chat "{chat.id}" has been started again')
            transaction = ChatTransaction(connection, row, chat.now)
            result = change(transaction)
            transaction.finish()
            return result

        return await self.database.write(locked)

    async def search(
        self, query: str, *, chat_id: str, before_turn: int, owner: str | None, limit: int
    ) -> list[Entry]:
        """The best matches in a chat before `before_turn` and, with `owner`, in that caller's chats."""
        while batches := await self.read(lambda c: search.unindexed(c, chat_id, owner)):
            await self.database.write(lambda c: search.add(c, batches))
        return await self.read(
            lambda c: search.find(
                c, query, chat_id=chat_id, before_turn=before_turn, owner=owner, limit=limit
            )
        )
