"""The local activity that does the workflow's errands to the store. Each can be done twice without harm."""

from sqlalchemy import Connection

from ..agents.results import to_blocks
from ..agents.tools import ToolError
from ..protocol import limits
from ..protocol.chores import (
    Change,
    Chore,
    ChoreRequest,
    ChoreResult,
    Open,
    Policy,
    SaveResult,
    TakeFromBacklog,
)
from ..protocol.content import text_block, text_of
from ..protocol.effects import Stored
from ..protocol.prompts import Reply
from ..protocol.wire import clip, json_size
from ..protocol.work import CallResult
from ..store import backlog, chats, outcomes, work
from ..store.blobs import Blob
from ..store.transaction import ChatTransaction
from .cache import Profile, read_blob
from .long_results import excerpt
from .opening import adopt, open_chat
from .recording import leaves_notices, record_dropped, record_notes
from .runtime import Runtime


async def run_chore(runtime: Runtime, request: ChoreRequest) -> ChoreResult:
    chat, store = request.chat, runtime.store

    def begin(connection: Connection, chore: Open) -> ChoreResult:
        tx = ChatTransaction(connection, chats.create_and_lock(connection, chat.id), chat.now)
        opened = open_chat(runtime, tx, chat.life, chore)
        result = _record(runtime, tx, request.model_copy(update={"turns": opened.turns}))
        result.opened = opened
        tx.finish()
        return result

    def do(tx: ChatTransaction) -> ChoreResult:
        result = _record(runtime, tx, request)
        if request.chore is not None:
            _do(runtime, tx, request, request.chore, result)
        return result

    if isinstance(chore := request.chore, Open):
        store.expect(chat.store or store.id, chat.id)
        return await store.database.write(lambda connection: begin(connection, chore))
    return await store.write(chat, do)


def _record(runtime: Runtime, tx: ChatTransaction, request: ChoreRequest) -> ChoreResult:
    served = runtime.roster.served.get(tx.row.agent or "")
    asked = request.chore.ids if request.chore and request.chore.do == "look_up" else []
    earlier = record_notes(tx, served, request.notes, request.turns, asked)
    if request.state is not None:
        tx.announce(request.state)
    replies = [earlier.pop(id).bounded() for id in asked if id in earlier]
    # The results of many chores share one workflow task. What is left out is found again at its step.
    room = limits.REPLIES_BYTES
    for reply in map(Reply.bounded, earlier.values()):
        if (room := room - json_size(reply.wire())) < 0:
            break
        replies.append(reply)
    return ChoreResult(replies=replies or None, notices=leaves_notices(served, request.notes) or None)


def _do(
    runtime: Runtime, tx: ChatTransaction, request: ChoreRequest, chore: Chore, result: ChoreResult
) -> None:
    chat_id, span, turns = tx.row.id, request.backlog, request.turns
    match chore.do:
        case "configure":
            result.policy = _configure(runtime, tx, request.chat.settings, chore.change)
        case "stash":
            result.ref = Blob.of(chat_id, chore.value).put(tx.connection)
        case "fetch":
            result.value = read_blob(tx.connection, chat_id, chore.value.ref)
        case "save_result":
            result.value = _save_result(runtime, tx, chore)
        case "spill":
            result.backlog = backlog.spill(tx, span, turns, chore.prompts)
        case "refill":
            result.prompts, result.backlog = backlog.refill(tx, span, turns)
        case "take":
            _take(tx, request, chore, result)
        case "look_up":
            result.found = [prompt.id for prompt in backlog.find(tx, span, turns, chore.ids)]
        case "find_head":
            tx.row.head = result.head = outcomes.head_after(tx.connection, chat_id, chore.turn)
        case "open":
            raise AssertionError("opening has a transaction of its own")


def _configure(runtime: Runtime, tx: ChatTransaction, settings: str, change: Change) -> Policy:
    old = Profile.read(read_blob(tx.connection, tx.row.id, settings))
    fields = read_blob(tx.connection, tx.row.id, change.ref) if isinstance(change, Stored) else change
    return adopt(runtime, tx, Profile(old.settings.changed_by(fields), old.depth))


def _save_result(runtime: Runtime, tx: ChatTransaction, chore: SaveResult) -> str:
    """Returns a preview."""
    try:
        blocks = to_blocks(chore.value)
    except ToolError as error:
        blocks = [text_block(str(error))]
    content, blob = excerpt(tx.row.id, runtime.mask.blocks(blocks))
    if blob is not None:
        blob.put(tx.connection)
    work.put_result(tx, chore.job, CallResult(key=chore.job).wire(), content)
    return clip(text_of(content), limits.PREVIEW_CHARS)


def _take(tx: ChatTransaction, request: ChoreRequest, chore: TakeFromBacklog, result: ChoreResult) -> None:
    found = {prompt.id: prompt for prompt in backlog.find(tx, request.backlog, request.turns, chore.ids)}
    if chore.withdraw:
        record_dropped(tx, [Reply(prompt_id=id, outcome="withdrawn") for id in found], request.turns)
        # Read back, so that doing this chore again finds the same.
        saved = outcomes.replies(tx.connection, tx.row.id, chore.ids or [], request.turns).values()
        withdrawn = [reply for reply in saved if reply.outcome == "withdrawn"]
        result.found = [reply.prompt_id for reply in withdrawn]
        result.replies = [*(result.replies or []), *withdrawn]
    else:
        # Its row stays, and is passed over once the turn that it joins has given it an outcome.
        result.found = list(found)
        result.prompts = [prompt for prompt in found.values() if not prompt.alone]
    result.backlog = backlog.counted(tx, request.backlog, request.turns)
    result.backlog.count -= len(result.prompts or [])
