"""What a user's code does in one activity, held until it can be saved together with the activity's result."""

import asyncio
import inspect
import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from ..agents.context import Context
from ..agents.limits import Limits
from ..agents.skill import Hook, Skill
from ..agents.threads import call_user
from ..client.wakeful import Wakeful
from ..models.interface import ModelError, ModelRequest, ModelResponse
from ..protocol import limits
from ..protocol.effects import Delegate, Effect, Stored, Wait
from ..protocol.errors import WakefulError
from ..protocol.events import Warned
from ..protocol.prompts import Prompt, Usage
from ..protocol.transcript import Entry
from ..protocol.work import ChatRef
from ..store import chats, search, skill_state
from ..store.blobs import Blob
from ..store.errors import StoreError
from ..store.store import Store
from ..store.transaction import ChatTransaction, read_row
from .attempts import log
from .budget import over_budget
from .cache import Profile
from .roster import Served
from .runtime import Runtime

_NO_SUBJECT: Any = object()
_SIDE_ATTEMPTS = 3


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
        self._state: dict[str, dict[str, Any]] = {}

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

    def stash(self, value: Any, chat_id: str | None = None) -> Stored:
        self._blobs.append(blob := Blob.of(chat_id or self.chat_id, value))
        return Stored(ref=blob.id)

    def _owner(self, skill: str) -> str:
        caller = chats.owner_of(self.settings.caller) if self.served.skills[skill].scope == "caller" else None
        return skill_state.of_caller(caller) if caller else skill_state.of_chat(self.chat_id)

    async def read_state(self, skill: str, *, key: str | None = None, prefix: str = "") -> dict[str, Any]:
        owner, declared = self._owner(skill), self.served.skills[skill]
        found = await self.store.read(lambda c: skill_state.read(c, owner, skill, key=key, prefix=prefix))
        changed = self._state.get(skill, {})
        version = changed.get(skill_state.VERSION) or found.get(skill_state.VERSION, declared.version)
        if version != declared.version:
            changed = await self._migrated(declared, version)
        return deepcopy(
            {k: v for k, v in (found | changed).items() if v is not None and k != skill_state.VERSION}
        )

    async def _migrated(self, skill: Skill, version: int) -> dict[str, Any]:
        if version > skill.version or skill.migrate is None:
            fix = "Deploy the newer skill" if version > skill.version else "Give the skill a migrate hook"
            raise WakefulError(
                f'Skill "{skill.name}" is version {skill.version}, and its state {version}. {fix}.'
            )
        old = await self.store.read(lambda c: skill_state.read(c, self._owner(skill.name), skill.name))
        del old[skill_state.VERSION]
        new = to_jsonable_python(await call_user(skill.migrate, deepcopy(old), version))
        changes = (
            dict.fromkeys(old) | new | self._state.get(skill.name, {}) | {skill_state.VERSION: skill.version}
        )
        self._state[skill.name] = changes
        return changes

    def write_state(self, skill: str, key: str, value: Any) -> None:
        self._check_open()
        self._state.setdefault(skill, {})[key] = value

    async def settle_state(self) -> None:
        """State that was written without being read may still be of an older version."""
        for skill in [skill for skill, changes in self._state.items() if skill_state.VERSION not in changes]:
            await self.read_state(skill, key=skill_state.VERSION)
            self._state[skill][skill_state.VERSION] = self.served.skills[skill].version

    async def ask_model(self, request: ModelRequest) -> ModelResponse:
        if objection := self.served.objection_to(self.settings.model_copy(update={"model": request.model})):
            raise ModelError(objection.kind, objection.message)
        spent = self.usage.total_tokens
        if failure := await self.store.read(lambda c: over_budget(c, read_row(c, self.chat_id), spent)):
            raise ModelError(failure.kind, failure.message)
        request = replace(request, model=request.model or self.settings.model)
        attempt = 1
        while True:
            try:
                async with self.runtime.model_slots:
                    response = await self.served.model.respond(request, lambda _kind, _text: None)
                self.usage += response.usage
                return response
            except ModelError as error:
                if not error.retryable or attempt >= _SIDE_ATTEMPTS:
                    raise
                await asyncio.sleep(min(error.retry_after or self.runtime.settings.retry_delay * attempt, 10))
                attempt += 1

    async def turn_entries(self) -> list[Entry]:
        path = await self.runtime.cache.path(self.chat_id, self.head)
        return deepcopy(path.of_turn(self.chat_id, self.turn))

    async def search(self, query: str, *, across_chats: bool, limit: int) -> list[Entry]:
        owner = chats.owner_of(self.settings.caller) if across_chats else None
        return await self.store.read(
            lambda c: search.find(
                c, query, chat_id=self.chat_id, before_turn=self.turn, owner=owner, limit=limit
            )
        )

    def warn(self, message: str) -> None:
        self.warnings.append(self.runtime.mask.text(message))
        log.warning(self.warnings[-1])

    @contextmanager
    def undone_on_error(self) -> Generator[None]:
        effects, state = list(self.effects), {skill: dict(changes) for skill, changes in self._state.items()}
        try:
            yield
        except BaseException:
            self.effects, self._state = effects, state
            raise

    @property
    def has_changes(self) -> bool:
        return bool(self.effects or self._state)

    def discard(self) -> None:
        self.effects, self._blobs, self._state = [], [], {}

    async def call_hook(self, skill: str, hook: Hook, subject: Any = _NO_SUBJECT) -> Any:
        args = [] if subject is _NO_SUBJECT else [subject]
        lease = Lease(self)
        if _takes(hook, len(args) + 1):
            args.insert(0, Context(lease, skill))  # pyright: ignore[reportArgumentType]
        with self.undone_on_error():
            task = asyncio.create_task(call_user(hook, *args))
            try:
                await asyncio.wait([task], timeout=self.limits.hook_timeout)
                if not task.done():
                    raise TimeoutError(f"it did not return within {self.limits.hook_timeout:g} s")
            finally:
                lease.end()
                abandon(task)
            result = task.result()
            await self.settle_state()
            return result

    async def try_hook(self, skill: Skill, name: str, subject: Any = _NO_SUBJECT) -> Any:
        """Call a skill's hook, if it has that one. A failure is a warning, and gives None."""
        if not callable(hook := getattr(skill, name)):
            return None
        try:
            return await self.call_hook(skill.name, hook, subject)
        except StoreError:
            raise
        except Exception as error:
            self.warn(f'{name} of "{skill.name}" failed. {self.runtime.mask.error(error)}')
            return None

    def committed(self) -> None:
        """Call once the transaction of `commit` has succeeded, if the scope is used further."""
        self.discard()
        self.warnings, self.usage = [], Usage()

    def commit(self, tx: ChatTransaction) -> tuple[list[Effect], str | None]:
        """Save what has been asked for. Returns the effects, and why some delegations were refused."""
        for blob in self._blobs:
            blob.put(tx.connection)
        for skill, changes in self._state.items():
            skill_state.write(tx.connection, self._owner(skill), skill, changes)
        for message in self.warnings:
            tx.emit(Warned(message=message))
        if self.usage.total_tokens:
            chats.spend(tx, self.usage)
        most = self.limits.max_delegations
        refused = {
            e.job.id for e in self.effects if isinstance(e, Delegate) and not chats.count_delegation(tx, most)
        }
        effects = [
            effect
            for effect in self.effects
            if not (isinstance(effect, Delegate) and effect.job.id in refused)
            and not (isinstance(effect, Wait) and refused and refused.issuperset(effect.ids or [""]))
        ]
        refusal = f"The limit of {most} delegations in this tree of chats is reached. Do the work yourself."
        return effects, refusal if refused else None


class Lease:
    """A scope as one hook has it. A hook that outlives its timeout can then change nothing."""

    def __init__(self, scope: Scope) -> None:
        self._scope: Scope | None = scope

    def end(self) -> None:
        self._scope = None

    def __getattr__(self, name: str) -> Any:
        if self._scope is None:
            raise WakefulError("This context is no longer valid: its hook has returned or timed out.")
        return getattr(self._scope, name)


def abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a user's task, without waiting for it or hearing of it again."""
    task.cancel()
    task.add_done_callback(lambda done: done.cancelled() or done.exception())


def _takes(hook: Hook, count: int) -> bool:
    """Whether the hook needs this many arguments. A parameter with a default never asks for the context."""
    try:
        parameters = inspect.signature(hook).parameters.values()
    except ValueError:
        return False
    plain = (p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return sum(p.default is p.empty for p in plain) >= count
