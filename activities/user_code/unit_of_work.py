"""What a user's code does in one activity, held until it can be saved together with the activity's result."""

import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection

from ...agents.external import ExternalAgent
from ...agents.limits import Limits
from ...agents.skill import Hook, Skill
from ...agents.tools import Tool
from ...client.wakeful import Wakeful
from ...models.interface import ModelError, ModelRequest, ModelResponse
from ...protocol import limits
from ...protocol.content import Block
from ...protocol.costs import Purpose
from ...protocol.effects import Delegate, Effect, StartWorkflow, Stored, Wait
from ...protocol.errors import WakefulError
from ...protocol.events import Warned
from ...protocol.files import File
from ...protocol.prompts import Failure, Prompt, Usage
from ...protocol.transcript import Entry
from ...protocol.wire import clip, scrub
from ...protocol.work import ChatRef
from ...store.chat import chats, entries
from ...store.chat.blobs import Blob
from ...store.chat.packing import put_packed
from ...store.chat.transaction import ChatTransaction, read_row
from ...store.errors import StoreError
from ...store.store import Store
from ..attempts import log
from ..files.changes import FolderChanges
from ..files.readable import for_model
from ..runtime.cache import Profile
from ..runtime.lines import OnWait
from ..runtime.registry import LoadedAgent, remotes
from ..runtime.runtime import Runtime
from .invoke import run_hook
from .model_calls import side_request
from .skill_state import StateChanges
from .spending import Spending

_MOST_WARNINGS = 100


