"""The first half of a step: its inputs pass the gate and become entries."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import Field

from ...agents.skill import Blocked
from ...client.arguments import to_prompt
from ...protocol.content import Block, checked_blocks, holds_file, text_block
from ...protocol.effects import Effect, Stored
from ...protocol.events import TurnStarted, Warned
from ...protocol.files import File
from ...protocol.inputs import AlarmInput, Body, Input, JobInput
from ...protocol.prompts import Failure, Prompt, Reply
from ...protocol.transcript import Entry, PromptEntry
from ...protocol.wire import Wire, clip, scrub
from ...protocol.work import StepRequest, TurnRef
from ...store.chat import blobs, branches, entries
from ...store.chat.packing import unpack
from ...store.chat.transaction import ChatTransaction
from ...store.errors import StoreError
from ..files.attachments import Attachments
from ..files.conversions import SECONDS, Conversions
from ..files.readable import BadFile
from ..request.clock import clock_at, tell_time
from ..request.window import ContextWindow
from ..runtime.cache import read_blob
from ..store_ops.record import record_dropped
from ..tools.long_results import excerpt_files
from ..tools.results import drop_copies, job_result, results_entry
from ..user_code.unit_of_work import UnitOfWork

# An abort should not wait long for files to be read.
_SECONDS_IF_STOPPING = 10
_RESUME = "Your last turn was interrupted. Carry on from where it stopped."
_RETRY = "An earlier turn failed before its work was done. Do what is left of it, and repeat nothing."
_LAST_WAKE = "This is the last wake: no more will come until a person writes."
_LAST_WAKE_TODAY = "This is the last wake today: more can come tomorrow."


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
    refusals: int = 0
    """For rate, which are no failures."""
    prepared: bool = False
    """Its `before_step` hooks have been saved, and must not run again."""
    unchecked: bool = False
    """It had prompts that stay out of the transcript, since the gate could not be run."""


@dataclass
class Arrivals:
    """A step's prompts by id: those to admit, those answered before, and those that were turned away."""

    attachments: Attachments
    prompts: dict[str, Prompt] = field(default_factory=dict[str, Prompt])
    duplicates: dict[str, Reply] = field(default_factory=dict[str, Reply])
    turned_away: dict[str, Reply] = field(default_factory=dict[str, Reply])
    unchecked: bool = False
    """The agent's gate could not be run, so the prompts stay out of the transcript."""
    answered: list[JobInput] = field(default_factory=list[JobInput])
    """The request's own results of questions, which a gate changes in place."""
    reminders: dict[str, list[Block]] = field(default_factory=dict[str, list[Block]])

    @property
    def has_files(self) -> bool:
        contents = (*(each.content for each in self.prompts.values()), *self.reminders.values())
        return any(holds_file(block) for content in contents for block in content)

    def turn_away(self, id: str, outcome: str, kind: str, message: str) -> None:
        error = Failure(kind=kind, message=message)
        self.prompts.pop(id, None)
        self.turned_away[id] = Reply.model_validate({"prompt_id": id, "outcome": outcome, "error": error})


def _load(tx: ChatTransaction, body: Body) -> Prompt:
    """Raises LookupError if it names an attachment that is not in the store."""
    if isinstance(body, Stored):
        body = Prompt.model_validate(unpack(tx.connection, read_blob(tx.connection, tx.row.id, body.ref)))
    content: list[Block] = []
    for block in body.content:
        if block["type"] == "stored":
            content += checked_blocks(unpack(tx.connection, blobs.get(tx.connection, tx.row.id, block["id"])))
        else:
            content.append(block)
    return body.model_copy(update={"content": content})


def arrive(tx: ChatTransaction, request: StepRequest, earlier: dict[str, Reply]) -> Arrivals:
    arrivals = Arrivals(Attachments(Conversions(_SECONDS_IF_STOPPING if request.stop else SECONDS)))
    for input in request.inputs:
        if input.kind == "reminder":
            with suppress(LookupError, ValueError):
                arrivals.reminders[input.key] = _load(tx, input.body).content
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
    for ended in (*request.inputs, *(ended for report in request.reports for ended in report.ended)):
        if ended.kind == "job" and ended.answer is not None:
            try:
                ended.answer = _load(tx, ended.answer)
                arrivals.answered.append(ended)
            except LookupError:
                withhold(ended, "It is no longer in the store.")
    return arrivals


