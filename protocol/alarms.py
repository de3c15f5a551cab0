"""An alarm as it is asked for, and when it fires."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, model_validator

from . import limits
from .wire import Duration, Name, Note, Typed


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _in_seconds(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number of seconds")
    return value.total_seconds() if isinstance(value, timedelta) else value


Moment = Annotated[datetime, BeforeValidator(_trimmed)]


class SetAlarm(Typed):
    """Exactly one of `at`, `in_seconds`, `every` and `cron` gives the time."""

    id: Name | None = None
    at: Moment | None = None
    in_seconds: Annotated[float, BeforeValidator(_in_seconds)] | None = None
    every: Duration | None = None
    cron: Name | None = None
    tz: Name | None = None
    """An IANA zone, for `cron` (default UTC) and for an `at` or `until` that has no offset."""
    until: Moment | None = None
    message: Note | None = None

    @model_validator(mode="after")
    def _has_one_clear_time(self) -> Self:
        if sum(time is not None for time in (self.at, self.in_seconds, self.every, self.cron)) != 1:
            raise ValueError("give exactly one of at, in_seconds, every and cron")
        if self.in_seconds is not None and abs(self.in_seconds) > limits.HORIZON.total_seconds():
            raise ValueError("in_seconds is more than 50 years; give a nearer time")
        if self.every is not None and self.every < limits.SHORTEST_INTERVAL:
            raise ValueError("every must be at least one second")
        if self.cron is not None:
            try:
                CronSim(self.cron, datetime(2000, 1, 1, tzinfo=UTC))
            except CronSimError as error:
                raise ValueError(f'cron: {error}; give five fields, such as "0 9 * * 1-5"') from None
        zone = self._zone()
        self.at = self.at and self._in_utc("at", self.at, zone)
        self.until = self.until and self._in_utc("until", self.until, zone)
        return self

    @property
    def repeats(self) -> bool:
        return self.every is not None or self.cron is not None

    def occurrence_after(self, now: datetime, last: datetime) -> datetime | None:
        """The first time of a repeating alarm past `now`. Missed times are skipped, so none pile up."""
        if self.every is not None:
            time = last + self.every * (max(0, (now - last) // self.every) + 1)
        elif self.cron is not None:
            time = next(CronSim(self.cron, now.astimezone(self._zone() or UTC)), None)
        else:
            return None
        if time is None or (self.until is not None and time > self.until):
            return None
        return time.astimezone(UTC)

    def _zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.tz) if self.tz else None
        except (KeyError, ValueError, OSError):
            raise ValueError("tz is not a known zone; give an IANA name such as Europe/Paris") from None

    @staticmethod
    def _in_utc(field: str, time: datetime, zone: ZoneInfo | None) -> datetime:
        if time.tzinfo is None and zone is None:
            raise ValueError(f"{field} has no time zone; add an offset such as Z or +01:00, or give tz")
        try:
            return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)
        except OverflowError:
            raise ValueError(f"{field} is outside the calendar; give a nearer time") from None
