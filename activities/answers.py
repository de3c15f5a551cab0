"""Reading a model's response: the entry to keep, and whether the turn goes on."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Any, Literal

from ..models.interface import ModelResponse
from ..protocol.content import Block, is_blank
from ..protocol.prompts import Failure
from ..protocol.transcript import AnswerEntry
from ..protocol.wire import Json, clip, scrub
from ..store import entries
from .path import Path

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_NOT_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(frozen=True)
class Ending:
    outcome: Literal["completed", "failed", "aborted", "refused"]
    text: str = ""
    output: Any = None
    error: Failure | None = None


def answer_entry(response: ModelResponse, path: Path, model: str, prefix: str) -> AnswerEntry:
    """Only what the API will take back: no blank text, and calls with valid ids that are used once."""
    content: list[Block] = []
    for block in response.content:
        if block["type"] == "tool_use" and response.stop_reason != "refusal":
            content.append(_call(block, path.call_ids))
        elif block["type"] != "tool_use" and not is_blank(block):
            content.append(scrub(block))
    return AnswerEntry(
        id=entries.new_id(),
        content=content,
        model=model,
        stop_reason=response.stop_reason,
        usage=response.usage,
        prefix=prefix,
    )


def _call(block: Block, taken: set[str]) -> Block:
    id = str(block.get("id"))
    if id in taken or not _CALL_ID.fullmatch(id):
        id = f"toolu_{secrets.token_hex(12)}"
    taken.add(id)
    try:
        arguments: Json = scrub(block["input"]) if isinstance(block.get("input"), dict) else {}
    except ValueError as error:
        arguments = {"unreadable_arguments": str(error)}
    return block | {"id": id, "name": _NOT_IN_NAME.sub("_", block["name"])[:64] or "_", "input": arguments}


def ending_of(answer: AnswerEntry, path: Path, schema: Json | None) -> Ending | None:
    """None if the turn goes on."""
    if answer.calls or answer.stop_reason == "pause_turn":
        return None
    text = answer.text
    for earlier in reversed(path.entries):
        if earlier.kind != "answer" or earlier.stop_reason != "pause_turn":
            break
        text = earlier.text + text
    if answer.stop_reason == "refusal":
        return Ending("refused", text, error=Failure(kind="refusal", message="The model declined to answer."))
    if schema is not None:
        return _typed(text, schema)
    if answer.stop_reason == "max_tokens":
        message = (
            "The answer stops at the model's output limit. Ask it to go on, or raise the model's max_tokens."
        )
        return Ending("completed", text, error=Failure(kind="output_limit", message=message))
    return Ending("completed", text)


def _typed(text: str, schema: Json) -> Ending:
    from ..agents.schemas import problem_with  # jsonschema is slow to import.

    try:
        output = scrub(json.loads(text))
        problem = problem_with(output, schema)
    except (ValueError, RecursionError) as error:
        output, problem = None, f"it is not JSON ({error})"
    if problem is None:
        return Ending("completed", text, output)
    message = f"The answer does not fit output_schema: {clip(problem, 500)}."
    return Ending("failed", text, error=Failure(kind="invalid_output", message=message))
