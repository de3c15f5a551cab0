"""The pending store operations, which are done before the next turn begins, and whether the store is up."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from ....protocol.store_ops import Change, Open
from ....protocol.wire import Wire

Act = Literal["withdraw", "abort", "steer"]

_LONGEST_RETRY_SECONDS = 30
_FAILURES_IN_FIVE_MINUTES = 15


def agent_in(change: Change) -> str | None:
    return change.get("agent") if isinstance(change, dict) else None


class Outage(Wire):
    failures: int
    retry_at: datetime | None = None
    """None once the store may be tried again."""
    hopeless: bool
    """Waiting will not end it, as when the workers are on another store."""

    @property
    def is_long(self) -> bool:
        return self.hopeless or self.failures >= _FAILURES_IN_FIVE_MINUTES


class StoreQueue(Wire):
    opening: Open | None = None
    changes: list[Change] = Field(default_factory=list[Change])
    look_up: list[str] = Field(default_factory=list[str])
    from_backlog: list[tuple[str, Act]] = Field(default_factory=list[tuple[str, Act]])
    early_rewind: int | None = None
    """A rewind that came before the chat was open, and so before its turns were known."""
    early_then: str | None = None
    """The prompt that came with it."""
    rewind_to: int | None = None
    rewind_state: bool | None = None
    """Whether that rewind, early or not, takes the skills' state back too."""
    rewind_then: dict[str, int] | None = None
    """The prompts that came with `rewind_to`, or with a rewind that it replaced, and the turn of each."""
    outage: Outage | None = None

    @property
    def has_a_handoff(self) -> bool:
        return any(map(agent_in, self.changes))

    @property
    def retry_at(self) -> datetime | None:
        return self.outage and self.outage.retry_at

    @property
    def is_up(self) -> bool:
        return self.retry_at is None

    @property
    def is_hopeless(self) -> bool:
        return self.outage is not None and self.outage.hopeless

    def hold_for_rewind(self, prompt_id: str | None, turn: int) -> None:
        if prompt_id is not None:
            self.rewind_then = (self.rewind_then or {}) | {prompt_id: turn}

    def end_rewind(self, turn: int, state: bool | None) -> list[str]:
        """It is done or rejected. Returns the prompts that waited for it, and not for a later one."""
        if (self.rewind_to, self.rewind_state) == (turn, state):
            self.rewind_to = self.rewind_state = None
        held = self.rewind_then or {}
        later = {id: each for id, each in held.items() if self.rewind_to is not None and each != turn}
        self.rewind_then = later or None
        return [id for id in held if id not in later]

    def back_off(self, now: datetime, *, hopeless: bool) -> None:
        failures = self.outage.failures if self.outage else 0
        delay = timedelta(seconds=min(2 ** min(failures, 10), _LONGEST_RETRY_SECONDS))
        self.outage = Outage(failures=failures + 1, retry_at=now + delay, hopeless=hopeless)

    def try_again(self) -> None:
        if self.outage is not None:
            self.outage.retry_at = None
