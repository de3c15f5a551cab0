"""The route that says how each call and each turn stands, from what the store keeps for good."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from ..client import InvalidInput
from ..protocol.events import ApprovalDecided, ApprovalRequested
from ..protocol.prompts import Failure
from ..protocol.transcript import ENTRY, AnswerEntry, Entry, ToolCall, ToolResult
from ..protocol.wire import Json
from ..protocol.work import DENIED, EDITED, NOT_RUN, UNKNOWN, CallResult, call_key
from ..store.chat import attention, blobs, entries, outcomes, reading, settlements
from ..store.chat.transaction import ChatRow, read_row
from ..store.sql import tables
from .backend import Readable, TheBackend, TheCaller, routes
from .callers import Caller

router = routes("reading")

_MOST = 100

CallState = Literal[
    "queued", "approval", "approved", "running", "done", "failed", "denied", "not_run", "unknown"
]


class CallStanding(BaseModel):
    state: CallState
    edited: bool = False
    arguments: Json | None = None
    """Those that it ran with, if an approver edited them."""
    decided_by: str | None = None
    reason: str | None = None
    delegations: list[str] = Field(default_factory=list[str])


class TurnStanding(BaseModel):
    number: int
    outcome: Literal["completed", "failed", "aborted", "refused"]
    error: Failure | None


class EntryStanding(BaseModel):
    calls: list[CallStanding]
    """One for each of its calls, in order."""
    ends: TurnStanding | None
    """The turn that ended at this entry."""
    can_fork: bool
    """Whether the caller may fork the chat that wrote it."""


@router.get("/chats/{chat_id}/entry_states")
async def entry_states(
    found: Readable,
    backend: TheBackend,
    caller: TheCaller,
    ids: Annotated[str, Query(alias="entries", description=f"Up to {_MOST} ids, joined by commas.")],
) -> dict[str, EntryStanding]:
    """By the id of each entry of the chat's: the state of its calls, and how the turn ended that it ends."""
    if len(wanted := [id for id in ids.split(",") if id.isalnum()]) > _MOST:
        raise InvalidInput(f"entries: give at most {_MOST} ids.")

    def read(connection: Connection) -> dict[str, EntryStanding]:
        reader = _Reader(connection, found.chat.id, caller)
        # One at a time, since any of them may hold 30 MB of attachments.
        each = (entry for id in wanted for entry in entries.by_ids(connection, [id]))
        return {entry.id: reader.standing(entry) for entry in each if entry.chat_id in reader.writers}

    return await (await backend.connection.store()).read(read)


class _Reader:
    def __init__(self, connection: Connection, chat_id: str, caller: Caller) -> None:
        self._connection, self._chat_id, self._caller = connection, chat_id, caller
        rows = (read_row(connection, id) for id in reading.lineage(connection, chat_id))
        self.writers = {row.id: row for row in rows if row}
        self._origins = {outcomes.head_after(connection, id, 0) for id in self.writers}
        self._approvals = {
            each.id for each in attention.stored(connection, [chat_id])[chat_id] if each.kind == "approval"
        }

    def standing(self, entry: Entry) -> EntryStanding:
        writer, caller = self.writers[entry.chat_id], self._caller
        turn = outcomes.turn(self._connection, writer.id, entry.turn)
        ends = (
            turn
            if turn and outcomes.head_after(self._connection, writer.id, entry.turn) == entry.id
            else None
        )
        is_deleted = writer.state == tables.REMAINS  # pyright: ignore[reportUnnecessaryComparison]
        return EntryStanding(
            calls=self._calls(entry, writer) if entry.kind == "answer" else [],
            ends=ends and TurnStanding(number=ends.number, outcome=ends.outcome, error=ends.error),
            can_fork=not is_deleted and (caller.is_operator or caller.has(writer.id)),
        )

    def _calls(self, answer: AnswerEntry, writer: ChatRow) -> list[CallStanding]:
        if answer.id in self._origins:  # A fork began here, and what its source did next is not part of it.
            return [CallStanding(state="not_run") for _ in answer.calls]
        results = self._results(answer) if answer.calls else []
        return [
            self._call(answer, writer, index, call, results[index] if results else None)
            for index, call in enumerate(answer.calls)
        ]

    def _results(self, answer: AnswerEntry) -> list[ToolResult]:
        rows = tables.entries.c
        position = select(rows.position).where(rows.id == answer.id).correlate(None).scalar_subquery()
        after = (rows.chat_id == answer.chat_id, rows.position == position + 1, rows.parent == answer.id)
        body = self._connection.scalar(select(rows.body).where(*after, rows.kind == "results"))
        return entry.results if body and (entry := ENTRY.validate_python(body)).kind == "results" else []

    def _call(
        self, answer: AnswerEntry, writer: ChatRow, index: int, call: ToolCall, told: ToolResult | None
    ) -> CallStanding:
        """`told` is the result that the model got, which for a background call only says that it goes on."""
        work = tables.work.c
        this = (work.chat_id == writer.id, work.key == call_key(answer.id, index))
        row = self._connection.execute(select(work.result, work.edit).where(*this)).first()
        event = settlements.saved(self._connection, writer.id, call.id)
        # Some models use a call's id again, and then the event may be an earlier call's.
        event = event if event and event.at and answer.at and event.at >= answer.at else None
        decided = event if isinstance(event, ApprovalDecided) else None
        is_open = writer.id == self._chat_id and writer.state != "closed"
        goes_on = is_open and (not told.is_error if told else answer.turn > writer.turns)
        result = CallResult.model_validate(row.result) if row and row.result else None
        if row:
            state = _of_begun(result, told, goes_on)
        elif told and (told.is_error or writer.state == tables.REMAINS):  # pyright: ignore[reportUnnecessaryComparison]
            state = _of_told(told)
        elif decided:
            state = "denied" if not decided.approve else "approved" if goes_on else "not_run"
        elif isinstance(event, ApprovalRequested):
            state = "approval" if goes_on and (not told or call.id in self._approvals) else "not_run"
        else:
            state = "queued" if goes_on else "not_run"
        arguments = blobs.get(self._connection, writer.id, row.edit) if row and row.edit else None
        effects = result.effects if result else []
        return CallStanding(
            state=state,
            edited=arguments is not None
            or (_tells_of_edit(told) if result else bool(decided and decided.edited)),
            arguments=arguments,
            decided_by=decided and (decided.by_name or decided.by),
            reason=decided and decided.reason,
            delegations=[each.job.id for each in effects if each.do == "delegate"],
        )


def _of_begun(result: CallResult | None, told: ToolResult | None, goes_on: bool) -> CallState:
    if result is None:
        return "running" if goes_on else "unknown"
    if told and told.is_error:
        return _of_told(told)
    if result.is_error:
        return _of_error(result.preview or "")
    waits_for_jobs = told is None and any(each.do == "wait" for each in result.effects)
    return "running" if waits_for_jobs and goes_on else "done"


def _of_told(told: ToolResult) -> CallState:
    if not told.is_error:
        return "done"
    return "denied" if told.text.startswith(DENIED) else _of_error(told.text)


def _tells_of_edit(told: ToolResult | None) -> bool:
    """Whether it says that the arguments were edited. Of a call that 0.1.0 ran, nothing else does."""
    return told is not None and len(told.content) > 1 and EDITED in told.content[-1].get("text", "")


def _of_error(text: str) -> CallState:
    return "unknown" if UNKNOWN in text else "not_run" if text == NOT_RUN else "failed"
