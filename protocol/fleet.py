"""Work on many chats at once: bulk actions, and the erasure of a caller."""

from datetime import datetime
from typing import Literal

from .acts import Actor
from .wire import Wire

BULK_WORKFLOW = "WakefulBulk"
ERASURE_WORKFLOW = "WakefulErasure"
ERASURES = "wakeful/erasures"
"""The folder of records in which a caller's id waits for its erasure, so that no history holds it."""

BulkAction = Literal["retry", "pause", "resume", "notify", "close", "delete"]


class BulkProgress(Wire):
    """How far a bulk action has come."""

    id: str
    action: BulkAction
    by: Actor | None = None
    """Who began the action, if they were named."""
    created_at: datetime
    state: Literal["running", "done", "stopped"]
    total: int
    """How many chats met the filter when the action began."""
    done: int
    """How many chats have had the action."""
    skipped: int
    """How many chats had closed or were gone when it reached them or, for `resume`, were not paused."""
    failed: int
    """How many chats the action failed for."""
    errors: dict[str, str]
    """Why it failed, by the chat's id, for the first hundred failures."""


class ErasureReport(Wire):
    """What the erasure of a caller removed, and what it could not."""

    removed: dict[str, int]
    """How many things of each kind were removed or, in a dry run, would be."""
    remains: dict[str, str]
    """The things that are left, each with the reason."""
