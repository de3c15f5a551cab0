"""The skill for taking on tasks and assigning them, whose hooks see that none is dropped."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from ...agents import Blocked, Context, Skill, ToolContext, tool
from ...protocol import Alarm, Prompt, Status
from . import archive
from .acting import as_error_result, checked_duration, checked_text
from .agreement_state import AgreementState
from .deal_workflows import TaskWorkflow, nudge, publish
from .reach import about_starting, check_allowed, patterns, startable, started_if_new
from .task_calls import WHOLE_CHARS, Tasks
from .task_prompts import trace
from .task_state import HELD, SKILL, Task, TaskState

_INSTRUCTIONS = (
    "Others can assign tasks to you. End each with complete_task or fail_task: your ordinary replies do not "
    "reach the assigner. If a task has to wait, set an alarm before you end your turn."
)


def _ended(task: Task, state: str, given: str) -> str:
    if task.state == state and given.removeprefix("\ufeff") in (task.deliverable, task.reason):
        return f"{task.id} is {state}, and its assigner is told."
    return f"{task.id} had ended already, as {task.state}, so this result is ignored."


@tool(idempotent=True, background=False)
async def complete_task(ctx: ToolContext, id: str, deliverable: str) -> str:
    """End a task that was assigned to you, with its result.

    Args:
        deliverable: The whole result. The assigner sees nothing else of this chat.
    """
    with as_error_result():
        return _ended(await Tasks(ctx).complete(id, deliverable), "completed", deliverable)


@tool(idempotent=True, background=False)
async def fail_task(ctx: ToolContext, id: str, reason: str) -> str:
    """End a task that was assigned to you and that you cannot do."""
    with as_error_result():
        return _ended(await Tasks(ctx).fail(id, reason), "failed", reason)


@tool(idempotent=True, background=False)
async def cancel_task(ctx: ToolContext, id: str, reason: str) -> str:
    """Take back a task that you assigned."""
    with as_error_result():
        return f"{(await Tasks(ctx).cancel(id, reason)).id} is cancelled."


@tool(idempotent=True, background=False)
async def get_task(ctx: ToolContext, id: str) -> dict[str, Any]:
    """One task of yours, with its whole description and result."""
    with as_error_result():
        return (await Tasks(ctx).get(id)).model_dump(mode="json", exclude_none=True)


@tool(idempotent=True, background=False)
async def list_tasks(ctx: ToolContext, ended: bool = False, before: str | None = None) -> list[Any]:
    """Your open tasks, given and received: the newest 50.

    Args:
        ended: Include those that have ended.
        before: The last id of one page, to get the next.
    """
    with as_error_result():
        found = await Tasks(ctx).list(ended=ended, limit=50, before=before)
    fields = {"id", "state", "assigner", "assignee", "deadline"}
    return [task.model_dump(include=fields) | {"description": task.description[:200]} for task in found]


def _name(alarm: Alarm) -> str:
    return alarm.id if alarm.every or alarm.cron else f"{alarm.id} {alarm.at.isoformat()}"


async def _receive(ctx: Context, prompt: Prompt) -> None:
    """Note a task as the model first sees it, and spend no turn on one that ended while it was queued."""
    match prompt.properties.get("task"):
        case {"id": str(id), "reminders": int(round)}:
            task = await archive.find(ctx.client, TaskState, id)
        case _:
            return
    if task is None or task.assignee != ctx.chat_id:
        return
    if task.ended:
        raise Blocked(f"{id} has ended, as {task.state}.")
    held = await ctx.state.get(HELD + id) or {"alarms": [_name(each) for each in (await ctx.status()).alarms]}
    ctx.state.set(HELD + id, held | {"round": round})


async def _report_stalls(ctx: Context) -> None:
    status: Status | None = None
    for key, held in (await ctx.state.items(HELD)).items():
        task = await archive.load(ctx.client, TaskState, key.removeprefix(HELD))
        if task.ended:
            ctx.state.set(key, None)
            continue
        status = status or await ctx.status()
        alarms = [each for each in status.alarms if _name(each) not in held["alarms"]]
        will_wake = status.queued or any(task.deadline and each.at < task.deadline for each in alarms)
        if not will_wake and not await _waits_for_a_peer(ctx, task):
            await nudge(ctx.client, task.id, "stall", held["round"])


async def _waits_for_a_peer(ctx: Context, task: TaskState) -> bool:
    """Whether the chat has asked for work since it got the task, whose end will wake it."""
    since = archive.place(task)
    async with aclosing(archive.listed(ctx.client, TaskState, f"live-tasks/{ctx.chat_id}")) as others:
        async for other in others:
            if other.assigner == ctx.chat_id and archive.place(other) < since:
                return True
    async with aclosing(archive.listed(ctx.client, AgreementState, f"live-agreements/{ctx.chat_id}")) as made:
        async for each in made:
            settled = each.state == "approved" and (each.standing or each.kind == "link")
            if each.buyer == ctx.chat_id and not settled and archive.place(each) < since:
                return True
    return False


async def _fail_open_tasks(ctx: Context) -> None:
    # From the listing and not from the skill's state, which knows nothing of a task that is still queued.
    async for task in archive.listed(ctx.client, TaskState, f"live-tasks/{ctx.chat_id}"):
        if task.assignee == ctx.chat_id:
            await nudge(ctx.client, task.id, "close")


def tasks(allow: Sequence[str] = (), *, start: Sequence[str] = ()) -> Skill:
    """A skill that lets the model end the tasks that its chat is given, and assign tasks to other chats.

    Args:
        allow: The chats that it may assign tasks to, as ids or patterns such as `team-*`.
        start: The agents that a task may start a new chat with.
    """
    allow, start = patterns(allow), startable(start)

    @tool(idempotent=True, background=False)
    async def assign_task(ctx: ToolContext, to: str, description: str, within: float | str = "P1D") -> str:
        """Assign a task to another chat. Its result will wake you, so you can end your turn.

        Args:
            to: The chat's id.
            description: The whole task. The chat sees nothing else of this one.
            within: How long it may take, in seconds or as an ISO 8601 duration.
        """
        with as_error_result():
            # Before any chat is started for it.
            checked_duration("The deadline", within)
            checked_text("description", description, WHOLE_CHARS)
            chat_id = await started_if_new(to := to.strip(), start, ctx)
            check_allowed(chat_id, allow, ctx)
            task = await Tasks(ctx).assign(chat_id, description, within=within)
        return f"Assigned as {task.id}." + (f' Its new chat is "{chat_id}".' if chat_id != to else "")

    return Skill(
        SKILL,
        instructions=_INSTRUCTIONS
        + (f" You can assign tasks to: {', '.join(allow)}." if allow else "")
        + about_starting(start),
        tools=[
            *([assign_task] if allow or start else []),
            complete_task,
            fail_task,
            cancel_task,
            get_task,
            list_tasks,
        ],
        gate=_receive,
        on_idle=_report_stalls,
        on_close=_fail_open_tasks,
        workflows=[TaskWorkflow],
        activities=[publish, trace],
    )
