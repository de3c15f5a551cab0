"""The A2A protocol, on top of chats. A task is a prompt and its outcome."""

from .routes import mount

__all__ = ["mount"]
