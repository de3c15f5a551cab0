"""The tables of callers' own MCP servers. The store's migrations make them."""

from sqlalchemy import Column, Double, Index, MetaData, Table

from ...store.sql.columns import Content, Hashed

metadata = MetaData()

mcp_servers = Table(
    "mcp_servers",
    metadata,
    Column("owner", Hashed, primary_key=True),
    Column("name", Hashed, primary_key=True),
    Column("body", Content, nullable=False),
)

# What the MCP SDK keeps for OAuth: tokens, registrations, and sign-ins that are under way.
mcp_logins = Table(
    "mcp_logins",
    metadata,
    Column("key", Hashed, primary_key=True),
    Column("owner", Hashed, nullable=False),
    Column("digest", Hashed, nullable=False),  # Of `value`, which is encrypted anew each time.
    Column("value", Content, nullable=False),
    Column("expires_at", Double[float]()),
    Index("mcp_logins_by_owner", "owner"),
    Index("mcp_logins_by_expiry", "expires_at"),
)