class UnitOfWork:
    def __init__(
        self, runtime: Runtime, loaded: LoadedAgent, chat: ChatRef, profile: Profile, turn: int
    ) -> None:
        self.runtime = runtime
        self.loaded = loaded
        self.chat_id = chat.id
        self.now = chat.now
        self.settings = profile.settings
        self.depth = profile.depth
        self.turn = turn
        self.prompt: Prompt | None = None
        self.cause: str | None = None
        self.head: str | None = None
        self.folder = FolderChanges(runtime, chat, self._check_open)
        self.takes_effects = True
        self.added_tools: dict[str, tuple[Tool, str]] | None = None

        self.effects: list[Effect] = []
        self.spending = Spending(runtime, loaded, chat, profile.settings.caller, turn)
        self._chat = chat
        self.warnings: list[str] = []
        self._blobs: list[Blob] = []
        self._prompts: list[Blob] = []
        self._external: set[str] = set()
        self._state = StateChanges(
            runtime.store, loaded.skills, chat.id, profile.settings.caller, self.limits.hook_timeout
        )

    @property
    def owner(self) -> str | None:
        return chats.owner_of(self.settings.caller)

    @property
    def agent_name(self) -> str:
        return self.loaded.agent.name

    @property
    def limits(self) -> Limits:
        return self.loaded.agent.limits

    @property
    def usage(self) -> Usage:
        return self.spending.usage

    @property
    def deps(self) -> Any:
        return self.loaded.deps

    @property
    def client(self) -> Wakeful:
        return self.runtime.client

    @property
    def store(self) -> Store:
        return self.runtime.store

    @property
    def skills(self) -> list[Skill]:
        return self.loaded.active(self.settings)

    @property
    def asks_people(self) -> bool:
        return any(skill.name == "questions" for skill in self.skills)

    async def begun_by(self, lead: str | None) -> None:
        if (
            lead is not None
            and (entry := await self.runtime.cache.entry(self.chat_id, lead)).kind == "prompt"
        ):
            self.prompt, self.cause = entry.as_prompt(), entry.cause

    def remote(self, name: str) -> ExternalAgent | None:
        if found := remotes(self.loaded.agent).get(name):
            self.runtime.oversight.check_remote(found)
        return found

    def check_agent(self, name: str) -> None:
        if name not in (registry := self.runtime.registry).agents:
            raise WakefulError(registry.unknown(name, self.runtime.settings.task_queue).message)

    def environment(self, skill: str) -> Mapping[str, str]:
        declared = self.loaded.skills[skill]
        return {name: os.environ[name] for name in (*declared.settings, *declared.secrets)}

    def _check_open(self) -> None:
        if not self.takes_effects:
            raise WakefulError(
                "on_reply, on_approval and on_attention cannot change the chat. Use after_turn or ctx.client."
            )

    def add(self, effect: Effect) -> None:
        self._check_open()
        if len(self.effects) >= limits.EFFECTS_PER_CALL:
            raise WakefulError(
                f"One call or run of hooks can ask for at most {limits.EFFECTS_PER_CALL} effects."
            )
        self.effects.append(effect)

    def add_delegation(self, effect: StartWorkflow) -> None:
        """Add a job that counts against `max_delegations`, though it is no chat."""
        self.add(effect)
        self._external.add(effect.job.id)

    def masked(self, value: Any) -> Any:
        return self.runtime.mask.value(value)

    def stash(self, value: Any) -> Stored:
        self._blobs.append(blob := Blob.of(self.chat_id, value))
        return Stored(ref=blob.id)

    def stash_prompt(self, value: Any, chat_id: str | None = None) -> Stored:
        self._prompts.append(blob := Blob.of(chat_id or self.chat_id, value))
        return Stored(ref=blob.id)

    def share(self, name: str, data: bytes) -> File:
        if len(self.folder.shared) >= limits.EFFECTS_PER_CALL:
            raise WakefulError(f"One call can share at most {limits.EFFECTS_PER_CALL} files. Zip them.")
        return self.folder.share(self.runtime.mask.text(name), data)

    async def read_state(self, skill: str, *, key: str | None = None, prefix: str = "") -> dict[str, Any]:
        return await self._state.read(skill, key=key, prefix=prefix)

    def write_state(self, skill: str, key: str, value: Any) -> None:
        self._check_open()
        self._state.write(skill, key, value)

    async def settle_state(self) -> None:
        await self._state.settle()

    async def for_model(self, content: list[Block]) -> list[Block]:
        return await for_model(content)

    async def ask_model(
        self, request: ModelRequest, purpose: Purpose | None = None, on_wait: OnWait | None = None
    ) -> ModelResponse:
        if objection := self.loaded.objection_to(self.settings.model_copy(update={"model": request.model})):
            raise ModelError(objection.kind, objection.message)
        request = replace(request, model=request.model or self.settings.model)
        if failure := await self.store.read(lambda connection: self._past_a_cap(connection, request.model)):
            raise ModelError(failure.kind, failure.message)
        spend = partial(self.spending.request, purpose or self.spending.of_ctx_model)
        return await side_request(self.runtime, self.loaded, self.owner, request, spend, on_wait)

    def _past_a_cap(self, connection: Connection, chosen: str | None) -> Failure | None:
        runtime, spending, row = self.runtime, self.spending, read_row(connection, self.chat_id)
        caps = runtime.caps.read(connection, runtime.registry, row, self._chat, self.settings)
        # A step that has begun runs to its end, or a cap would cost it a gate's verdict or a summary.
        if not spending.in_step and (hold := caps.hold(connection, spending.now)):
            return Failure(kind="max_cost_per_day", message=hold.message)
        return caps.out_of_tokens(spending.unsaved_tokens) or caps.unpriced(self.loaded, chosen, spending.now)

    async def turn_entries(self) -> list[Entry]:
        window, head = await self.runtime.cache.window(self.chat_id, self.head), self.head
        if window.begins_within(self.chat_id, self.turn):
            stored = await self.store.read(lambda c: entries.of_turn(c, head, self.chat_id, self.turn))
            return [entry for entry in stored if entry.kind not in ("summary", "omission")]
        return deepcopy(window.of_turn(self.chat_id, self.turn))

    async def search(self, query: str, *, across_chats: bool, limit: int) -> list[Entry]:
        owner = self.owner if across_chats else None
        return await self.store.search(
            query, chat_id=self.chat_id, before_turn=self.turn, owner=owner, limit=limit
        )

    def warn(self, message: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(clip(self.runtime.mask.text(scrub(message)), limits.NOTE_BYTES))
            log.warning(self.warnings[-1])

    @contextmanager
    def undone_on_error(self) -> Generator[None]:
        effects = list(self.effects)
        state = {skill: dict(changes) for skill, changes in self._state.unsaved.items()}
        folder = dict(self.folder.unsaved), dict(self.folder.shared)
        try:
            yield
        except BaseException:
            self.effects, self._state.unsaved = effects, state
            self.folder.unsaved, self.folder.shared = folder
            raise

    @property
    def has_changes(self) -> bool:
        return bool(self.effects or self._state.unsaved or self.folder.unsaved)

    def discard(self) -> None:
        self.effects, self._blobs, self._prompts, self._state.unsaved = [], [], [], {}
        self.folder.discard()

    async def call_hook(self, skill: str, hook: Hook, *subject: object) -> Any:
        with self.undone_on_error():
            result = await run_hook(self, skill, hook, subject)
            await self.settle_state()
            return result

    async def try_hook(self, skill: Skill, name: str, *subject: object, failed: Any = None) -> Any:
        """Call a skill's hooks of one name, if it has any. A failure is a warning, and gives `failed`."""
        result = None
        for hook in skill.hooks(name):
            if not self.runtime.oversight.allows_hook(name, skill.name, hook):
                continue
            try:
                result = await self.call_hook(skill.name, hook, *deepcopy(subject))
            except StoreError:
                raise
            except Exception as error:
                self.warn(f'{name} of "{skill.name}" failed. {self.runtime.mask.error(error)}')
                result = failed
        return result

    def committed(self) -> None:
        """Call once the transaction of `commit` has succeeded, if this unit is used further."""
        self.discard()
        self.warnings = []
        self.spending.saved()

    def commit(self, tx: ChatTransaction, at: datetime | None = None) -> tuple[list[Effect], str | None]:
        """Save what has been asked for. Returns the effects, and why some delegations were refused."""
        for blob in self._blobs:
            blob.put(tx.connection)
        for blob in self._prompts:
            put_packed(tx.connection, blob)
        self._state.save(tx, at or self.spending.now, self.turn)
        self.folder.save(tx)
        for message in self.warnings:
            tx.emit(Warned(message=message))
        self.spending.save(tx)
        most = self.limits.max_delegations
        asked = filter(None, map(self._delegation_id, self.effects))
        refused = {id for id in asked if not chats.count_delegation(tx, most)}
        effects = [
            effect
            for effect in self.effects
            if self._delegation_id(effect) not in refused
            and not (isinstance(effect, Wait) and refused and refused.issuperset(effect.ids or [""]))
        ]
        refusal = f"The limit of {most} delegations in this tree of chats is reached. Do the work yourself."
        return effects, refusal if refused else None

    def _delegation_id(self, effect: Effect) -> str | None:
        if isinstance(effect, StartWorkflow) and effect.job.id in self._external:
            return effect.job.id
        return effect.job.id if isinstance(effect, Delegate) else None
