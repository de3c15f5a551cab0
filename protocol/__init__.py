"""The shapes that a user of Wakeful meets: prompts, replies, status, events and transcript entries."""

from .acts import Act, Actor
from .content import Block
from .costs import Cost
from .events import Event
from .files import File, PathInfo
from .fleet import BulkProgress, ErasureReport
from .prompts import Failure, Prompt, Reply, Sender, Usage
from .receipts import Receipt
from .status import Alarm, Approval, Attention, ChatInfo, Job, JobResult, Question, State, Status
from .transcript import Branch, Entry, ToolCall, ToolResult, Turn

__all__ = [
    "Act",
    "Actor",
    "Alarm",
    "Approval",
    "Attention",
    "Block",
    "Branch",
    "BulkProgress",
    "ChatInfo",
    "Cost",
    "Entry",
    "ErasureReport",
    "Event",
    "Failure",
    "File",
    "Job",
    "JobResult",
    "PathInfo",
    "Prompt",
    "Question",
    "Receipt",
    "Reply",
    "Sender",
    "State",
    "Status",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Usage",
]
