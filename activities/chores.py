"""The local activity that does the workflow's errands to the store. Each can be done twice without harm."""

from sqlalchemy import Connection

from ..agents.limits import Limits
from ..agents.results import to_blocks
from ..protocol import limits
from ..protocol.chores import Chore, ChoreRequest, ChoreResult, Open, Opened, Policy, TakeFromBacklog
from ..protocol.content import text_of
from ..protocol.effects import Stored
from ..protocol.inputs import PromptInput
from ..protocol.prompts import Reply, Usage
from ..protocol.start import ChatSettings, ForkFrom
from ..protocol.wire import clip, scrub
from ..protocol.work import CallResult
from ..store import backlog, chats, outcomes, work
from ..store.blobs import Blob
from ..store.transaction import ChatTransaction, read_row
from .cache import Profile, read_blob
from .long_results import excerpt
from .recording import leaves_notices, record_dropped, record_notes
from .runtime import Runtime


async def run_chore(runtime: Runtime, request: ChoreRequest) -> ChoreResult:
    chat, store = request.chat, runtime.store

    def open_chat(connection: Connection, chore: Open) -> ChoreResult:
        tx = ChatTransaction(connection, chats.create_and_lock(connection, chat.id), chat.now)
        opened = _open(runtime, tx, chat.life, chore)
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
        return await store.database.write(lambda connection: open_chat(connection, chore))
    return await store.write(chat, do)


def _record(runtime: Runtime, tx: ChatTransaction, request: ChoreRequest) -> ChoreResult:
    served = runtime.roster.served.get(tx.row.agent or "")
    asked = request.chore.ids if request.chore and request.chore.do == "look_up" else []
    earlier = record_notes(tx, served, request.notes, request.turns, asked)
    if request.state is not None:
        tx.announce(request.state)
    # Those that do not fit in one result are found again at their step, or by the next look-up.
    replies = [reply.bounded() for reply in sorted(earlier.values(), key=lambda r: r.prompt_id not in asked)]
    return ChoreResult(
        replies=replies[: limits.REPLIES_PER_CHORE] or None,
        notices=leaves_notices(served, request.notes) or None,
    )


def _do(
    runtime: Runtime, tx: ChatTransaction, request: ChoreRequest, chore: Chore, result: ChoreResult
) -> None:
    chat_id, span, turns = tx.row.id, request.backlog, request.turns
    match chore.do:
        case "configure":
            change = chore.change
            if isinstance(change, Stored):
                change = read_blob(tx.connection, chat_id, change.ref)
            old = Profile.read(read_blob(tx.connection, chat_id, request.chat.settings))
            result.policy = _adopt(runtime, tx, Profile(old.settings.changed_by(change), old.depth))
        case "stash":
            result.ref = Blob.of(chat_id, chore.value).put(tx.connection)
        case "fetch":
            result.value = read_blob(tx.connection, chat_id, chore.value.ref)
        case "save_result":
            content, blob = excerpt(chat_id, runtime.mask.blocks(to_blocks(scrub(chore.value))))
            if blob is not None:
                blob.put(tx.connection)
            work.put_result(tx, chore.job, CallResult(key=chore.job).wire(), content)
            result.value = clip(text_of(content), limits.PREVIEW_CHARS)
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


def _take(tx: ChatTransaction, request: ChoreRequest, chore: TakeFromBacklog, result: ChoreResult) -> None:
    found = {prompt.id: prompt for prompt in backlog.find(tx, request.backlog, request.turns, chore.ids)}
    result.found = list(found) if chore.ids else None
    if not chore.withdraw:
        # Its row stays, and is passed over once the turn that it joins has given it an outcome.
        result.prompts = [prompt for prompt in found.values() if not prompt.alone]
        result.backlog = request.backlog.model_copy(
            update={"count": request.backlog.count - len(result.prompts)}
        )
        return
    replies = [Reply(prompt_id=id, outcome="withdrawn") for id in found]
    record_dropped(tx, replies, request.turns)
    result.replies = [*(result.replies or []), *(replies if chore.ids else [])]
    result.backlog = backlog.counted(tx, request.backlog, request.turns)


def _adopt(runtime: Runtime, tx: ChatTransaction, profile: Profile) -> Policy:
    settings = profile.settings
    served = runtime.roster.served.get(settings.agent or "")
    defaults = served.agent.limits if served else Limits()
    tx.row.settings, tx.row.agent = profile.blob(tx.row.id).put(tx.connection), settings.agent
    given = settings.model_fields_set
    tx.row.max_tokens = settings.max_tokens if "max_tokens" in given else defaults.max_tokens
    return Policy(
        settings=tx.row.settings,
        agent=settings.agent,
        idle_timeout=settings.idle_timeout.total_seconds() if settings.idle_timeout else None,
        max_self_wakes=settings.max_self_wakes if "max_self_wakes" in given else defaults.max_self_wakes,
        hooks=served.hook_kinds(settings) if served else [],
    )


def _open(runtime: Runtime, tx: ChatTransaction, life: str, chore: Open) -> Opened:
    row = tx.row
    if row.life == life and (saved := chats.opening(tx)):
        # The same start again, after a failed workflow task or a reset, begins where it began before.
        opened = Opened.model_validate(saved)
        row.head, row.turns, row.settings = opened.head, opened.turns, opened.policy.settings
        return opened
    profile = (
        Profile.read(read_blob(tx.connection, row.id, row.settings))
        if row.settings
        else Profile(ChatSettings())
    )
    task, refusal = None, None
    if chore.delegation is not None:
        start = read_blob(tx.connection, row.id, chore.delegation.start.ref)
        profile = Profile.read(start)
        parent = read_row(tx.connection, chore.delegation.parent)
        row.parent, row.root = chore.delegation.parent, parent.root if parent else row.id
        task = PromptInput(
            id="task", cause="task", body=Stored(ref=Blob.of(row.id, start["task"]).put(tx.connection))
        )
    elif chore.fork_from is not None and row.head is None and row.turns == 0:
        try:
            profile = _fork(tx, chore.fork_from)
        except LookupError as error:
            refusal = str(error)
    settings = profile.settings.changed_by(chore.settings)
    settings.agent = settings.agent or runtime.roster.default
    row.life, row.state_at = life, 0
    backlog.clear(tx)
    opened = Opened(
        store=runtime.store.id,
        policy=_adopt(runtime, tx, Profile(settings, profile.depth)),
        tuning=runtime.tuning,
        head=row.head,
        turns=row.turns,
        usage=Usage.model_validate(row.usage or {}),
        task=task,
        refusal=refusal,
    )
    chats.save_opening(tx, opened.wire(), settings.caller)
    return opened


def _fork(tx: ChatTransaction, origin: ForkFrom) -> Profile:
    """Point this chat at another's head, and take over its settings. No entry is copied."""
    source = read_row(tx.connection, origin.chat)
    if source is None or not source.settings:
        raise LookupError(f'fork_from: there is no chat "{origin.chat}"')
    if origin.turn is not None and origin.turn > source.turns:
        raise LookupError(
            f'fork_from: chat "{origin.chat}" has no turn {origin.turn}; give 0 to {source.turns}'
        )
    if origin.turn is None and source.state != "running":
        tx.row.head = source.head
    else:
        turn = source.turns if origin.turn is None else origin.turn
        tx.row.head = outcomes.head_after(tx.connection, source.id, turn)
    outcomes.save_origin(tx)
    return Profile(Profile.read(read_blob(tx.connection, source.id, source.settings)).settings)
