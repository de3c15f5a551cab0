"""Puts into the store what a chat's workflow refers to, so that the workflow itself can stay as it is.

Settings and queued prompts are made again from Temporal's history. Transcripts are not in history, so one
note stands in for the entries that are lost, under the id that the workflow has as its head.
"""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from pydantic_core import from_json
from sqlalchemy import Connection

from ...activities.runtime.cache import Profile, read_blob
from ...activities.store_ops.open import fork
from ...protocol import store_ops as ops
from ...protocol.content import text_block
from ...protocol.controls import Abort
from ...protocol.effects import Stored
from ...protocol.events import Warned
from ...protocol.start import ChatSettings
from ...protocol.transcript import PromptEntry
from ...protocol.wire import Json
from ...store.chat import ahead, backlog, chats, entries, outcomes
from ...store.chat.blobs import Blob
from ...store.chat.packing import put_packed
from ...store.chat.transaction import ChatTransaction
from ...store.sql import tables
from ...store.sql.upserts import Upsert
from ...testing.runs import Run
from ...workflows.state.chat import ChatState
from .gaps import Gaps, gaps_of, has_blob
from .survey import ChatAhead, Survey

# Subscribers hold cursors of events that are lost. New events must come after all of those.
_CURSORS_SKIPPED = 10_000_000
_PUT_QUEUED = Upsert(tables.backlog, replace=False)
_BURY = Upsert(tables.deleted, replace=False)
_PUT_TURN = Upsert(tables.turns, replace=True)
_NOTE = (
    "The record of this chat was restored from a backup, and its latest part, up to turn {turn}, is lost. "
    "What was done in that part did happen: tools may have run, and alarms and jobs may have been set up. "
    "Check before you repeat anything."
)
# An input whose attachment is missing fails alone, and so does one that is replaced by this.
_LOST = {"content": [{"type": "stored", "id": "0" * 32}]}
_ABORTED = "The store was restored from a backup that lacks this turn's steps."


class CannotMend(Exception):
    pass


async def mend(survey: Survey, chat: ChatAhead) -> str:
    """Returns what was done, for a person."""
    store, handle = survey.store, survey.temporal.get_workflow_handle(chat.id)
    if chat.gaps.start and chat.run.state.parent is not None:
        await store.database.write(partial(_write_off, chat_id=chat.id))
        await handle.signal("close")
        return "a delegation whose task is lost. It is closed, and its parent hears that it was cancelled."
    runs = [chat.run]
    while runs[0].previous and (earlier := await survey.run_of(chat.id, runs[0].previous)):
        runs.insert(0, earlier)
        if not str(await store.read(partial(gaps_of, chat=earlier.state))):
            break
    # These go first, since nothing would show them to be needed if this command were stopped and run again.
    state = chat.run.state
    running = state.turn.prompt_ids[:1] or [None] if state.turn and chat.gaps.turn else []
    for id in (*running, *_owed_and_lost(state, chat.gaps)):
        await handle.signal("abort", Abort(prompt_id=id, reason=_ABORTED).wire())
    remarks = await store.database.write(partial(_mend, runs=runs))
    return " ".join([f"it can go on. The store lacked {chat.gaps}.", *remarks])


def _write_off(connection: Connection, chat_id: str) -> None:
    """As if it were deleted. It misses the store while it closes, and would be counted as ahead again."""
    _BURY(connection, {"id": chat_id, "cursor": _CURSORS_SKIPPED})
    ahead.forget(connection, chat_id)


def _owed_and_lost(chat: ChatState, gaps: Gaps) -> list[str]:
    """Prompts that wait for another try, which would no longer find them in the transcript."""
    work = chat.retries.work
    return work.prompt_ids if work and work.lead in gaps.leads else []


def _mend(connection: Connection, runs: list[Run]) -> list[str]:
    chat = runs[-1].state
    tx = ChatTransaction(connection, chats.create_and_lock(connection, chat.id), datetime.now(UTC))
    gaps, remarks = gaps_of(connection, chat), list[str]()
    requests = [request for run in runs for request in run.requests]
    if gaps.start or gaps.settings:
        remarks += _restore_settings(tx, chat, requests, starts=gaps.start)
    for request in requests:
        _store_again(tx, chat, request.operation)
    if lost := gaps_of(connection, chat).inputs:
        for id in lost:
            Blob(id, chat.id, {} if Stored(ref=id) in chat.store_queue.changes else _LOST, 0).put(connection)
        remarks.append(f"Messages, reminders or changes from its tools that are lost: {len(lost)}.")
    _stand_in_for_entries(tx, chat, gaps)
    if owed := _owed_and_lost(chat, gaps):
        ids = ", ".join(owed)
        remarks.append(
            f"These waited for another try, and are aborted. Send them again under new ids: {ids}."
        )
    if gaps.turn:
        remarks.append("Its running turn is aborted; `resume` carries it on.")
    tx.row.turns = max(tx.row.turns, chat.turns)
    for run in runs:
        # So that a prompt which is sent again gets its reply, and does not run twice.
        known = run.state.replies.known
        new = [reply for id, reply in known.items() if not outcomes.replies(connection, chat.id, [id])]
        outcomes.save_replies(tx, new, run.state.turns)
    tx.row.cursor += _CURSORS_SKIPPED
    tx.emit(Warned(message=" ".join([f"The store was restored from a backup that lacked {gaps}.", *remarks])))
    tx.finish()
    ahead.forget(connection, chat.id)
    return remarks


