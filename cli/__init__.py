"""The `wakeful` command."""

from .app import main

__all__ = ["main"]
