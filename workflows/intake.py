"""Applies inputs in their order, but only so many at a time.

A worker that comes back can get 10,000 signals in one workflow task. Applying them all at once would take
longer than the two seconds that the SDK allows, each time that the task was tried.
"""

from collections import deque
from collections.abc import Callable

_AT_ONCE = 500


class Intake:
    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._room = _AT_ONCE

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def add(self, apply: Callable[[], None]) -> None:
        self._waiting.append(apply)
        self._apply()

    def catch_up(self) -> None:
        """Apply another batch. If that leaves it behind, the caller must yield to the SDK before the next."""
        self._room = _AT_ONCE
        self._apply()

    def _apply(self) -> None:
        while self._waiting and self._room:
            self._room -= 1
            self._waiting.popleft()()
