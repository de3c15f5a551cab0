"""The tool that comes with an agent's `handoffs`."""

from collections.abc import Mapping
from typing import Any

from ..agents import Tool, ToolContext
from .job_tools import listed

HAND_OFF = "hand_off"


def hand_off_tool(agents: Mapping[str, str]) -> Tool:
    """`hand_off`, for agents given by name with their descriptions."""

    async def hand_off(ctx: ToolContext, arguments: dict[str, Any]) -> str:
        ctx.hand_off(agent := arguments["agent"])
        # It is the new agent that reads this.
        return f'"{ctx.agent}" has handed this chat to "{agent}". Go on with it as "{agent}".'

    return Tool.from_schema(
        HAND_OFF,
        f"Give this whole chat to another agent, which answers in your place from now on:\n{listed(agents)}",
        {
            "type": "object",
            "properties": {"agent": {"type": "string", "enum": list(agents)}},
            "required": ["agent"],
            "additionalProperties": False,
        },
        hand_off,
        idempotent=True,
        background=False,
        safe_to_rehearse=True,
    )
