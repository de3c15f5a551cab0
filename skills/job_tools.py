"""The tools that come with delegates and background tools."""

from collections.abc import Mapping
from typing import Any

from ..agents import Tool, ToolContext, tool


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def wait_for_jobs(ctx: ToolContext, ids: list[str] | None = None, timeout_seconds: float = 10) -> str:
    """Wait for jobs' results. One that you do not wait for comes as a message.

    Args:
        ids: By default, all your jobs
    """
    ctx.wait(ids or None, timeout=timeout_seconds)
    return "The wait is over."


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def cancel_job(ctx: ToolContext, id: str) -> str:
    """Stop a running job. It will send no result."""
    ctx.cancel_job(id)
    return f'Job "{id}" is cancelled.'


def listed(agents: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {about}" if about else f"- {name}" for name, about in agents.items())


def delegate_tool(delegates: Mapping[str, str]) -> Tool:
    """`delegate`, for agents given by name with their descriptions."""

    async def delegate(ctx: ToolContext, arguments: dict[str, Any]) -> str:
        id = ctx.delegate(arguments["agent"], arguments["task"])
        if arguments.get("wait", True):
            ctx.wait([id])
            return f"Delegated as job {id}."
        return f"Delegated as job {id}. Its result will come as a message."

    properties = {
        "agent": {"type": "string", "enum": list(delegates)},
        "task": {"type": "string", "description": "The whole task. The agent sees nothing of this chat."},
        "wait": {"type": "boolean", "default": True, "description": "False lets you go on while it works."},
    }
    return Tool.from_schema(
        "delegate",
        "Hand a task to another agent. Several calls in one step run in parallel. The agents:\n"
        + listed(delegates),
        {
            "type": "object",
            "properties": properties,
            "required": ["agent", "task"],
            "additionalProperties": False,
        },
        delegate,
        idempotent=True,
        background=False,
        safe_to_rehearse=True,
    )
