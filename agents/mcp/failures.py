"""What went wrong with a request to a server, in terms that need no SDK."""

from enum import Enum, auto


class Fate(Enum):
    NOT_SENT = auto()
    """The server did not act, so sending it again is safe."""
    REFUSED = auto()
    """The server answered with an error."""
    UNKNOWN = auto()


class Failure(Exception):
    """Its message holds no secret."""

    def __init__(self, why: str, fate: Fate = Fate.NOT_SENT) -> None:
        super().__init__(why)
        self.fate = fate
