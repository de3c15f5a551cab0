"""The entries that the model sees at one head: the latest summary, if there is one, and all after it."""

from dataclasses import dataclass, field, replace

from pydantic_core import to_json

from ..models.interface import Message
from ..protocol.content import Block
from ..protocol.transcript import AnswerEntry, Entry
from .rendering import Rendering, blocks_of
from .tool_search import loaded_after

CHARS_PER_TOKEN = 4
_TOKENS_PER_FILE = 2_000
_BYTES_PER_ENTRY = 3_000


def estimate_tokens(entry: Entry) -> int:
    return sum(map(_tokens, blocks_of(entry)))


def _tokens(block: Block) -> int:
    if block["type"] == "text":
        return len(block["text"]) // CHARS_PER_TOKEN + 5
    if block["type"] in ("image", "document") and block["source"]["type"] != "text":
        return _TOKENS_PER_FILE
    return len(to_json(block)) // CHARS_PER_TOKEN


@dataclass(frozen=True)
class Path:
    head: str | None = None
    entries: list[Entry] = field(default_factory=list[Entry])
    omitted: dict[str, int] = field(default_factory=dict[str, int])
    """For each entry that was refused, how many characters of its text are still sent."""
    edit: str = ""
    """Names the changes to earlier messages and to tools so far. Earlier thinking is no longer valid."""
    loaded: tuple[str, ...] = ()
    """The deferred tools that searches have found, the latest last."""
    tokens: int = 0
    memory: int = 0
    call_ids: set[str] = field(default_factory=set[str])
    """Shared with the paths that grow from this one, as an id too many does no harm."""
    rendered: list[Rendering] = field(default_factory=list[Rendering])
    """The last rendering, if there is one, so that the next has only to add to it."""

    def extended(self, new: list[Entry], head: str | None) -> "Path":
        omitted, edit, tokens, loaded = self.omitted, self.edit, self.tokens, self.loaded
        for entry in new:
            tokens += estimate_tokens(entry)
            if entry.kind == "answer":
                self.call_ids.update(call.id for call in entry.calls)
            elif entry.kind == "results":
                before, loaded = loaded, loaded_after(loaded, entry)
                edit += entry.id if set(loaded) != set(before) else ""
            elif entry.kind == "summary":
                edit = entry.id
            elif entry.kind == "omission":
                omitted, edit = omitted | dict.fromkeys(entry.entries, entry.keep), edit + entry.id
        entries = self.entries + new
        if omitted is not self.omitted:
            sizes = ((estimate_tokens(each), omitted.get(each.id)) for each in entries)
            tokens = sum(size if kept is None else min(size, kept // CHARS_PER_TOKEN) for size, kept in sizes)
        # Content is held twice: as data, and as the JSON of a request.
        memory = self.memory + sum(_BYTES_PER_ENTRY + 2 * len(to_json(blocks_of(entry))) for entry in new)
        rendered = list(self.rendered) if edit == self.edit else []
        return replace(
            self,
            head=head,
            entries=entries,
            omitted=omitted,
            edit=edit,
            loaded=loaded,
            tokens=tokens,
            memory=memory,
            rendered=rendered,
        )

    def messages(self, prefix: str) -> list[Message]:
        last = next((each for each in self.rendered if each.prefix == prefix), Rendering(prefix))
        self.rendered[:] = [last := last.advanced(self.entries, self.omitted)]
        return last.messages

    def last_answer(self) -> AnswerEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind == "answer"), None)

    def unanswered(self) -> list[Entry]:
        """What the API has not yet been seen to accept."""
        start = len(self.entries)
        while start and not ((entry := self.entries[start - 1]).kind == "answer" and entry.model):
            start -= 1
        return self.entries[start:]

    def of_turn(self, chat_id: str, turn: int) -> list[Entry]:
        start = len(self.entries)
        while start and (self.entries[start - 1].chat_id, self.entries[start - 1].turn) == (chat_id, turn):
            start -= 1
        return [entry for entry in self.entries[start:] if entry.kind not in ("summary", "omission")]