def withhold(ended: JobInput, why: str) -> None:
    ended.answer, ended.outcome = None, "failed"
    ended.preview = f"A person answered, but the answer is withheld. {why}"


def job_ids(request: StepRequest) -> list[str] | None:
    given = (*request.inputs, *(ended for report in request.reports for ended in report.ended))
    return [each.job.id for each in given if each.kind == "job"] or None


def _lead_id(request: StepRequest) -> str | None:
    lead = None if request.lead is None else request.inputs[request.lead]
    return lead.id if lead is not None and lead.kind == "prompt" else None


def lead_is_gone(request: StepRequest, arrivals: Arrivals) -> bool:
    return (id := _lead_id(request)) is not None and id not in arrivals.prompts


async def read_files(arrivals: Arrivals) -> None:
    """Make each attachment fit for a model. One that cannot be read fails its prompt, and no other."""
    for id, prompt in () if arrivals.unchecked else list(arrivals.prompts.items()):
        try:
            prompt.content = await arrivals.attachments.read(prompt.content)
        except BadFile as error:
            arrivals.turn_away(id, "failed", "bad_attachment", str(error))
    for key, content in arrivals.reminders.items():
        try:
            arrivals.reminders[key] = await arrivals.attachments.read(content)
        except BadFile as error:
            arrivals.reminders[key] = [*(b for b in content if not holds_file(b)), text_block(f"[{error}]")]


async def pass_gates(unit: UnitOfWork, request: StepRequest, arrivals: Arrivals) -> None:
    # The prompt that begins the turn goes first. If it is blocked, the rest wait for the next turn's gate.
    for id in sorted(() if arrivals.unchecked else arrivals.prompts, key=lambda id: id != _lead_id(request)):
        if lead_is_gone(request, arrivals):
            return
        if isinstance(passed := await _passed(unit, arrivals.prompts[id]), Prompt):
            arrivals.prompts[id] = passed
        else:
            arrivals.turn_away(
                id, "blocked" if passed.kind == "blocked" else "failed", passed.kind, passed.message
            )
    for ended in () if lead_is_gone(request, arrivals) else arrivals.answered:
        assert isinstance(ended.answer, Prompt)
        if isinstance(passed := await _passed(unit, ended.answer), Prompt):
            ended.answer = passed
        else:
            withhold(ended, passed.message)
            unit.warn(f'The answer to question "{ended.job.id}" was withheld. {passed.message}')


async def _passed(unit: UnitOfWork, prompt: Prompt) -> Prompt | Failure:
    try:
        with unit.undone_on_error():
            return await _gated(unit, prompt)
    except Blocked as blocked:
        reason = clip(unit.runtime.mask.text(scrub(str(blocked))), 2_000)
        return Failure(kind="blocked", message=reason or "The agent's gate blocked it.")
    except StoreError:
        raise
    except Exception as error:
        return Failure(kind="gate_failed", message=f"The gate failed. {unit.runtime.mask.error(error)}")


async def _gated(unit: UnitOfWork, prompt: Prompt) -> Prompt:
    for skill in unit.skills:
        if skill.gate is None:
            continue
        verdict = await unit.call_hook(skill.name, skill.gate, prompt.model_copy(deep=True))
        if verdict is False:
            raise Blocked
        if verdict is not None and verdict is not True:
            rewritten = to_prompt(verdict, {})
            changed = {name: getattr(rewritten, name) for name in rewritten.model_fields_set - {"id"}}
            prompt = prompt.model_copy(update=changed)
    return prompt


def skip(tx: ChatTransaction, request: StepRequest, arrivals: Arrivals) -> Progress:
    """No turn begins, since its first prompt is a duplicate or was turned away."""
    id = _lead_id(request) or ""
    if (reply := arrivals.duplicates.get(id)) is None:
        record_dropped(tx, [reply := arrivals.turned_away[id]], request.turn.number - 1)
    return Progress(head=request.head, turn=request.turn.model_copy(), dropped=[reply])


