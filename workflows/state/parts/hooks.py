"""The author's hooks that a chat has yet to run: those between turns, and `on_reply` and `on_approval`."""

from datetime import datetime

from pydantic import Field

from ....protocol.wire import Wire
from ....protocol.work import HookTrigger
from .fields import Ordered, ThisRun, WorkKey


class HookBatch(Wire):
    key: WorkKey
    triggers: list[HookTrigger]
    started: ThisRun[bool] = False


class Hooks(Wire):
    due: list[HookTrigger] = Field(default_factory=list[HookTrigger])
    batch: HookBatch | None = None
    """Taken from `due` for one activity, which has not returned."""
    on_idle_owed: bool = False

    @property
    def pending(self) -> bool:
        return bool(self.due or self.batch)

    @property
    def can_start(self) -> bool:
        return not self.batch.started if self.batch else bool(self.due)


class QueueApart(Wire):
    running: ThisRun[bool] = False
    failure: str | None = None
    """Set once its hook has failed many times over."""


class Delivery(Wire):
    """What hooks must be told waits in the store, in queues. One activity at a time works on each."""

    due: bool = False
    running: bool = False
    hand_over_at: datetime | None = None
    """When a chat that has closed stops waiting for that activity, and leaves the rest to a workflow."""
    failure: str | None = None
    """Set once the activity has failed many times over, until it has delivered everything."""
    apart: Ordered[QueueApart] = Field(default_factory=dict[str, QueueApart])
    """The queues whose hooks have failed or been slow, by name. The fields above are about all the others."""

    @property
    def to_start_apart(self) -> str | None:
        return next((queue for queue, each in self.apart.items() if not each.running), None)

    @property
    def can_start(self) -> bool:
        return (self.due and not self.running) or self.to_start_apart is not None

    @property
    def is_under_way(self) -> bool:
        return self.running or bool(self.apart)

    @property
    def complaint(self) -> str:
        return " ".join(filter(None, (self.failure, *(each.failure for each in self.apart.values()))))

    def interrupt(self) -> None:
        self.due, self.running = self.due or self.running, False
