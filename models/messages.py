"""A request's messages, which remember their JSON so that the next request encodes only what is new."""

from collections.abc import Iterable

from pydantic_core import to_json

from .interface import Message


class Messages(list[Message]):
    """Neither the list nor a message may change once it is made."""

    def __init__(self, messages: Iterable[Message] = (), earlier: "Messages | None" = None) -> None:
        """`earlier` is the list that this one grew from, by changes at its end only."""
        super().__init__(messages)
        self._encoded: list[bytes] = []
        if earlier is not None:
            shared = min(len(self), len(earlier._encoded))
            while shared and self[shared - 1] is not earlier[shared - 1]:
                shared -= 1
            self._encoded = earlier._encoded[:shared]

    def json(self) -> bytes:
        self._encoded += [to_json(each, inf_nan_mode="null") for each in self[len(self._encoded) :]]
        return b"[%b]" % b",".join(self._encoded)
