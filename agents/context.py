"""What a tool or hook can see, and what it can ask its chat to do."""

import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, Generic, Unpack

from pydantic import JsonValue
from typing_extensions import TypeVar

from ..client.arguments import (
    AlarmFields,
    Content,
    PromptFields,
    SettingFields,
    to_alarm,
    to_change,
    to_prompt,
)
from ..client.errors import checking
from ..client.wakeful import Wakeful
from ..models.interface import ModelRequest, ModelResponse
from ..protocol import effects, limits
from ..protocol.controls import ById
from ..protocol.errors import WakefulError
from ..protocol.prompts import Prompt
from ..protocol.status import Job, Status
from ..protocol.transcript import Entry
from ..protocol.wire import Json, clip, scrub
from .scope import Scope
from .state import SkillState

Deps = TypeVar("Deps", default=Any)


def new_job_id(name: str) -> str:
    """Random, because any id that the workflow could work out would repeat after a reset."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:64]}-{secrets.token_hex(6)}"


class Context(Generic[Deps]):
    """Given to hooks. Its methods that are not async record effects.

    An effect takes hold once, after the hook or tool has returned, and not at all if it raises.
    """

    def __init__(self, scope: Scope, skill: str = "") -> None:
        self._scope = scope
        self._skill = skill
        self.state = SkillState(scope, skill)

    @property
    def chat_id(self) -> str:
        return self._scope.chat_id

    @property
    def agent(self) -> str:
        return self._scope.agent_name

    @property
    def deps(self) -> Deps:
        return self._scope.deps

    @property
    def caller(self) -> JsonValue:
        return deepcopy(self._scope.settings.caller)

    @property
    def metadata(self) -> Json:
        return deepcopy(self._scope.settings.metadata or {})

    @property
    def context(self) -> Json:
        """The documents and objects that are bound to the chat, by name."""
        return deepcopy(self._scope.settings.context or {})

    @property
    def settings(self) -> Mapping[str, str]:
        """The values of the settings and secrets that this skill declares."""
        return self._scope.environment(self._skill)

    @property
    def turn(self) -> int:
        """The number of the running turn or, between turns, of the last."""
        return self._scope.turn

    @property
    def prompt(self) -> Prompt | None:
        """The prompt that began the turn, synthetic or not. None in a gate, and between turns."""
        return self._scope.prompt and self._scope.prompt.model_copy(deep=True)

    @property
    def cause(self) -> str | None:
        """What began the turn: `prompt`, `notify`, `message`, `task`, `hook`, `alarm`, `job` or `resume`."""
        return self._scope.cause

    @property
    def now(self) -> datetime:
        """The workflow's time as it asked for this work, which skips in tests."""
        return self._scope.now

    @property
    def client(self) -> Wakeful:
        """The worker's own client, for reaching other chats."""
        return self._scope.client

    async def status(self) -> Status:
        return await self.client.chat(self.chat_id).status()

    async def entries(self) -> list[Entry]:
        """The turn's entries so far or, between turns, the last turn's."""
        return await self._scope.turn_entries()

    async def search(self, query: str, *, across_chats: bool = False, limit: int = 10) -> list[Entry]:
        """Earlier entries by full text, best first: this chat's, or those of all its caller's chats."""
        return await self._scope.search(query, across_chats=across_chats, limit=limit)

    async def model(
        self,
        content: Content,
        *,
        system: str = "",
        model: str | None = None,
        output_schema: Json | None = None,
    ) -> ModelResponse:
        """Ask the agent's model one question, outside the transcript and on the chat's budget."""
        request = ModelRequest(
            messages=[{"role": "user", "content": to_prompt(content, {}).content}],
            system=system,
            model=model,
            output_schema=output_schema,
            chat_id=self.chat_id,
        )
        return await self._scope.ask_model(request)

    def warn(self, message: str) -> None:
        """Tell the log and subscribers of a problem. The model does not see it."""
        self._scope.warn(message)

    def _prompt(self, content: Content, fields: PromptFields) -> Prompt:
        prompt = to_prompt(content, fields)
        return prompt.model_copy(
            update=self._scope.masked({"content": prompt.content, "properties": prompt.properties})
        )

    def set_alarm(self, **fields: Unpack[AlarmFields]) -> str:
        """Wake the chat at one time (`at`, `in_seconds`) or repeatedly (`every`, `cron`). Returns the id."""
        alarm = to_alarm(self._scope.masked(fields))
        self._scope.add(effects.SetAlarmEffect(alarm=alarm))
        return str(alarm.id)

    def cancel_alarm(self, alarm_id: str) -> None:
        self._scope.add(effects.CancelAlarm(id=_id(alarm_id)))

    def delegate(self, agent: str, task: Content) -> str:
        """Have an agent work on a task in a chat of its own. Returns the job's id, which is that chat's."""
        scope = self._scope
        if scope.depth >= scope.limits.max_depth:
            raise WakefulError(
                f"The delegation depth limit of {scope.limits.max_depth} is reached. Do the work yourself."
            )
        prompt = self._prompt(task, {"sender": {"role": "agent", "name": self.agent, "id": self.chat_id}})
        if remote := scope.remote(agent):
            return remote.start(scope, new_job_id(agent), prompt)
        job = Job(id=new_job_id(agent), kind="delegation", name=_id(agent))
        inherited = {"agent": agent, "caller": self.caller, "metadata": self.metadata}
        start = {"settings": inherited, "depth": scope.depth + 1, "task": prompt.wire()}
        scope.add(
            effects.Delegate(
                job=job,
                start=scope.stash(start, job.id),
                preview=clip(prompt.text, limits.PREVIEW_CHARS),
                max_fan_out=scope.limits.max_fan_out,
            )
        )
        return job.id

    def cancel_job(self, job_id: str) -> None:
        self._scope.add(effects.CancelJob(id=_id(job_id)))

    def enqueue(self, content: Content, *, properties: Json | None = None) -> str:
        """Queue a synthetic prompt, whose turn counts as a self-wake. Returns its id."""
        prompt = self._prompt(content, {"properties": properties or {}})
        id, preview = prompt.id or secrets.token_hex(10), clip(prompt.text, limits.PREVIEW_CHARS)
        self._scope.add(effects.Enqueue(id=id, prompt=self._scope.stash(prompt.wire()), preview=preview))
        return id

    def remind(self, key: str, content: Content) -> None:
        """Have something ride with the next step, in place of any reminder with that key."""
        self._scope.add(
            effects.RemindEffect(key=_id(key), prompt=self._scope.stash(self._prompt(content, {}).wire()))
        )

    def configure(self, **settings: Unpack[SettingFields]) -> None:
        """Change the chat's settings from the next turn on."""
        self._scope.add(
            effects.ConfigureEffect(change=self._scope.stash(self._scope.masked(to_change(settings))))
        )

    def end_turn(self, text: str | None = None) -> None:
        """End the turn, with this reply or in silence, and without asking the model again.

        From a tool it ends when the step's other calls have; from `before_step`, in place of that step.
        """
        stored = self._scope.stash(self._scope.masked(scrub(text))) if text else None
        self._scope.add(effects.EndTurn(text=stored))


