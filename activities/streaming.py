"""Gets a running activity's deltas and progress into the event table, in batches."""

import asyncio

from ..protocol.events import Event, TextDelta, ThinkingDelta
from ..protocol.work import ChatRef
from ..store.errors import StoreError, Superseded
from ..store.store import Store
from ..store.transaction import ChatTransaction
from ..store.work import Attempt

# What arrives within this long of the first event is written with it.
_BATCH_SECONDS = 0.03
_MOST_PROGRESS = 100


class Stream:
    def __init__(self, store: Store, chat: ChatRef, attempt: Attempt) -> None:
        self._store = store
        self._chat = chat
        self._attempt = attempt
        self._unwritten: list[Event] = []
        self._writer: asyncio.Task[None] | None = None
        self._writing = False
        self._closed = False
        self.has_written = False
        self.error: Exception | None = None
        """Why a batch could not be written. The deltas then have a gap, which only a reset can mend."""

    def add(self, event: Event) -> None:
        last = self._unwritten[-1] if self._unwritten else None
        if self._closed:
            return
        if isinstance(event, TextDelta | ThinkingDelta) and type(last) is type(event):
            last.text += event.text  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType, reportOptionalMemberAccess]
        else:
            self._unwritten.append(event)
        if event.type == "tool_progress":
            del self._unwritten[:-_MOST_PROGRESS]
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_batches())

    async def _write_batches(self) -> None:
        while self._unwritten and not self._closed:
            await asyncio.sleep(_BATCH_SECONDS)
            self._writing = True
            await self._write()
            self._writing = False

    async def _write(self) -> None:
        batch, self._unwritten = self._unwritten, []
        if not batch or self.error:
            return

        def write(tx: ChatTransaction) -> None:
            self._attempt.check(tx)
            for event in batch:
                tx.emit(event)

        self.has_written = True
        try:
            await self._store.write(self._chat, write)
        except (StoreError, Superseded) as error:
            self.error = error

    async def close(self) -> list[Event]:
        """Stop writing. Returns the last events, for the transaction that ends the work."""
        self._closed = True
        if self._writer is not None and self._writing:
            await asyncio.wait([self._writer])
        elif self._writer is not None:
            self._writer.cancel()
        return self._unwritten

    async def flush(self) -> None:
        await self.close()
        await self._write()
