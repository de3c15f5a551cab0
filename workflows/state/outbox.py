"""What the workflow has to tell the store and other workflows, kept until they have it."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from ...protocol.events import Event
from ...protocol.status import State
from ...protocol.wire import Json, Wire
from ...protocol.work import Note
from .ordered import Ordered


class StartChild(Wire):
    do: Literal["start"] = "start"
    to: str
    workflow: str
    input: Json
    summary: str


class Send(Wire):
    do: Literal["send"] = "send"
    to: str
    signal: str
    args: list[Any] = Field(default_factory=list[Any])


Errand = Annotated[StartChild | Send, Field(discriminator="do")]


class Outbox(Wire):
    notes: Ordered[Event] = Field(default_factory=dict[str, Event])
    riding: list[str] = Field(default_factory=list[str])
    """Notes that the running step took along."""
    counts: dict[str, int] = Field(default_factory=dict[str, int])
    announced: State | None = None
    """The state that the store has."""
    errands: list[Errand] = Field(default_factory=list[Errand])
    sending: bool = False

    def note(self, event: Event) -> None:
        # A failed workflow task runs again with more signals, and its local activities may have written
        # already. Counting by type keeps an event's key the same when others come between.
        self.counts[event.type] = self.counts.get(event.type, 0) + 1
        self.notes[f"{event.type}:{self.counts[event.type]}"] = event

    @property
    def unsent(self) -> bool:
        return len(self.notes) > len(self.riding)

    def first(self, count: int) -> list[Note]:
        return [Note(key=key, event=event) for key, event in islice(self.notes.items(), count)]

    def acknowledge(self, keys: list[str]) -> None:
        for key in keys:
            self.notes.pop(key, None)
        self.riding = [key for key in self.riding if key in self.notes]
