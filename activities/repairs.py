"""What to leave out when the API refuses a request, so that one bad input cannot poison every later turn."""

import math
import re
from collections.abc import Sequence

from pydantic_core import to_json

from ..protocol.content import text_of
from ..protocol.transcript import Entry, OmissionEntry
from ..protocol.wire import Json
from ..store import entries
from .path import CHARS_PER_TOKEN, Path, estimate_tokens
from .rendering import THINKING, blocks_of

_KEPT_CHARS = 2_000
_WINDOW = re.compile(r"tokens > (\d+) maximum")


def _has_files(path: Path, entry: Entry) -> bool:
    files = (block["type"] in ("image", "document") for block in blocks_of(entry))
    return entry.kind != "answer" and entry.id not in path.omitted and any(files)


def _chars(entry: Entry) -> int:
    return len(text_of(blocks_of(entry), "\n"))


def _is_long(path: Path, entry: Entry) -> bool:
    return entry.kind != "summary" and min(_chars(entry), path.omitted.get(entry.id, math.inf)) > _KEPT_CHARS


def _newest(path: Path) -> list[Entry]:
    return [entry for entry in path.unanswered() if entry.turn == path.entries[-1].turn]


def _omission(suspects: Sequence[Entry], keep: int, reason: str) -> OmissionEntry:
    return OmissionEntry(
        id=entries.new_id(), entries=[entry.id for entry in suspects], keep=keep, reason=reason
    )


def trials(path: Path, reason: str) -> list[list[Entry]]:
    """Omissions to try in turn, the least harmful first.

    The cause may be a setting or a tool's schema, so one stands only if the API then takes the request.
    """

    def of_files(suspects: list[Entry]) -> list[Entry]:
        return [_omission(suspects, max(map(_chars, suspects)), reason)] if suspects else []

    newest = {entry.id for entry in _newest(path)}
    files = [entry for entry in path.entries if _has_files(path, entry)]
    long = [entry for entry in path.unanswered() if _is_long(path, entry)]
    thinks = any(block["type"] in THINKING for entry in path.entries for block in blocks_of(entry))
    # Any omission leaves out earlier thinking.
    thinking: list[Entry] = [_omission([], 0, reason)] if thinks else []
    new = of_files([entry for entry in files if entry.id in newest])
    old = of_files([entry for entry in files if entry.id not in newest])
    texts: list[Entry] = [_omission(long, _KEPT_CHARS, reason)] if long else []
    found = [each for each in (new, old, texts) if each]
    together = [[*new, *old, *texts]] if len(found) > 1 else []
    return [each for each in (thinking, *found, *together) if each]


def hides(omissions: Sequence[Entry], path: Path, lead: str | None) -> bool:
    """Whether the model would answer a prompt that it has never seen whole, which would mislead."""
    named = any(each.kind == "omission" and lead in each.entries for each in omissions)
    return named and any(entry.id == lead for entry in path.unanswered())


def room_beside(setup: Json, refusal: str) -> float:
    """The tokens that the system prompt and tools leave, if the API has said how large the window is."""
    if (window := _WINDOW.search(refusal)) is None:
        return math.inf
    tools = [tool for tool in setup["tools"] if not tool.get("defer_loading")]
    return int(window[1]) - (len(setup["system"]) + len(to_json(tools))) // CHARS_PER_TOKEN


def newest_tokens(path: Path) -> int:
    """What no summary can displace."""
    return sum(estimate_tokens(entry) for entry in _newest(path) if entry.id not in path.omitted)


def omit_new(path: Path, reason: str) -> OmissionEntry | None:
    """The files and long texts that the API has not accepted yet."""
    suspects = [entry for entry in path.unanswered() if _has_files(path, entry) or _is_long(path, entry)]
    return _omission(suspects, _KEPT_CHARS, reason) if suspects else None


def omit_refused(path: Path, answer: Entry) -> OmissionEntry:
    """What led to a refusal would lead to another with every later request."""
    new = [entry for entry in path.unanswered() if entry.kind in ("prompt", "results")]
    return _omission([*new, answer], 0, "The model declined to answer.")
