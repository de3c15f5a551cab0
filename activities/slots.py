"""Bounds the tools that run at once, so that they never take the activity slots that steps need."""

import asyncio
import random
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from .attempts import try_again

# Under the margin that the workflow adds to a tool's timeout.
_WAIT_SECONDS = 5


class ToolSlots:
    def __init__(self, count: int) -> None:
        self._count = count
        self._free = asyncio.Semaphore(count)
        self._waiting = 0

    @asynccontextmanager
    async def held(self) -> AsyncGenerator[None]:
        """A call that finds no slot soon goes back to Temporal, where any worker can take it."""
        self._waiting += 1
        try:
            async with asyncio.timeout(_WAIT_SECONDS if self._waiting <= self._count else 0):
                await self._free.acquire()
        except TimeoutError:
            raise try_again(
                "This worker runs its most tools already.", "busy", random.uniform(1, 4)
            ) from None
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._free.release()
