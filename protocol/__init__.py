"""The shapes that a user of Wakeful meets: prompts, replies, status, events and transcript entries."""

from .content import Block
from .events import Event
from .prompts import Failure, Prompt, Reply, Sender, Usage
from .status import Alarm, Approval, ChatInfo, Job, JobResult, State, Status
from .transcript import Entry, ToolCall, ToolResult, Turn

__all__ = [
    "Alarm",
    "Approval",
    "Block",
    "ChatInfo",
    "Entry",
    "Event",
    "Failure",
    "Job",
    "JobResult",
    "Prompt",
    "Reply",
    "Sender",
    "State",
    "Status",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Usage",
]
