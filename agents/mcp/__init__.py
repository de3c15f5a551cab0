"""Tools from MCP servers. The `mcp` SDK is an extra, imported when a server is first used."""

from .pool import McpPool
from .servers import McpServer
from .sources import McpServers, check_servers

__all__ = ["McpPool", "McpServer", "McpServers", "check_servers"]
