"""What optional capabilities keep in the store, listed for the work that covers a whole store.

Any process may delete a chat, or copy, rekey or prune a store, so nothing here may need an extra.
"""

from sqlalchemy import Column, Subquery, Table

from .a2a import tables as a2a
from .bulk import tables as bulk
from .caller_mcp import tables as caller_mcp

TABLES: list[Table] = [table for each in (a2a, bulk, caller_mcp) for table in each.metadata.sorted_tables]
"""Each is copied, its `Content` is rekeyed, and its rows with a `chat_id` are deleted with that chat."""

EVENT_HOLDS: list[Subquery] = [a2a.EVENT_HOLD]
"""Rows of `chat_id` and `cursor`. Pruning keeps that chat's events after that cursor."""

OWNED: list[Column[str]] = [a2a.a2a_tasks.c.owner]
"""Each names the caller of its row's `chat_id`, which an erasure thus finds even if that chat never began."""

OF_CALLERS: list[Column[str]] = [caller_mcp.mcp_servers.c.owner, caller_mcp.mcp_logins.c.owner]
"""Each names the caller of a row that belongs to no chat. An erasure deletes those."""
