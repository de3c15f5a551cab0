"""The first half of a step: its inputs pass the gate and become entries."""

from dataclasses import dataclass, field

from pydantic import Field

from ..agents.skill import Blocked
from ..client.arguments import to_prompt
from ..protocol.content import Block, checked_blocks, text_block
from ..protocol.effects import Effect, Stored
from ..protocol.events import StepStarted, TurnStarted, Warned
from ..protocol.inputs import AlarmInput, Body, Input
from ..protocol.prompts import Failure, Prompt, Reply
from ..protocol.transcript import Entry, PromptEntry
from ..protocol.wire import Wire, clip, scrub
from ..protocol.work import StepRequest, TurnRef
from ..store import blobs, entries
from ..store.errors import StoreError
from ..store.transaction import ChatTransaction
from .cache import read_blob
from .call_results import job_blocks, results_entry
from .path import Path
from .recording import record_dropped
from .scope import Scope

_RESUME = "Your last turn was interrupted. Carry on from where it stopped."


class Progress(Wire):
    """What a step has saved so far, for a later attempt to go on from."""

    head: str | None = None
    turn: TurnRef
    dropped: list[Reply] = Field(default_factory=list[Reply])
    effects: list[Effect] = Field(default_factory=list[Effect])
    cursor: int = 0
    """The step's deltas come after this cursor."""
    open: bool = False
    """It has a `step_started` event, and so needs a `step_ended`."""
    failures: int = 0
    prepared: bool = False
    """Its `before_step` hooks have been saved, and must not run again."""


@dataclass
class Arrivals:
    """A step's prompts, on their way in."""

    prompts: dict[str, Prompt] = field(default_factory=dict[str, Prompt])
    duplicates: dict[str, Reply] = field(default_factory=dict[str, Reply])
    turned_away: dict[str, Reply] = field(default_factory=dict[str, Reply])

    def turn_away(self, id: str, outcome: str, kind: str, message: str) -> None:
        error = Failure(kind=kind, message=message)
        self.prompts.pop(id, None)
        self.turned_away[id] = Reply.model_validate({"prompt_id": id, "outcome": outcome, "error": error})


def _load(tx: ChatTransaction, body: Body) -> Prompt:
    """Raises LookupError if it names an attachment that is not in the store."""
    prompt = (
        Prompt.model_validate(read_blob(tx.connection, tx.row.id, body.ref))
        if isinstance(body, Stored)
        else body
    )
    content: list[Block] = []
    for block in prompt.content:
        stored = block["type"] == "stored"
        content += checked_blocks(blobs.get(tx.connection, tx.row.id, block["id"])) if stored else [block]
    return prompt.model_copy(update={"content": content})


def arrive(tx: ChatTransaction, request: StepRequest, earlier: dict[str, Reply]) -> Arrivals:
    arrivals = Arrivals()
    for input in request.inputs:
        if input.kind != "prompt":
            continue
        if input.id in earlier:
            arrivals.duplicates[input.id] = earlier[input.id].bounded()
            continue
        try:
            arrivals.prompts[input.id] = _load(tx, input.body).model_copy(update={"id": input.id})
        except (LookupError, ValueError):
            message = "Its attachment is not in the worker's store. Give the client the same WAKEFUL_DB."
            arrivals.turn_away(input.id, "failed", "missing_attachment", message)
    return arrivals


def _lead_id(request: StepRequest) -> str | None:
    lead = None if request.lead is None else request.inputs[request.lead]
    return lead.id if lead is not None and lead.kind == "prompt" else None


def lead_is_gone(request: StepRequest, arrivals: Arrivals) -> bool:
    return (id := _lead_id(request)) is not None and id not in arrivals.prompts


async def pass_gates(scope: Scope, request: StepRequest, arrivals: Arrivals) -> None:
    # The lead goes first: without it there is no turn, and the rest wait for the next one's gate.
    for id in sorted(arrivals.prompts, key=lambda id: id != _lead_id(request)):
        if lead_is_gone(request, arrivals):
            return
        try:
            with scope.undone_on_error():
                arrivals.prompts[id] = await _gated(scope, arrivals.prompts[id])
        except Blocked as blocked:
            reason = (
                clip(scope.runtime.mask.text(scrub(str(blocked))), 2_000) or "The agent's gate blocked it."
            )
            arrivals.turn_away(id, "blocked", "blocked", reason)
        except StoreError:
            raise
        except Exception as error:
            arrivals.turn_away(
                id, "failed", "gate_failed", f"The gate failed. {scope.runtime.mask.error(error)}"
            )


