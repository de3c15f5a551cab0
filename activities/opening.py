"""Starting a chat's life in the store, and the settings that it runs under."""

from ..agents.limits import Limits
from ..protocol.chores import (
    Open,
    Opened,
    Policy,
)
from ..protocol.effects import Stored
from ..protocol.inputs import TASK, PromptInput
from ..protocol.prompts import Usage
from ..protocol.start import ChatSettings, ForkFrom
from ..store import backlog, chats, outcomes
from ..store.blobs import Blob
from ..store.transaction import ChatTransaction, read_row
from .cache import Profile, read_blob
from .runtime import Runtime


def adopt(runtime: Runtime, tx: ChatTransaction, profile: Profile) -> Policy:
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


def open_chat(runtime: Runtime, tx: ChatTransaction, life: str, chore: Open) -> Opened:
    row = tx.row
    if row.life == life and (saved := chats.opening(tx)):
        # The same start again, after a failed workflow task or a reset, begins where it began before.
        opened = Opened.model_validate(saved)
        row.head, row.turns = opened.head, opened.turns
        adopt(runtime, tx, Profile.read(read_blob(tx.connection, row.id, opened.policy.settings)))
        return opened
    profile = (
        Profile.read(read_blob(tx.connection, row.id, row.settings))
        if row.settings
        else Profile(ChatSettings())
    )
    task, refusal, owner = None, None, profile.settings.caller
    if chore.delegation is not None:
        start = read_blob(tx.connection, row.id, chore.delegation.start.ref)
        profile = Profile.read(start)
        parent = read_row(tx.connection, chore.delegation.parent)
        row.parent, row.root = chore.delegation.parent, parent.root if parent else row.id
        task = PromptInput(
            id=TASK, cause="task", body=Stored(ref=Blob.of(row.id, start["task"]).put(tx.connection))
        )
    elif chore.fork_from is not None and row.head is None and row.turns == 0:
        try:
            profile = _fork(tx, chore.fork_from)
        except LookupError as error:
            refusal = str(error)
    # Whoever starts the id again must not take over its transcript, and recall, from its first caller.
    settings = profile.settings.changed_by(chore.settings | ({} if owner is None else {"caller": owner}))
    settings.agent = settings.agent or runtime.roster.default
    row.life, row.state_at = life, 0
    backlog.clear(tx)
    opened = Opened(
        store=runtime.store.id,
        policy=adopt(runtime, tx, Profile(settings, profile.depth)),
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
