"""What can go wrong with the store."""

from ..protocol.errors import WakefulError


class StoreError(WakefulError):
    """The store cannot be opened or reached."""


class WrongStore(StoreError):
    """The store is not the one that holds this chat."""


class WrongKey(StoreError):
    """An encryption key is malformed, or the one that some data needs is missing."""


class CursorError(WakefulError):
    """The events after a cursor have been pruned, or the cursor is not one of this chat's."""


class Superseded(Exception):
    """A newer attempt, or a seal, has taken over this work, so this attempt may write no more."""
