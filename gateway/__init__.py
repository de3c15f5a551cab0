"""Chats on HTTP, for a program of your own to mount. It needs the `gateway` extra."""

from .identities import Identity
from .mounting import Gateway

__all__ = ["Gateway", "Identity"]
