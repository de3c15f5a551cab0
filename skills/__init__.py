"""The built-in skills. Each is written on the public API alone, so a skill of yours can do as much."""

from .alarm_tools import alarms
from .flow_states import FlowState, Route, TurnReport, Wake
from .flows import Flow
from .folders import load_skills
from .memory_tools import memory
from .pages import page_tools
from .peers import Agreement, Agreements, Refused, Task, Tasks, agreements, messaging, tasks
from .question_tools import questions
from .strategies import Delegation, Strategy, delegating
from .workspaces import Bubblewrap, Command, Sandbox, workspace

__all__ = [
    "Agreement",
    "Agreements",
    "Bubblewrap",
    "Command",
    "Delegation",
    "Flow",
    "FlowState",
    "Refused",
    "Route",
    "Sandbox",
    "Strategy",
    "Task",
    "Tasks",
    "TurnReport",
    "Wake",
    "agreements",
    "alarms",
    "delegating",
    "load_skills",
    "memory",
    "messaging",
    "page_tools",
    "questions",
    "tasks",
    "workspace",
]