def _restore_settings(
    tx: ChatTransaction, chat: ChatState, requests: list[ops.StoreRequest], *, starts: bool
) -> list[str]:
    """Apply the chat's start and its changes again. An id is a hash, so it shows if they come out right."""
    connection, row = tx.connection, tx.row
    profile = Profile.read(read_blob(connection, chat.id, row.settings)) if row.settings else None
    exact = True

    def now_under(id: str) -> None:
        nonlocal profile, exact
        if has_blob(connection, chat.id, id):
            profile = Profile.read(read_blob(connection, chat.id, id))
        elif id and profile is not None:
            blob = profile.blob(chat.id)
            exact = blob.id == id
            Blob(id, chat.id, blob.body, 0).put(connection)

    for request in requests:
        now_under(request.chat.settings)
        match request.operation:
            case ops.Open() as opening if starts:
                profile, starts = _start_again(tx, chat, opening, profile), False
            case ops.Reconfigure(change=change) if profile is not None:
                if isinstance(change, Stored):
                    kept = has_blob(connection, chat.id, change.ref)
                    change = read_blob(connection, chat.id, change.ref) if kept else Json()
                profile = profile.changed_by(change)
            case _:
                pass
    if starts or profile is None:
        raise CannotMend(
            f'Neither the store nor Temporal has the start of "{chat.id}" any more, so its caller and '
            "settings are unknown. Restore a newer backup, or note its alarms and close it."
        )
    for id in [chat.policy.settings, *gaps_of(connection, chat).settings, chat.policy.settings]:
        now_under(id)
    row.settings, row.agent = chat.policy.settings, profile.settings.agent
    if "max_tokens" in profile.settings.model_fields_set:
        row.max_tokens = profile.settings.max_tokens
    return [] if exact else ["A change to its settings is lost: check them, and `configure` it."]


def _start_again(tx: ChatTransaction, chat: ChatState, opening: ops.Open, before: Profile | None) -> Profile:
    """As `open_chat`, but with the agent and the policy that the workflow has, since no worker is asked."""
    row, profile = tx.row, before or Profile(ChatSettings())
    owner = {} if profile.settings.caller is None else {"caller": profile.settings.caller}
    if opening.fork_from is not None and row.head is None and row.turns == 0:
        with suppress(LookupError):
            profile = fork(tx, opening.fork_from)
    settings = profile.settings.changed_by(opening.settings | owner)
    settings.agent = settings.agent or chat.policy.agent
    row.life, row.state_at = chat.life, 0
    backlog.clear(tx)
    policy = chat.policy.model_copy(update={"settings": Profile(settings).blob(row.id).put(tx.connection)})
    opened = ops.Opened(store=chat.store, policy=policy, tuning=chat.tuning, head=row.head, turns=row.turns)
    chats.save_opening(tx, opened.wire(), settings.caller)
    return Profile(settings, profile.depth)


def _store_again(tx: ChatTransaction, chat: ChatState, operation: ops.Operation | None) -> None:
    match operation:
        case ops.StashPrompt():
            put_packed(tx.connection, Blob.of(chat.id, from_json(operation.json_text)))
        case ops.StashArguments(arguments=value) | ops.StashAnswer(answer=value):
            Blob.of(chat.id, value).put(tx.connection)
        case ops.Spill():
            for each in operation.prompts:
                row = {"chat_id": chat.id, "position": each.position, "prompt_id": each.id}
                _PUT_QUEUED(tx.connection, row | {"body": each.wire()})
        case _:
            pass


def _stand_in_for_entries(tx: ChatTransaction, chat: ChatState, gaps: Gaps) -> None:
    turn = chat.turn.ref.number if chat.turn and chat.turn.ref.step else chat.turns
    last, content = tx.row.head, [text_block(_NOTE.format(turn=turn))]
    for id in gaps.leads:
        # Each is a branch of its own, which no transcript shows.
        if id != chat.head:
            entries.append(tx, last, turn, [PromptEntry(id=id, cause="note", content=content)])
    tx.row.head = last
    if gaps.head and chat.head:
        entries.append(tx, last, turn, [PromptEntry(id=chat.head, cause="note", content=content)])
        if turn == chat.turns:
            _PUT_TURN(tx.connection, {"chat_id": chat.id, "number": turn, "head": chat.head, "body": None})
