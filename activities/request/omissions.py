"""What the model gets of an entry, once an `omission` names it."""

from collections.abc import Collection

from ...protocol.content import Block, text_block, text_of
from ...protocol.transcript import Entry, OmissionEntry
from ...protocol.wire import Json
from ...store.chat.entries import blocks

_WHY = "left out, because the model's API refused it.]"


def blocks_of(entry: Entry) -> list[Block]:
    return [text_block(entry.text)] if entry.kind == "summary" else blocks(entry)


def after(omission: OmissionEntry, entry: Entry) -> Entry:
    places = (omission.blocks or {}).get(entry.id, ())
    keep = omission.keep if entry.id in omission.entries else None
    if entry.kind == "omission" or (not places and keep is None):
        return entry
    if entry.kind == "summary":
        return entry.model_copy(update={"text": f"[A summary is {_WHY}"})
    if entry.kind == "answer":
        # A call stays, or its result would be refused in its turn.
        calls = ((at, b | {"input": Json()} if at in places else b) for at, b in enumerate(entry.content))
        kept = [b for at, b in calls if b["type"] == "tool_use" or (keep is None and at not in places)]
        return entry.model_copy(update={"content": kept})
    if entry.kind == "prompt":
        return entry.model_copy(update={"content": _reduced(entry.content, 0, places, keep)})
    results, start = entry.results.copy(), 0
    for index, result in enumerate(entry.results):
        results[index] = result.model_copy(update={"content": _reduced(result.content, start, places, keep)})
        start += len(result.content)
    return entry.model_copy(update={"results": results})


def _reduced(blocks: list[Block], start: int, places: Collection[int], keep: int | None) -> list[Block]:
    blocks = [
        text_block(f"[This {block['type']} is {_WHY}") if at in places else block
        for at, block in enumerate(blocks, start)
    ]
    text = text_of(blocks, "\n")
    if keep is None or (len(text) <= keep and all(block["type"] == "text" for block in blocks)):
        return blocks
    return [text_block(f"{text[:keep]}\n[The rest is {_WHY}".lstrip())]
