"""Talk to chats from any process that can reach Temporal."""

from ..protocol.errors import WakefulError
from ..store.errors import CursorError, StoreError
from .attachments import attachment
from .chat import Chat
from .codec import data_converter
from .errors import ChatNotFound, InvalidInput, NoOutput, NoWorker, Unavailable
from .in_activity import activity_client
from .wakeful import Wakeful, connect

__all__ = [
    "Chat",
    "ChatNotFound",
    "CursorError",
    "InvalidInput",
    "NoOutput",
    "NoWorker",
    "StoreError",
    "Unavailable",
    "Wakeful",
    "WakefulError",
    "activity_client",
    "attachment",
    "connect",
    "data_converter",
]
