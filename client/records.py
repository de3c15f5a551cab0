"""Values in the store that chats, workflows and scripts share."""

from collections.abc import Mapping
from typing import Any

from .connection import Connection


class Records:
    """JSON values by folder and key. Get it from `Wakeful.records`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, folder: str, *, after: str = "", limit: int = 100) -> dict[str, Any]:
        """A folder's keys in order, with their values. For the next page, pass the last key as `after`."""
        from ..store import records

        store = await self._connection.store()
        return await store.read(lambda connection: records.read(connection, folder, after, limit))

    async def write(self, changes: Mapping[tuple[str, str], Any]) -> None:
        """Set values by `(folder, key)`, all or none. None deletes a key."""
        from ..store import records

        store = await self._connection.store()
        await store.database.write(lambda connection: records.write(connection, changes))
