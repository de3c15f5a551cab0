"""The local activity that does a workflow's store operations, each in one fenced transaction."""

from pydantic_core import from_json
from temporalio import activity

from ...agents.results import to_blocks
from ...agents.tools import ToolError
from ...protocol import limits
from ...protocol import store_ops as ops
from ...protocol.content import text_block, text_of
from ...protocol.effects import Stored
from ...protocol.prompts import Reply
from ...protocol.wire import clip, json_size
from ...protocol.work import OPERATION_FAILED, CallResult
from ...store.chat import backlog, chats, outcomes, work
from ...store.chat.blobs import Blob
from ...store.chat.fence import Fence
from ...store.chat.packing import put_packed
from ...store.chat.transaction import ChatTransaction
from ...store.errors import StoreError, Superseded
from ..attempts import log, try_again
from ..files.readable import unconverted
from ..runtime.cache import Profile, read_blob
from ..runtime.runtime import Runtime
from ..tools.long_results import excerpt, page_chars
from . import attention
from .open import open_chat, reconfigure
from .record import leaves_deliveries, record_dropped, record_pending
from .rewind import rewind


async def run_store_request(runtime: Runtime, request: ops.StoreRequest) -> ops.Recorded:
    """An outage is raised, for the workflow to wait out. Any other failure costs only the part at fault."""
    if isinstance(result := await _try(runtime, request), ops.Recorded):
        return result
    await write_each_event(runtime, request)
    if isinstance(result := await _try(runtime, request.model_copy(update={"events": []})), ops.Recorded):
        result.deliveries_wait = result.deliveries_wait or bool(request.events)
        return result
    raise try_again(f"The store could not do it: {result}", OPERATION_FAILED, final=True)


async def write_each_event(runtime: Runtime, request: ops.StoreRequest) -> None:
    """One at a time, passing over any that can never be written. A chat takes none unless it is opened."""
    opening = request.operation if isinstance(request.operation, ops.Open) else None
    bare = request.model_copy(update={"operation": opening, "attention": None})
    for event in request.events:
        await _try(runtime, bare.model_copy(update={"events": [event]}))


async def _try(runtime: Runtime, request: ops.StoreRequest) -> ops.Recorded | str:
    """The result, or why there can be none."""
    try:
        return await _write(runtime, request)
    except (StoreError, Superseded):
        raise
    except Exception as error:
        log.error("store operation failed", error=(why := runtime.mask.error(error)))
        return why


async def _write(runtime: Runtime, request: ops.StoreRequest) -> ops.Recorded:
    chat, store, operation = request.chat, runtime.store, request.operation
    fence = request.asked_at and Fence(activity.info().workflow_run_id or "", request.asked_at)

    def begin(tx: ChatTransaction, operation: ops.Open) -> ops.Recorded:
        assert fence is not None
        fence.check(tx, new_life=tx.row.life != chat.life)
        opened = open_chat(runtime, tx, chat.life, operation)
        recorded = _record(runtime, tx, request, opened.turns)
        tx.finish()
        return ops.Open.Result(
            opened=opened, replies=recorded.replies, deliveries_wait=recorded.deliveries_wait
        )

    def go_on(tx: ChatTransaction) -> ops.Recorded:
        if fence is not None:
            fence.check(tx)
        recorded = _record(runtime, tx, request, request.turns)
        result = _do(runtime, tx, request)
        result.replies = [*(recorded.replies or []), *(result.replies or [])] or None
        result.deliveries_wait = recorded.deliveries_wait
        return result

    if not isinstance(operation, ops.Open):
        return await store.write(chat, go_on)
    store.expect(chat.store or store.id, chat.id)
    return await store.database.write(
        lambda c: begin(ChatTransaction(c, chats.create_and_lock(c, chat.id), chat.now), operation)
    )


