"""Values in the store that chats, workflows and scripts share."""

from collections.abc import Mapping
from typing import Any

from .connection import Connection
from .errors import InvalidInput

_MOST_READ = 1_000


class Records:
    """JSON values by folder and key. Get it from `Wakeful.records`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, folder: str, *, after: str = "", limit: int = 100) -> dict[str, Any]:
        """A folder's keys in order, with their values. For the next page, pass the last key as `after`."""
        from ..capabilities import records

        if not 1 <= limit <= _MOST_READ:
            raise InvalidInput(f"limit must be 1 to {_MOST_READ}. Page on with `after`.")
        store = await self._connection.store()
        return await store.read(lambda connection: records.read(connection, folder, after, limit))

    async def get(self, folder: str, key: str) -> Any:
        """Return the value of one key, or None if it has none."""
        from ..capabilities import records

        store = await self._connection.store()
        return await store.read(lambda connection: records.get(connection, folder, key))

    async def write(self, changes: Mapping[tuple[str, str], Any]) -> None:
        """Set values by `(folder, key)`, all or none. None deletes a key."""
        from ..capabilities import records

        if not all(0 < len(key) <= 400 and key.isprintable() for _, key in changes):
            raise InvalidInput("A record's key is 1 to 400 printable characters.")
        store = await self._connection.store()
        await store.database.write(lambda connection: records.write(connection, changes))
