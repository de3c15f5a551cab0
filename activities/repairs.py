"""What to leave out when the API refuses a request, so that one bad input cannot poison every later turn."""

from collections.abc import Sequence

from ..protocol.transcript import Entry, OmissionEntry
from ..store import entries
from .path import Path
from .rendering import THINKING, blocks_of

_KEPT_CHARS = 2_000


def _has_files(entry: Entry) -> bool:
    return any(block["type"] in ("image", "document") for block in blocks_of(entry))


def _is_long(entry: Entry) -> bool:
    return sum(len(block["text"]) for block in blocks_of(entry) if block["type"] == "text") > _KEPT_CHARS


def _omission(suspects: Sequence[Entry], keep: int, reason: str) -> OmissionEntry:
    return OmissionEntry(
        id=entries.new_id(), entries=[entry.id for entry in suspects], keep=keep, reason=reason
    )


def omit_new(path: Path, reason: str, *, long_text: bool) -> OmissionEntry | None:
    """The files, and maybe the long texts, that the API has not accepted yet."""
    new = [entry for entry in path.unanswered() if entry.id not in path.omitted and entry.kind != "summary"]
    suspects = [entry for entry in new if _has_files(entry) or (long_text and _is_long(entry))]
    return _omission(suspects, _KEPT_CHARS, reason) if suspects else None


def omit_old(path: Path, reason: str) -> OmissionEntry | None:
    """What the API once took and may not now: a file whose URL has expired, or signed thinking."""
    files = [e for e in path.entries if e.kind != "answer" and e.id not in path.omitted and _has_files(e)]
    thinks = any(block["type"] in THINKING for entry in path.entries for block in blocks_of(entry))
    return _omission(files, 10 * _KEPT_CHARS, reason) if files or thinks else None


def omit_refused(path: Path, answer: Entry) -> OmissionEntry:
    """What led to a refusal would lead to another with every later request."""
    new = [entry for entry in path.unanswered() if entry.kind in ("prompt", "results")]
    return _omission([*new, answer], 0, "The model declined to answer.")
