"""A chat's alarms, and when each is next due."""

from datetime import datetime, timedelta

from pydantic import Field

from ....protocol import limits
from ....protocol.alarms import SetAlarm
from ....protocol.status import Alarm
from ....protocol.wire import Wire
from .fields import Ordered


class Armed(Wire):
    id: str
    spec: SetAlarm
    set_for: datetime
    due: datetime
    """Later than `set_for` when its turn has failed and it waits to fire again."""
    turn: int
    failures: int = 0
    failing_since: datetime | None = None

    def shown(self) -> Alarm:
        every = self.spec.every.total_seconds() if self.spec.every else None
        return Alarm(
            id=self.id,
            at=self.due,
            message=self.spec.message,
            every=every,
            cron=self.spec.cron,
            tz=self.spec.tz,
            until=self.spec.until,
        )


class Alarms(Wire):
    armed: Ordered[Armed] = Field(default_factory=dict[str, Armed])
    fired: Armed | None = None
    """The alarm that began the running turn, unless it has been replaced or cancelled since."""
    dropped: Ordered[Armed] = Field(default_factory=dict[str, Armed])
    """By the self-wake budget. They are kept for `retry` to restore."""
    named: int = 0

    def set(self, spec: SetAlarm, now: datetime, turn: int, rules: int) -> Armed:
        if spec.id not in self.armed and len(self.armed) >= limits.ALARMS:
            raise ValueError(f"a chat holds at most {limits.ALARMS} alarms; cancel one first")
        if spec.repeats:
            due = spec.occurrence_after(now, now, rules)
        else:
            due = spec.at or now + timedelta(seconds=spec.in_seconds or 0)
        if due is None or (spec.until is not None and due > spec.until):
            raise ValueError(f"the alarm would never fire: {spec.why_never(now)}")
        if due - now > limits.HORIZON:
            raise ValueError("the alarm is more than 50 years ahead; give a nearer time")
        alarm = Armed(id=spec.id or self._free_id(), spec=spec, set_for=due, due=due, turn=turn)
        self.cancel(alarm.id)
        self.armed[alarm.id] = alarm
        return alarm

    def cancel(self, id: str) -> Armed | None:
        cancelled = self.dropped.pop(id, None)
        if self.fired is not None and self.fired.id == id:
            cancelled, self.fired = self.fired, None
        return self.armed.pop(id, cancelled)

    def in_order(self) -> list[Armed]:
        return sorted(self.armed.values(), key=lambda alarm: alarm.due)

    def first_due(self, now: datetime) -> Armed | None:
        due = (alarm for alarm in self.armed.values() if alarm.due <= now)
        return min(due, key=lambda alarm: alarm.due, default=None)

    def fire(self, alarm: Armed, now: datetime, rules: int) -> None:
        del self.armed[alarm.id]
        self.fired = alarm
        if again := alarm.spec.occurrence_after(now, alarm.set_for, rules):
            self.armed[alarm.id] = Armed(
                id=alarm.id, spec=alarm.spec, set_for=again, due=again, turn=alarm.turn
            )

    def retry(self, alarm: Armed, due: datetime, failing_since: datetime | None) -> Armed | None:
        """Arm a fired alarm again, unless it repeats sooner anyway."""
        if (repeat := self.armed.get(alarm.id)) is not None and repeat.due <= due:
            return None
        changes = {"due": due, "failures": alarm.failures + 1, "failing_since": failing_since}
        self.armed[alarm.id] = alarm.model_copy(update=changes)
        return self.armed[alarm.id]

    def drop(self, alarm: Armed) -> None:
        self.cancel(alarm.id)
        self.dropped = dict([*self.dropped.items(), (alarm.id, alarm)][-limits.ALARMS :])

    def restore(self, now: datetime) -> list[Armed]:
        """Each dropped alarm fires now, for the time that it missed, if there is room for it."""
        restored = list(self.dropped.values())[: max(0, limits.ALARMS - len(self.armed))]
        for alarm in restored:
            alarm.due, self.armed[alarm.id] = now, self.dropped.pop(alarm.id)
        return restored

    def _free_id(self) -> str:
        self.named += 1
        while f"alarm-{self.named}" in self.armed | self.dropped:
            self.named += 1
        return f"alarm-{self.named}"
