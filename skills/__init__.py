"""The built-in skills. Each is written on the public API alone, so a skill of yours can do all that they do."""

from .alarm_tools import alarms

__all__ = ["alarms"]
