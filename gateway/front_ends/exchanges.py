"""A transcript as a chat page shows it: what a person wrote, and one message of the agent's in answer.

That message is a turn, with any turns after it that only take a job's result or carry it on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any, cast

from pydantic_core import from_json
from sqlalchemy import Connection

from ...protocol.content import Block, text_of
from ...protocol.files import File
from ...protocol.transcript import AnswerEntry, Entry, PromptEntry, files_of
from ...protocol.wire import Json
from ...protocol.work import DENIED, call_key
from ...skills.pages import ASKED
from ...store.chat import entries as stored

MESSAGE = "message"
"""The property of a prompt that has its id on the page, which an edit keeps, and a digest of it."""
MOST_ENTRIES = 2_000
_MOST_CHARS = 16_000_000
_ENTRIES_A_READ = 10
_GO_ON = ("job", "resume", "reminder", "note")


@dataclass(frozen=True)
class Said:
    id: str
    text: str
    files: list[File]


@dataclass(frozen=True)
class Result:
    text: str
    is_error: bool

    @property
    def is_denial(self) -> bool:
        return self.is_error and self.text.startswith(DENIED)

    @property
    def value(self) -> Any:
        """What the tool returned, if that was an object or a list."""
        try:
            return from_json(self.text, allow_inf_nan=False) if self.text[:1] in ("{", "[") else self.text
        except ValueError:
            return self.text


@dataclass
class Call:
    id: str
    """Its key. The model's own id for it may come again."""
    model_id: str
    name: str
    arguments: Json
    result: Result | None = None


@dataclass
class Step:
    reasoning: str = ""
    text: str = ""
    calls: list[Call] = field(default_factory=list[Call])


@dataclass
class Exchange:
    id: str
    before: str | None
    """The entry before its first."""
    cause: str = "prompt"
    said: list[Said] = field(default_factory=list[Said])
    steps: list[Step] = field(default_factory=list[Step])
    files: list[File] = field(default_factory=list[File])

    @property
    def open_calls(self) -> list[Call]:
        return [call for step in self.steps[-1:] for call in step.calls if call.result is None]


def id_for(prompt_id: str) -> str:
    return f"answer-{prompt_id}"


def note_of(entry: PromptEntry) -> Json:
    note = entry.properties.get(MESSAGE)
    return cast(Json, note) if isinstance(note, dict) else {}


def said_in(entry: PromptEntry) -> Said:
    id = note_of(entry).get("id")
    return Said(
        id if isinstance(id, str) else entry.prompt_id or entry.id, text_of(entry.content, "\n"), entry.files
    )


def result_of(content: list[Block], is_error: bool) -> Result:
    """A page gets back its own tool's result, without the words that the model gets before it."""
    is_pages = len(content) > 2 and content[0].get("text") == ASKED
    return Result(text_of(content[2:] if is_pages else content, "\n"), is_error)


def exchange_of(entries: list[Entry]) -> Exchange:
    lead = _lead(entries)
    exchange = Exchange(id_for((lead and lead.prompt_id) or entries[0].id), entries[0].parent)
    exchange.cause = lead.cause if lead else "job"
    for entry in entries:
        if entry.kind == "answer":
            exchange.steps.append(_step(entry))
        elif entry.kind == "results":
            for call, result in zip(exchange.open_calls, entry.results, strict=False):
                call.result = result_of(result.content, result.is_error)
        elif entry.kind == "prompt" and entry.cause == "prompt":
            exchange.said.append(said_in(entry))
        if entry.kind != "prompt" or entry.cause == "job":
            exchange.files += [each for each in files_of(entry) if each not in exchange.files]
    return exchange


def _step(answer: AnswerEntry) -> Step:
    calls = [
        Call(call_key(answer.id, index), each.id, each.name, each.arguments)
        for index, each in enumerate(answer.calls)
    ]
    thoughts = (block.get("thinking", "") for block in answer.content if block["type"] == "thinking")
    return Step("".join(thoughts), answer.text, calls)


def _lead(entries: list[Entry]) -> PromptEntry | None:
    """What began the first of these turns, unless that only goes on from an earlier one."""
    turn = entries[0].turn
    opening = takewhile(lambda each: each.kind != "answer" and each.turn == turn, entries)
    return next(
        (each for each in reversed([*opening]) if each.kind == "prompt" and each.cause not in _GO_ON), None
    )


class Transcript:
    """Reads from a head backwards, within limits, and no entry twice."""

    def __init__(self) -> None:
        self._known: dict[str, Entry] = {}

    def back_from(self, connection: Connection, head: str | None) -> Iterator[Entry]:
        for _ in range(MOST_ENTRIES):
            if head is not None and head not in self._known:
                self._known |= {
                    each.id: each for each in stored.packed_path(connection, head, _ENTRIES_A_READ)
                }
            if head is None or head not in self._known:
                return
            yield (entry := self._known[head])
            head = entry.parent

    def exchanges_back_from(self, connection: Connection, head: str | None) -> Iterator[list[Entry]]:
        """The entries of each, the newest exchange first."""
        found: list[Entry] = []
        for _, of_turn in groupby(
            self.back_from(connection, head), key=lambda each: (each.chat_id, each.turn)
        ):
            if _lead(found := [*of_turn][::-1] + found):
                yield found
                found = []
        if found:
            yield found

    def last_exchange(self, connection: Connection, head: str | None) -> list[Entry]:
        return next(self.exchanges_back_from(connection, head), list[Entry]())


def history(connection: Connection, head: str | None, limit: int) -> list[Exchange]:
    """The last exchanges up to a head, oldest first: `limit` of them, or fewer if they are long."""
    found, room = list[Exchange](), _MOST_CHARS
    for entries in Transcript().exchanges_back_from(connection, head):
        found.append(exchange_of(entries))
        room -= sum(len(each.model_dump_json()) for each in entries)
        if len(found) == limit or room <= 0:
            break
    return found[::-1]
