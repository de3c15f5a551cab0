"""The MCP servers that callers add for themselves, as one more source of an agent's."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from ...protocol.errors import WakefulError
from ..context import Context
from ..policies import Approval
from .servers import McpServer


def caller_mcp_servers(
    *,
    approval: Approval = False,
    approval_timeout: float | timedelta | None = None,
    needs_approver: bool = False,
    timeout: float | timedelta | None = None,
    deferred: bool = False,
) -> Callable[[Context], Awaitable[list[McpServer]]]:
    """An item for `Agent(mcp_servers=...)` that stands for the MCP servers of the chat's caller.

    These are the servers that the caller has added through the gateway, and left switched on. The options are
    those of `@tool`, and apply to all their tools.
    """
    policy: dict[str, Any] = {
        "approval": approval,
        "approval_timeout": approval_timeout,
        "needs_approver": needs_approver,
        "timeout": timeout,
        "deferred": deferred,
    }
    McpServer(command="unused", **policy)  # So that a bad option is an error here, and not at each turn.

    async def servers(ctx: Context) -> list[McpServer]:
        from ...store.chat.chats import (
            owner_of,
        )  # SQLAlchemy is slow to import, and an agent file needs none.
        from .caller_access import Access

        try:
            access = await Access.of(ctx.client, owner_of(ctx.caller))
        except WakefulError as error:
            ctx.warn(f"The caller's MCP servers are left out. {error}")
            return []
        return [access.server(each, policy) for each in (await access.saved()).values() if each.enabled]

    return servers
