"""Lets the model wake itself."""

from typing import Any

from ..agents import Skill, ToolContext, tool

_INSTRUCTIONS = (
    "You can wake yourself later with set_alarm. Set one and end your turn when you have to wait for "
    "something or check on it again. list_alarms also tells you the current time."
)


@tool(idempotent=True, background=False)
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
    """Wake yourself later, once or repeatedly. Give exactly one of in_seconds, at, every and cron.

    Args:
        in_seconds: Wake once, this long from now.
        at: Wake once, at this ISO 8601 time. It needs an offset, or tz.
        every: Wake at this interval: seconds, or an ISO 8601 duration such as PT6H.
        cron: Wake on this five-field schedule.
        tz: An IANA time zone. For cron, the default is UTC.
        until: Stop repeating after this ISO 8601 time.
        message: What you will be told when you wake.
        id: A name for the alarm. Using a name again replaces its alarm.
    """
    id = ctx.set_alarm(
        id=id, at=at, in_seconds=in_seconds, every=every, cron=cron, tz=tz, until=until, message=message
    )
    return f'Alarm "{id}" is set. The time now is {ctx.now.isoformat(timespec="seconds")}.'


@tool(idempotent=True, background=False)
async def cancel_alarm(ctx: ToolContext, id: str) -> str:
    """Cancel one of your alarms."""
    ctx.cancel_alarm(id)
    return f'Alarm "{id}" is cancelled.'


@tool(idempotent=True, background=False)
async def list_alarms(ctx: ToolContext) -> dict[str, Any]:
    """The current time, your alarms, and how many times you may still wake before a person writes."""
    status = await ctx.status()
    left = None if status.max_self_wakes is None else max(0, status.max_self_wakes - status.self_wakes)
    return {
        "now": ctx.now.isoformat(timespec="seconds"),
        "alarms": [alarm.model_dump(mode="json", exclude_none=True) for alarm in status.alarms],
        "wakes_left": "no limit" if left is None else left,
    }


def alarms() -> Skill:
    """The tools `set_alarm`, `cancel_alarm` and `list_alarms`."""
    return Skill("alarms", instructions=_INSTRUCTIONS, tools=[set_alarm, cancel_alarm, list_alarms])
