"""The turn, as an engine is given it."""

from copy import deepcopy

from ...agents.engines import TurnInput
from ...models.interface import Message
from ...protocol.transcript import Entry
from ..request.rendering import Rendering
from .asking import Asker


def turn_input(asker: Asker) -> TurnInput:
    turn, sent = asker.writer.turn, asker.writer.window.sent

    def is_own(entry: Entry) -> bool:
        """With the prompts of a failed or aborted turn that this one carries on, and no other's."""
        return entry.kind == "prompt" and (
            (entry.chat_id, entry.turn) == (asker.unit.chat_id, turn.number)
            or entry.id == turn.lead
            or entry.prompt_id in turn.prompt_ids
        )

    end = len(sent)
    while end and is_own(sent[end - 1]):
        end -= 1
    return TurnInput(
        content=[block for each in _rendered([*filter(is_own, sent)]) for block in each["content"]],
        history=_rendered(sent[:end]),
        system=asker.setup["system"],
        output_schema=deepcopy(asker.schema),
    )


def _rendered(entries: list[Entry]) -> list[Message]:
    return deepcopy(list(Rendering("").advanced(entries, ()).messages))