class ToolContext(Context[Deps]):
    """Given to a tool whose first parameter has this type."""

    def __init__(
        self,
        scope: Scope,
        skill: str,
        *,
        call_id: str,
        key: str,
        background: bool,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(scope, skill)
        self.call_id = call_id
        self.idempotency_key = key
        """The same for every attempt of this call, and for no other call."""
        self.cancelled = threading.Event()
        """Set on an abort or a timeout. A sync tool can check it; an async one is cancelled."""
        self._background = background
        self._report = report

    def progress(self, message: object) -> None:
        """Tell subscribers how the call is going. The model does not see it."""
        self._report(clip(scrub(str(message)), limits.NOTE_BYTES))

    def wait(self, job_ids: Sequence[str] | None = None, *, timeout: float | timedelta | None = None) -> None:
        """Hold this call's result until those jobs, or all the chat's, have ended, and add theirs to it.

        The tool itself returns at once, so the wait costs no worker anything.
        """
        if self._background:
            raise RuntimeError("A background tool cannot wait for jobs. Give it background=False.")
        ids = [job_ids] if isinstance(job_ids, str) else job_ids
        if ids is not None and len(ids) > limits.JOBS:
            raise WakefulError(f"A call can wait for at most {limits.JOBS} jobs.")
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        with checking("wait"):
            wait = effects.Wait(ids=None if ids is None else [_id(id) for id in ids], timeout=seconds)
        self._scope.add(wait)


def _id(value: str) -> str:
    with checking("id"):
        return ById(id=value).id
