"""What a user's code does in one activity, held until it can be saved together with the activity's result."""

import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from ..agents.limits import Limits
from ..agents.remote import RemoteAgent
from ..agents.remote_task import REMOTE_WORKFLOW
from ..agents.skill import Hook, Skill
from ..agents.threads import abandon
from ..client.wakeful import Wakeful
from ..models.interface import ModelError, ModelRequest, ModelResponse
from ..protocol import limits
from ..protocol.effects import Delegate, Effect, StartWorkflow, Stored, Wait
from ..protocol.errors import WakefulError
from ..protocol.events import Warned
from ..protocol.prompts import Prompt, Usage
from ..protocol.transcript import Entry
from ..protocol.wire import clip, scrub
from ..protocol.work import ChatRef
from ..store import chats, entries
from ..store.blobs import Blob
from ..store.errors import StoreError
from ..store.store import Store
from ..store.transaction import ChatTransaction, read_row
from .attempts import log
from .budget import over_budget
from .cache import Profile
from .hook_calls import run_hook
from .roster import Served, remotes
from .runtime import Runtime
from .side_requests import side_request
from .state_changes import StateChanges

__all__ = ["Scope", "abandon"]

_MOST_WARNINGS = 100


class Scope:
    def __init__(self, runtime: Runtime, served: Served, chat: ChatRef, profile: Profile, turn: int) -> None:
        self.runtime = runtime
        self.served = served
        self.chat_id = chat.id
        self.now = chat.now
        self.settings = profile.settings
        self.depth = profile.depth
        self.turn = turn
        self.prompt: Prompt | None = None
        self.cause: str | None = None
        self.head: str | None = None
        self.takes_effects = True

        self.effects: list[Effect] = []
        self.usage = Usage()
        self.warnings: list[str] = []
        self._blobs: list[Blob] = []
        self._state = StateChanges(
            runtime.store, served.skills, chat.id, profile.settings.caller, self.limits.hook_timeout
        )

    @property
    def agent_name(self) -> str:
        return self.served.agent.name

    @property
    def limits(self) -> Limits:
        return self.served.agent.limits

    @property
    def deps(self) -> Any:
        return self.served.deps

    @property
    def client(self) -> Wakeful:
        return self.runtime.client

    @property
    def store(self) -> Store:
        return self.runtime.store

    @property
    def skills(self) -> list[Skill]:
        return self.served.active(self.settings)

    async def begun_by(self, lead: str | None) -> None:
        if (
            lead is not None
            and (entry := await self.runtime.cache.entry(self.chat_id, lead)).kind == "prompt"
        ):
            self.prompt, self.cause = entry.as_prompt(), entry.cause

    def remote(self, name: str) -> RemoteAgent | None:
        return remotes(self.served.agent).get(name)

    def environment(self, skill: str) -> Mapping[str, str]:
        declared = self.served.skills[skill]
        return {name: os.environ[name] for name in (*declared.settings, *declared.secrets)}

    def _check_open(self) -> None:
        if not self.takes_effects:
            raise WakefulError(
                "on_reply and on_approval cannot change the chat. Use after_turn, or ctx.client."
            )

    def add(self, effect: Effect) -> None:
        self._check_open()
        if len(self.effects) >= limits.EFFECTS_PER_CALL:
            raise WakefulError(
                f"One call or run of hooks can ask for at most {limits.EFFECTS_PER_CALL} effects."
            )
        self.effects.append(effect)

    def masked(self, value: Any) -> Any:
        return self.runtime.mask.value(value)

    def stash(self, value: Any, chat_id: str | None = None) -> Stored:
        self._blobs.append(blob := Blob.of(chat_id or self.chat_id, value))
        return Stored(ref=blob.id)

    async def read_state(self, skill: str, *, key: str | None = None, prefix: str = "") -> dict[str, Any]:
        return await self._state.read(skill, key=key, prefix=prefix)

    def write_state(self, skill: str, key: str, value: Any) -> None:
        self._check_open()
        self._state.write(skill, key, value)

    async def settle_state(self) -> None:
        await self._state.settle()

    async def ask_model(self, request: ModelRequest) -> ModelResponse:
        if objection := self.served.objection_to(self.settings.model_copy(update={"model": request.model})):
            raise ModelError(objection.kind, objection.message)
        spent = self.usage.total_tokens
        if failure := await self.store.read(lambda c: over_budget(c, read_row(c, self.chat_id), spent)):
            raise ModelError(failure.kind, failure.message)
        request = replace(request, model=request.model or self.settings.model)
        response = await side_request(self.runtime, self.served, request)
        self.usage += response.usage
        return response

    async def turn_entries(self) -> list[Entry]:
        path, head = await self.runtime.cache.path(self.chat_id, self.head), self.head
        first = path.entries[0] if path.entries else None
        if head and first and (first.kind, first.chat_id, first.turn) == ("summary", self.chat_id, self.turn):
            return await self.store.read(lambda c: _stored_turn(c, head, self.chat_id, self.turn))
        return deepcopy(path.of_turn(self.chat_id, self.turn))

    async def search(self, query: str, *, across_chats: bool, limit: int) -> list[Entry]:
        owner = chats.owner_of(self.settings.caller) if across_chats else None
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
        try:
            yield
        except BaseException:
            self.effects, self._state.unsaved = effects, state
            raise

    @property
    def has_changes(self) -> bool:
        return bool(self.effects or self._state.unsaved)

    def discard(self) -> None:
        self.effects, self._blobs, self._state.unsaved = [], [], {}

    async def call_hook(self, skill: str, hook: Hook, *subject: object) -> Any:
        with self.undone_on_error():
            result = await run_hook(self, skill, hook, subject)
            await self.settle_state()
            return result

    async def try_hook(self, skill: Skill, name: str, *subject: object, failed: Any = None) -> Any:
        """Call a skill's hooks of one name, if it has any. A failure is a warning, and gives `failed`."""
        result = None
        for hook in skill.hooks(name):
            try:
                result = await self.call_hook(skill.name, hook, *deepcopy(subject))
            except StoreError:
                raise
            except Exception as error:
                self.warn(f'{name} of "{skill.name}" failed. {self.runtime.mask.error(error)}')
                result = failed
        return result

    def committed(self) -> None:
        """Call once the transaction of `commit` has succeeded, if the scope is used further."""
        self.discard()
        self.warnings, self.usage = [], Usage()

    def commit(self, tx: ChatTransaction) -> tuple[list[Effect], str | None]:
        """Save what has been asked for. Returns the effects, and why some delegations were refused."""
        for blob in self._blobs:
            blob.put(tx.connection)
        self._state.save(tx)
        for message in self.warnings:
            tx.emit(Warned(message=message))
        if self.usage.total_tokens:
            chats.spend(tx, self.usage)
        most = self.limits.max_delegations
        asked = filter(None, map(_delegation_id, self.effects))
        refused = {id for id in asked if not chats.count_delegation(tx, most)}
        effects = [
            effect
            for effect in self.effects
            if _delegation_id(effect) not in refused
            and not (isinstance(effect, Wait) and refused and refused.issuperset(effect.ids or [""]))
        ]
        refusal = f"The limit of {most} delegations in this tree of chats is reached. Do the work yourself."
        return effects, refusal if refused else None


def _delegation_id(effect: Effect) -> str | None:
    if isinstance(effect, StartWorkflow) and effect.job.name == REMOTE_WORKFLOW:
        return effect.job.id
    return effect.job.id if isinstance(effect, Delegate) else None


def _stored_turn(connection: Connection, head: str, chat_id: str, turn: int) -> list[Entry]:
    """A turn's entries, those that compaction has displaced too."""
    found: list[Entry] = []
    start: str | None = head
    while start is not None:
        page = entries.path(connection, start, most=200)
        own = [entry for entry in page if (entry.chat_id, entry.turn) == (chat_id, turn)]
        found, start = own + found, page[0].parent if len(own) == len(page) else None
    return [entry for entry in found if entry.kind not in ("summary", "omission")]