def admit(
    tx: ChatTransaction,
    request: StepRequest,
    window: ContextWindow,
    arrivals: Arrivals,
    page: int,
    tz: str | None,
) -> tuple[Progress, list[Entry]]:
    """Append the last step's results and this one's inputs. A longer result is cut to `page` characters."""
    turn = request.turn.model_copy(deep=True)
    record_dropped(tx, list(arrivals.turned_away.values()), turn.number - 1)
    new: list[Entry] = []
    last = window.entries[-1] if window.entries else None
    if last is not None and last.kind == "answer" and last.calls and turn.step > 0:
        new.append(results_entry(tx, last, request.reports, page))
    for index, input in enumerate(request.inputs):
        if input.kind == "prompt" and (arrivals.unchecked or input.id not in arrivals.prompts):
            continue
        if entry := _entry(tx, input, arrivals, page, tz):
            entry.id = entries.new_id()
            new.append(entry)
            if index == request.lead or (turn.step == 0 and request.lead is None and input.kind == "job"):
                # A retry keeps the lead of the turn that failed, and so its schema and its properties.
                turn.lead = request.turn.lead or entry.id
    received = {each.id: each.at for each in request.inputs if each.kind == "prompt" and each.at}
    tell_time(window.entries, new, request.chat.now, tz, received)
    turn.prompt_ids += arrivals.prompts
    if (lead := _lead_id(request)) is not None:
        turn.prompt_ids.sort(key=lambda id: id != lead)
    # A Temporal reset moves the head with no rewind.
    if tx.row.branch is None or request.head != tx.row.head:
        tx.row.branch = branches.after(tx.connection, tx.row.id, request.head) if tx.row.appended else 1
    if turn.step == 0:
        tx.emit(
            TurnStarted(
                turn=turn.number,
                cause=turn.cause,
                prompt_ids=turn.prompt_ids,
                job_ids=job_ids(request),
                branch=tx.row.branch,
            )
        )
        is_retry = request.turn.lead is not None
        if (
            tx.row.root == tx.row.id
            and turn.cause in ("prompt", "notify", "alarm", "resume")
            and not is_retry
        ):
            tx.row.delegations = 0
    turn.step += 1
    head = entries.append(tx, request.head, turn.number, new)
    drop_copies(tx, request, new)
    dropped = [*arrivals.duplicates.values(), *arrivals.turned_away.values()]
    unchecked = arrivals.unchecked and bool(arrivals.prompts)
    return Progress(head=head, turn=turn, dropped=dropped, unchecked=unchecked), new


def _entry(
    tx: ChatTransaction, input: Input, arrivals: Arrivals, page: int, tz: str | None
) -> PromptEntry | None:
    files: list[File] = []
    match input.kind:
        case "prompt":
            prompt = arrivals.prompts[input.id]
            content, files = arrivals.attachments.keep(tx, prompt.content)
            return PromptEntry(
                cause=input.cause,
                prompt_id=input.id,
                content=excerpt_files(tx, content, page),
                files=files,
                sender=prompt.sender,
                properties=prompt.properties,
                output_schema=prompt.output_schema,
            )
        case "reminder":
            if input.key not in arrivals.reminders:
                message = f'Reminder "{input.key}" names an attachment that is not in the store.'
                tx.emit(Warned(message=message))
                return None
            content, files = arrivals.attachments.keep(tx, arrivals.reminders[input.key])
            content, properties = excerpt_files(tx, content, page), {"key": input.key}
        case "alarm":
            content, properties = [text_block(_wake_text(input, tz))], {"alarm_id": input.id}
        case "job":
            content, files = job_result(tx, input, page)
            properties = {"job_id": input.job.id}
        case "resume":
            content, properties = [text_block(_RETRY if input.retry else _RESUME)], {}
    return PromptEntry(cause=input.kind, content=content, properties=properties, files=files)


def _wake_text(alarm: AlarmInput, tz: str | None) -> str:
    count = f"wake {alarm.wake}" if alarm.of is None else f"wake {alarm.wake} of {alarm.of}"
    count += " today" if alarm.per_day else ""
    lines = [
        f'Alarm "{alarm.id}", set for {clock_at(alarm.at, tz).now.isoformat()} ({count}).',
        alarm.message or "It has no message: carry on with your work.",
    ]
    if alarm.of is not None and alarm.wake >= alarm.of:
        lines.append(_LAST_WAKE_TODAY if alarm.per_day else _LAST_WAKE)
    return "\n".join(lines)
