"""Reading a model's response: the entry to keep, and whether the turn goes on."""

import asyncio
import json
import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from ...models.interface import ModelResponse
from ...models.responses import kept_content
from ...models.schema_words import schema_in_words
from ...protocol.content import text_block, text_of
from ...protocol.prompts import Failure
from ...protocol.transcript import AnswerEntry, Entry, PromptEntry
from ...protocol.wire import Json, clip, scrub
from ...store.chat import entries
from ..request.omissions import blocks_of
from ..request.window import ContextWindow

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_AGAIN = {"asked_again": True}
"""The properties of the note that asks for a better answer, which a turn does once."""


@dataclass(frozen=True)
class Ending:
    outcome: Literal["completed", "failed", "aborted", "refused"]
    text: str = ""
    output: Any = None
    error: Failure | None = None
    mendable: bool = False
    """Whether the model might do better if it were told the error."""


def answer_entry(response: ModelResponse, window: ContextWindow, model: str, prefix: str) -> AnswerEntry:
    return AnswerEntry(
        id=entries.new_id(),
        content=kept_content(response, window.call_ids),
        model=model,
        stop_reason=response.stop_reason,
        usage=response.usage,
        prefix=prefix,
        container=response.container,
    )


async def what_follows(
    answer: AnswerEntry, window: ContextWindow, schema: Json | None, *, unseen: bool
) -> Ending | list[Entry]:
    """The turn's ending, or what to tell the model as it goes on. `unseen`: a prompt was held back."""
    if answer.calls or answer.stop_reason == "pause_turn" or (unseen and answer.stop_reason != "refusal"):
        return []
    paused = takewhile(lambda e: e.kind == "answer" and e.stop_reason == "pause_turn", window.entries[::-1])
    text = "".join(text_of(blocks_of(entry)) for entry in reversed([answer, *paused]))
    ending = await ending_of(text, answer.stop_reason, schema)
    if ending.error is None or not ending.mendable:
        return ending
    turn = window.of_turn(window.entries[-1].chat_id, window.entries[-1].turn)
    if any(entry.kind == "prompt" and (entry.cause, entry.properties) == ("note", _AGAIN) for entry in turn):
        return ending
    note = f"{ending.error.message} {schema_in_words(schema) if schema else 'Answer now.'}"
    return [PromptEntry(cause="note", content=[text_block(note)], properties=_AGAIN)]


async def ending_of(text: str, stop_reason: str | None, schema: Json | None) -> Ending:
    if stop_reason == "refusal":
        return Ending("refused", text, error=Failure(kind="refusal", message="The model declined to answer."))
    if stop_reason == "schema_enforcement_failed":
        message = "The answer was discarded, since it did not fit its schema."
        return Ending("failed", error=Failure(kind="invalid_output", message=message), mendable=True)
    if schema is not None:
        return await asyncio.to_thread(_typed, text, schema)  # A check can take a second.
    if stop_reason == "max_tokens":
        message = "The answer stops at the model's output limit. Ask it to go on, or raise its max_tokens."
        return Ending("completed", text, error=Failure(kind="output_limit", message=message))
    empty = Failure(kind="empty_answer", message="The answer was empty.")
    return Ending("completed", text, error=None if text else empty, mendable=True)


def _typed(text: str, schema: Json) -> Ending:
    from ...agents.schemas import fitted

    fenced = _FENCED.fullmatch(text.strip())
    try:
        output, problem = fitted(scrub(json.loads(fenced[1] if fenced else text)), schema)
    except (ValueError, RecursionError) as error:
        output, problem = None, f"it is not JSON ({error})"
    if problem is None:
        return Ending("completed", text, output)
    message = f"The answer does not fit output_schema: {clip(problem, 500)}."
    error = Failure(kind="invalid_output", message=message)
    # Any other problem is the schema's own, such as its cost.
    return Ending("failed", text, error=error, mendable=problem.startswith(("at $", "it is not JSON")))


def lost_messages(answer: AnswerEntry, window: ContextWindow) -> str | None:
    """A warning if the server counted less input than for the step before, though the request only grew."""
    last = next((entry for entry in reversed(window.entries) if entry.kind == "answer"), None)
    if last is None or last.prefix != answer.prefix:
        return None
    before, now = (each.usage.total_tokens - each.usage.output_tokens for each in (last, answer))
    if not 0 < now < before:
        return None
    # Thinking, server tools and a schema are counted in their own turn, and not in later ones.
    for entry in (entry for entry in window.entries if entry.turn == last.turn):
        passing = entry.kind == "answer" and any(b["type"] not in ("text", "tool_use") for b in entry.content)
        if passing or (entry.kind == "prompt" and entry.output_schema):
            return None
    return (
        f"The model's input shrank from {before} to {now} tokens as the chat grew, so its server is probably "
        "dropping old messages. Give the model its context_window, so that the chat compacts in time."
    )
