"""Lets the model wake itself."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from ..agents import Skill, ToolContext, ToolError, tool

_INSTRUCTIONS = (
    "You can wake yourself later with set_alarm. Set one and end your turn when you have to wait for "
    "something or check on it again. list_alarms also tells you the current time."
)


def _moment(ctx: ToolContext, at: str, tz: str | None) -> datetime:
    time = TypeAdapter(datetime).validate_python(at.strip())
    zone = ZoneInfo(tz.removeprefix("posix/")) if tz else ctx.tz
    return time if time.tzinfo else time.replace(tzinfo=zone)


def _local(ctx: ToolContext, time: datetime) -> str:
    return time.astimezone(ctx.tz).isoformat(timespec="seconds")


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def set_alarm(
    ctx: ToolContext,
    in_seconds: float | None = None,
    at: str | None = None,
    every: float | str | None = None,
    cron: str | None = None,
    tz: str | None = None,
    until: str | None = None,
    message: str | None = None,
    id: str | None = None,
) -> str:
    """Wake yourself later. Give one of in_seconds, at, every and cron.

    Args:
        at: ISO 8601
        every: Seconds, or such as PT6H
        cron: Five fields
        tz: IANA zone, if not the chat's
        until: ISO 8601 end of repeats
        message: What you are told on waking
        id: Reuse one to replace its alarm
    """
    id = ctx.set_alarm(
        id=id, at=at, in_seconds=in_seconds, every=every, cron=cron, tz=tz, until=until, message=message
    )
    now = f"The time now is {_local(ctx, ctx.now)}."
    # Raising undoes the alarm, which a past time would have fired at once.
    if at is not None and _moment(ctx, at, tz) < ctx.now:
        raise ToolError(f"{at} is in the past, so no alarm is set. {now} Give a later time.")
    return f'Alarm "{id}" is set. {now}'


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def cancel_alarm(ctx: ToolContext, id: str) -> str:
    """Cancel one of your alarms."""
    ctx.cancel_alarm(id)
    return f'Alarm "{id}" is cancelled.'


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def list_alarms(ctx: ToolContext) -> dict[str, Any]:
    """The current time, your alarms, and how many more times you may wake yourself."""
    status = await ctx.status()
    left = None if status.max_self_wakes is None else max(0, status.max_self_wakes - status.self_wakes)
    return {
        "now": _local(ctx, ctx.now),
        "alarms": [
            alarm.model_dump(mode="json", exclude_none=True) | {"at": _local(ctx, alarm.at)}
            for alarm in status.alarms
        ],
        "wakes_left": "no limit" if left is None else left,
    }


def alarms() -> Skill:
    """A skill that lets the model wake itself, with `set_alarm`, `cancel_alarm` and `list_alarms`."""
    return Skill("alarms", instructions=_INSTRUCTIONS, tools=[set_alarm, cancel_alarm, list_alarms])