async def _gated(scope: Scope, prompt: Prompt) -> Prompt:
    for skill in scope.skills:
        if skill.gate is None:
            continue
        verdict = await scope.call_hook(skill.name, skill.gate, prompt.model_copy(deep=True))
        if verdict is False:
            raise Blocked
        if verdict is not None and verdict is not True:
            rewritten = to_prompt(verdict, {})
            changed = {name: getattr(rewritten, name) for name in rewritten.model_fields_set - {"id"}}
            prompt = prompt.model_copy(update=changed)
    return prompt


def skip(tx: ChatTransaction, request: StepRequest, arrivals: Arrivals) -> list[Reply]:
    """There is no turn, as its prompt is gone. Returns that prompt's reply."""
    id = _lead_id(request) or ""
    if id in arrivals.duplicates:
        return [arrivals.duplicates[id]]
    record_dropped(tx, [arrivals.turned_away[id]], request.turn.number - 1)
    return [arrivals.turned_away[id]]


def admit(
    tx: ChatTransaction, request: StepRequest, path: Path, arrivals: Arrivals, *, unchecked: bool
) -> tuple[Progress, list[Entry]]:
    """Append the last step's results and this one's inputs. Prompts `unchecked` by a gate stay out."""
    turn = request.turn.model_copy(deep=True)
    record_dropped(tx, list(arrivals.turned_away.values()), turn.number - 1)
    new: list[Entry] = []
    last = path.entries[-1] if path.entries else None
    if last is not None and last.kind == "answer" and last.calls and turn.step > 0:
        new.append(results_entry(tx, last, request.reports))
    for index, input in enumerate(request.inputs):
        if input.kind == "prompt" and (unchecked or input.id not in arrivals.prompts):
            continue
        if entry := _entry(tx, input, arrivals):
            entry.id = entries.new_id()
            new.append(entry)
            if index == request.lead or (turn.step == 0 and request.lead is None and input.kind == "job"):
                turn.lead = entry.id
    turn.prompt_ids += arrivals.prompts
    if (lead := _lead_id(request)) is not None:
        turn.prompt_ids.sort(key=lambda id: id != lead)
    if turn.step == 0:
        tx.emit(TurnStarted(turn=turn.number, cause=turn.cause, prompt_ids=turn.prompt_ids))
        if tx.row.root == tx.row.id and turn.cause in ("prompt", "notify", "alarm", "resume"):
            tx.row.delegations = 0
    turn.step += 1
    head = entries.append(tx, request.head, turn.number, new)
    dropped = [*arrivals.duplicates.values(), *arrivals.turned_away.values()]
    return Progress(head=head, turn=turn, dropped=dropped), new


def start_step(tx: ChatTransaction, progress: Progress, joined: list[str]) -> None:
    progress.cursor = tx.emit(
        StepStarted(turn=progress.turn.number, step=progress.turn.step, prompt_ids=joined)
    )
    progress.open = True


def _entry(tx: ChatTransaction, input: Input, arrivals: Arrivals) -> PromptEntry | None:
    match input.kind:
        case "prompt":
            prompt = arrivals.prompts[input.id]
            return PromptEntry(
                cause=input.cause,
                prompt_id=input.id,
                content=prompt.content,
                sender=prompt.sender,
                properties=prompt.properties,
                output_schema=prompt.output_schema,
            )
        case "reminder":
            try:
                return PromptEntry(
                    cause="reminder", content=_load(tx, input.body).content, properties={"key": input.key}
                )
            except (LookupError, ValueError):
                tx.emit(
                    Warned(message=f'Reminder "{input.key}" names an attachment that is not in the store.')
                )
                return None
        case "alarm":
            return PromptEntry(
                cause="alarm", content=[text_block(_wake_text(input))], properties={"alarm_id": input.id}
            )
        case "job":
            return PromptEntry(
                cause="job", content=job_blocks(tx, input), properties={"job_id": input.job.id}
            )
        case "resume":
            return PromptEntry(cause="resume", content=[text_block(_RESUME)])


def _wake_text(alarm: AlarmInput) -> str:
    count = f"wake {alarm.wake}" if alarm.of is None else f"wake {alarm.wake} of {alarm.of}"
    lines = [
        f'Alarm "{alarm.id}", set for {alarm.at.isoformat(timespec="seconds")} ({count}).',
        alarm.message or "It has no message: carry on with your work.",
    ]
    if alarm.of is not None and alarm.wake >= alarm.of:
        lines.append("This is the last wake: no more will come until a person writes.")
    return "\n".join(lines)
