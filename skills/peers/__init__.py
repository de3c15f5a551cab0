"""Skills for chats that are peers: messages, assigned tasks and agreements."""

from .agreement_calls import Agreements
from .agreement_state import Agreement
from .agreement_tools import agreements
from .deals import Refused
from .messages import messaging
from .task_calls import Tasks
from .task_state import Task
from .task_tools import tasks

__all__ = ["Agreement", "Agreements", "Refused", "Task", "Tasks", "agreements", "messaging", "tasks"]
