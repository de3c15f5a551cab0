"""Tools from MCP servers. The `mcp` SDK is an extra, imported when a server is first used."""

from .of_callers import caller_mcp_servers
from .pool import McpPool
from .servers import McpServer
from .sources import McpServers, check_servers

__all__ = ["McpPool", "McpServer", "McpServers", "caller_mcp_servers", "check_servers"]