def _record(runtime: Runtime, tx: ChatTransaction, request: ops.StoreRequest, turns: int) -> ops.Recorded:
    loaded = runtime.registry.agents.get(tx.row.agent or "")
    asked = request.operation.ids if isinstance(request.operation, ops.LookUp) else []
    earlier = record_pending(tx, loaded, request.events, turns, asked)
    hook_waits = attention.keep(runtime, tx, request)
    if request.state is not None:
        tx.announce(request.state, request.wakes_at)
    replies = [earlier.pop(id).bounded() for id in asked if id in earlier]
    # The results of many operations share one workflow task. What is left out is found again at its step.
    room = limits.REPLIES_BYTES
    for reply in map(Reply.bounded, earlier.values()):
        if (room := room - json_size(reply.wire())) < 0:
            break
        replies.append(reply)
    return ops.Recorded(
        replies=replies or None,
        deliveries_wait=hook_waits or leaves_deliveries(loaded, request.events) or None,
    )


def _do(runtime: Runtime, tx: ChatTransaction, request: ops.StoreRequest) -> ops.Recorded:
    connection, chat_id, turns = tx.connection, tx.row.id, request.turns
    match op := request.operation:
        case ops.Reconfigure(change=change):
            old = Profile.read(read_blob(connection, chat_id, request.chat.settings))
            fields = read_blob(connection, chat_id, change.ref) if isinstance(change, Stored) else change
            return reconfigure(runtime, tx, old, fields)
        case ops.StashPrompt():
            return op.Result(ref=put_packed(connection, Blob.of(chat_id, from_json(op.json_text))))
        case ops.StashArguments(arguments=value) | ops.StashAnswer(answer=value):
            return op.Result(ref=Blob.of(chat_id, value).put(connection))
        case ops.Spill():
            return op.Result(backlog=backlog.spill(tx, op.backlog, turns, op.prompts))
        case ops.Refill():
            prompts, rest = backlog.refill(tx, op.backlog, turns)
            return op.Result(prompts=prompts, backlog=rest)
        case ops.TakeFromBacklog():
            return _take(tx, op, turns)
        case ops.LookUp():
            return op.Result(found=[prompt.id for prompt in backlog.find(tx, op.backlog, turns, op.ids)])
        case ops.Rewind():
            return op.Result(head=rewind(runtime, tx, op, turns))
        case ops.Fetch():
            return op.Result(value=read_blob(connection, chat_id, op.value.ref))
        case ops.SaveResult():
            return op.Result(value=_save_result(runtime, tx, op, request.chat.settings))
        case ops.Open() | None:
            return ops.Recorded()


def _save_result(runtime: Runtime, tx: ChatTransaction, op: ops.SaveResult, profile: str) -> str:
    """Returns a preview."""
    try:
        blocks = unconverted(to_blocks(op.value))
    except ToolError as error:
        blocks = [text_block(str(error))]
    settings = Profile.read(read_blob(tx.connection, tx.row.id, profile)).settings
    content = excerpt(tx, runtime.mask.blocks(blocks), page_chars(runtime, settings))
    work.put_result(tx, op.job, CallResult(key=op.job).wire(), content)
    return clip(text_of(content), limits.PREVIEW_CHARS)


def _take(tx: ChatTransaction, op: ops.TakeFromBacklog, turns: int) -> ops.TakeFromBacklog.Result:
    found = {prompt.id: prompt for prompt in backlog.find(tx, op.backlog, turns, op.ids)}
    if op.withdraw:
        record_dropped(tx, [Reply(prompt_id=id, outcome="withdrawn") for id in found], turns)
        # Read back, so that a repeat of this operation finds the same.
        saved = outcomes.replies(tx.connection, tx.row.id, op.ids or [], turns).values()
        withdrawn = [reply for reply in saved if reply.outcome == "withdrawn"]
        rest = backlog.counted(tx, op.backlog, turns)
        return op.Result(backlog=rest, found=[reply.prompt_id for reply in withdrawn], replies=withdrawn)
    # A steered prompt's row stays, and is passed over once the turn that it joins has given it an outcome.
    steered, rest = (
        [each for each in found.values() if not each.alone],
        backlog.counted(tx, op.backlog, turns),
    )
    rest.count -= len(steered)
    return op.Result(backlog=rest, found=list(found), prompts=steered)
