"""What an agent is written with."""

from .agent import Agent, Compaction
from .context import Context, ToolContext
from .engines import EngineContext, TurnInput
from .folder import Folder
from .limits import Limits
from .marks import safe_to_rehearse
from .mcp import McpServer, caller_mcp_servers
from .remote import RemoteAgent
from .skill import Blocked, Erasure, Skill
from .temporal_tools import temporal_tool
from .tools import Tool, ToolError, tool

__all__ = [
    "Agent",
    "Blocked",
    "Compaction",
    "Context",
    "EngineContext",
    "Erasure",
    "Folder",
    "Limits",
    "McpServer",
    "RemoteAgent",
    "Skill",
    "Tool",
    "ToolContext",
    "ToolError",
    "TurnInput",
    "caller_mcp_servers",
    "safe_to_rehearse",
    "temporal_tool",
    "tool",
]
