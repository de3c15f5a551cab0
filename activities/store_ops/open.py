"""Starting a chat's life in the store, and the settings that it runs under."""

from dataclasses import replace

from ...agents.limits import Limits
from ...protocol.effects import Stored
from ...protocol.inputs import TASK, PromptInput
from ...protocol.prompts import Usage
from ...protocol.start import ChatSettings, ForkFrom
from ...protocol.store_ops import Open, Opened, Reconfigure
from ...protocol.wire import Json
from ...protocol.work import Policy
from ...store.chat import backlog, chats, entries, outcomes
from ...store.chat.blobs import Blob
from ...store.chat.transaction import ChatTransaction, read_row
from ...store.search import index
from ..runtime.cache import Profile, read_blob
from ..runtime.registry import LoadedAgent
from ..runtime.runtime import Runtime


def adopt(runtime: Runtime, tx: ChatTransaction, profile: Profile) -> Policy:
    settings = profile.settings
    loaded = runtime.registry.agents.get(settings.agent or "")
    defaults = loaded.agent.limits if loaded else Limits()
    tx.row.settings, tx.row.agent = profile.blob(tx.row.id).put(tx.connection), settings.agent
    given = settings.model_fields_set
    tx.row.max_tokens = settings.max_tokens if "max_tokens" in given else defaults.max_tokens
    return policy_of(loaded, settings, tx.row.settings)


def reconfigure(runtime: Runtime, tx: ChatTransaction, old: Profile, change: Json) -> Reconfigure.Result:
    new, name = old.changed_by(change), change.get("agent")
    if name is not None:
        if (loaded := runtime.registry.agents.get(name)) is None:
            refusal = runtime.registry.unknown(name, runtime.settings.task_queue).message
            return Reconfigure.Result(policy=adopt(runtime, tx, old), refusal=refusal)
        settings = _fitted(new.settings, runtime.registry.agents.get(old.settings.agent or ""), loaded)
        new = replace(new, settings=settings, handed_off_by=old.handed_off_by or old.settings.agent)
    return Reconfigure.Result(policy=adopt(runtime, tx, new))


def _fitted(settings: ChatSettings, old: LoadedAgent | None, new: LoadedAgent) -> ChatSettings:
    """A chat's choices were made among what its old agent had. They say nothing of the rest."""
    if (chosen := settings.skills) is not None:
        rest = [name for name, each in new.skills.items() if old and name not in old.skills and each.enabled]
        settings = settings.changed_by({"skills": [name for name in new.skills if name in (*chosen, *rest)]})
    return settings.changed_by({"model": None}) if new.objection_to(settings) else settings


def policy_of(loaded: LoadedAgent | None, settings: ChatSettings, ref: str) -> Policy:
    limits, given = loaded.agent.limits if loaded else Limits(), settings.model_fields_set
    if (daily := settings.max_self_wakes_per_day) is None and "max_self_wakes" not in given:
        daily = limits.max_self_wakes_per_day
    in_all = settings.max_self_wakes if "max_self_wakes" in given else limits.max_self_wakes
    return Policy(
        settings=ref,
        agent=settings.agent,
        idle_timeout=settings.idle_timeout.total_seconds() if settings.idle_timeout else None,
        max_self_wakes=in_all if daily is None else daily,
        wakes_renew=daily is not None or None,
        retry_for=limits.retry_for,
        tz=settings.tz,
        hooks=loaded.hook_kinds(settings) if loaded else [],
    )


def open_chat(runtime: Runtime, tx: ChatTransaction, life: str, op: Open) -> Opened:
    row = tx.row
    if row.life == life and (saved := chats.opening(tx)):
        # The same start again, after a failed workflow task or a reset, begins where it began before.
        opened = Opened.model_validate(saved)
        row.head, row.branch = opened.head, None
        outcomes.go_back_to(tx, opened.turns)
        adopt(runtime, tx, Profile.read(read_blob(tx.connection, row.id, opened.policy.settings)))
        return opened
    profile = (
        Profile.read(read_blob(tx.connection, row.id, row.settings))
        if row.settings
        else Profile(ChatSettings())
    )
    task, refusal, owner = None, None, profile.settings.caller
    if op.delegation is not None:
        start = read_blob(tx.connection, row.id, op.delegation.start.ref)
        profile = Profile.read(start)
        parent = read_row(tx.connection, op.delegation.parent)
        row.parent, row.root = op.delegation.parent, parent.root if parent else row.id
        task = PromptInput(
            id=TASK, cause="task", body=Stored(ref=Blob.of(row.id, start["task"]).put(tx.connection))
        )
    elif op.fork_from is not None and row.head is None and row.turns == 0:
        try:
            profile = fork(tx, op.fork_from)
        except LookupError as error:
            refusal = str(error)
    # Whoever starts the id again must not take over its transcript, and recall, from its first caller.
    settings = profile.settings.changed_by(op.settings | ({} if owner is None else {"caller": owner}))
    # A sender that starts the chat again names the agent that it always has, and knows nothing of a handoff.
    if settings.agent == profile.handed_off_by:
        settings.agent = profile.settings.agent
    settings.agent = settings.agent or runtime.registry.default
    if profile.handed_off_by and (loaded := runtime.registry.agents.get(settings.agent)):
        first = runtime.registry.agents.get(profile.handed_off_by) if "skills" in op.settings else None
        settings = _fitted(settings, first, loaded)
    row.life, row.state_at = life, 0
    backlog.clear(tx)
    opened = Opened(
        store=runtime.store.id,
        policy=adopt(runtime, tx, replace(profile, settings=settings)),
        tuning=runtime.tuning,
        head=row.head,
        turns=row.turns,
        usage=Usage.model_validate(row.usage or {}),
        task=task,
        refusal=refusal,
    )
    if row.appended:
        index.clear_if_owner_differs(tx.connection, row.id, chats.owner_of(settings.caller))
    chats.save_opening(tx, opened.wire(), settings.caller)
    return opened


def fork(tx: ChatTransaction, origin: ForkFrom) -> Profile:
    """Point this chat at another's head, and take over its folder and settings. No entry is copied."""
    source = read_row(tx.connection, origin.chat)
    if source is None or not source.settings:
        raise LookupError(f'fork_from: there is no chat "{origin.chat}"')
    if origin.turn is not None and origin.turn > source.turns:
        raise LookupError(
            f'fork_from: chat "{origin.chat}" has no turn {origin.turn}; give 0 to {source.turns}'
        )
    if origin.turn is not None:
        tx.row.head = outcomes.head_after(tx.connection, source.id, origin.turn)
        folder = outcomes.folder_after(tx.connection, source.id, origin.turn)
    else:
        # A turn that is running is left out. It may have begun at an earlier turn, after a rewind.
        running = entries.of_turn(tx.connection, source.head, source.id, source.turns + 1)
        tx.row.head, folder = source.head, source.folder
        if running and source.state == "running":
            tx.row.head = running[0].parent
            folder = outcomes.folder_at(tx.connection, source.id, tx.row.head)
    outcomes.save_origin(tx, folder)
    return Profile(Profile.read(read_blob(tx.connection, source.id, source.settings)).settings)
