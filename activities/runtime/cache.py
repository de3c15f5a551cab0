"""What a worker remembers of the store, within one bound on size. Those rows never change."""

from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache, TTLCache
from sqlalchemy import Connection

from ...models.windows import REMEMBERED_SECONDS
from ...protocol.start import ChatSettings
from ...protocol.transcript import Entry
from ...protocol.wire import Json, json_size
from ...protocol.work import ChatRef
from ...store.chat import blobs, entries, folders
from ...store.chat.blobs import Blob
from ...store.chat.transaction import read_row
from ...store.errors import StoreBehind
from ...store.store import Store
from ..request.window import ContextWindow

_BYTES_PER_PATH = 500


@dataclass(frozen=True)
class Profile:
    """A chat's settings, as they are stored."""

    settings: ChatSettings
    depth: int = 0
    handed_off_by: str | None = None
    """The agent that the chat had before its first handoff."""

    def blob(self, chat_id: str) -> Blob:
        handed_off = {"handed_off_by": self.handed_off_by} if self.handed_off_by else {}
        return Blob.of(chat_id, {"settings": self.settings.wire(), "depth": self.depth} | handed_off)

    def changed_by(self, change: Json) -> "Profile":
        return replace(self, settings=self.settings.changed_by(change))

    @staticmethod
    def read(body: Json) -> "Profile":
        return Profile(
            ChatSettings.model_validate(body["settings"]), body["depth"], body.get("handed_off_by")
        )


def read_blob(connection: Connection, chat_id: str, id: str) -> Any:
    """A blob that the workflow holds a reference to."""
    try:
        return blobs.get(connection, chat_id, id)
    except KeyError:
        raise StoreBehind(chat_id) from None


class Cache:
    def __init__(self, store: Store, megabytes: float) -> None:
        self._store = store
        self._items = LRUCache[tuple[str, str], tuple[Any, int]](int(megabytes * 1e6), lambda item: item[1])
        self.model_windows = TTLCache[tuple[int, str | None], int](1_000, REMEMBERED_SECONDS)
        """The windows that refusals have named, by the `id` of a model object and the name a chat chose."""

    def _get(self, kind: str, key: str) -> Any:
        return self._items.get((kind, key), (None, 0))[0]

    def _put(self, kind: str, key: str, value: Any, size: int) -> None:
        self._items.pop((kind, key), None)
        if size + 2_000 <= self._items.maxsize:
            self._items[kind, key] = (value, size + 2_000)

    async def profile(self, chat: ChatRef) -> Profile:
        self._store.expect(chat.store, chat.id)
        if (profile := self._get("profile", chat.settings)) is None:
            body = await self._store.read(lambda c: read_blob(c, chat.id, chat.settings))
            self._put("profile", chat.settings, profile := Profile.read(body), 3 * json_size(body))
        return profile

    async def blob(self, chat_id: str, id: str) -> Any:
        if (body := self._get("blob", id)) is None:
            body = await self._store.read(lambda c: read_blob(c, chat_id, id))
            self._put("blob", id, body, 3 * json_size(body))
        return body

    def keep_blob(self, blob: Blob) -> None:
        self._put("blob", blob.id, blob.body, 3 * blob.size)

    def keep_window(self, chat_id: str, window: ContextWindow) -> None:
        self._put("window", chat_id, window, window.memory)

    async def window(self, chat_id: str, head: str | None) -> ContextWindow:
        """The context window at a head. Only the entries below the head that was last seen are read."""
        known: ContextWindow = self._get("window", chat_id) or ContextWindow()
        if head is None or known.head == head:
            return known if head else ContextWindow()

        def read(connection: Connection) -> ContextWindow:
            new = entries.path(connection, head, known=known.head, to_summary=True)
            if not new:
                raise StoreBehind(chat_id)
            if new[0].kind == "summary":
                return ContextWindow().extended(
                    [new[0], *entries.by_ids(connection, new[0].tail), *new[1:]], head
                )
            return (known if new[0].parent == known.head else ContextWindow()).extended(new, head)

        window = await self._store.read(read)
        self.keep_window(chat_id, window)
        return window

    async def folder(self, chat_id: str) -> folders.Listing:
        """As it is now. Only the changes since the version that was last seen are read."""
        known: folders.Listing = self._get("folder", chat_id) or folders.EMPTY

        def read(connection: Connection) -> folders.Listing:
            row = read_row(connection, chat_id)
            return folders.read(connection, row and row.folder, known)

        listing = await self._store.read(read)
        self._put("folder", chat_id, listing, _BYTES_PER_PATH * len(listing.paths))
        return listing

    async def entry(self, chat_id: str, id: str) -> Entry:
        known: ContextWindow = self._get("window", chat_id) or ContextWindow()
        if entry := next((each for each in reversed(known.entries[-200:]) if each.id == id), None):
            return entry
        found = await self._store.read(lambda connection: entries.by_ids(connection, [id]))
        if not found:
            raise StoreBehind(chat_id)
        return found[0]
