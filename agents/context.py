"""What a tool or hook can see, and what it can ask its chat to do."""

import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Generic, Unpack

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
from ..protocol import effects, limits, zones
from ..protocol.controls import ById
from ..protocol.errors import WakefulError
from ..protocol.files import File
from ..protocol.prompts import Prompt
from ..protocol.status import Job, Status
from ..protocol.transcript import Entry
from ..protocol.wire import Json, clip, scrub
from .folder import Folder
from .state import SkillState
from .unit_of_work import UnitOfWork

if TYPE_CHECKING:
    from .skill import Skill

Deps = TypeVar("Deps", default=Any)


def new_job_id(name: str) -> str:
    """Random, because any id that the workflow could work out would repeat after a reset."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:64]}-{secrets.token_hex(6)}"


class Context(Generic[Deps]):
    """What a hook or tool can see of its chat, and what it can ask the chat to do.

    Methods such as `set_alarm`, `delegate` and `end_turn` record effects. An effect takes hold once, after
    the hook or tool has returned, and not at all if it raises.
    """

    def __init__(self, unit: UnitOfWork, skill: str = "") -> None:
        self._unit = unit
        self._skill = skill
        self.state = SkillState(unit, skill)
        """This skill's durable JSON values, by key.

        Read them with `await get(key, default)` or `await items(prefix)`, and write with `set(key, value)`,
        where None deletes. A change is saved with the result of the call or hook, so once or not at all.
        """

    @property
    def chat_id(self) -> str:
        """The id of the chat."""
        return self._unit.chat_id

    @property
    def agent(self) -> str:
        """The name of the chat's agent."""
        return self._unit.agent_name

    @property
    def deps(self) -> Deps:
        """The value of the agent's `deps`, which all chats on this worker share."""
        return self._unit.deps

    @property
    def caller(self) -> JsonValue:
        """Whom the chat belongs to, as given when it was started, or None. The model does not see it."""
        return deepcopy(self._unit.settings.caller)

    @property
    def metadata(self) -> Json:
        """A copy of the chat's `metadata` setting. The model does not see it."""
        return deepcopy(self._unit.settings.metadata or {})

    @property
    def context(self) -> Json:
        """The documents and objects that are bound to the chat, by name."""
        return deepcopy(self._unit.settings.context or {})

    @property
    def settings(self) -> Mapping[str, str]:
        """The values of the settings and secrets that this skill declares."""
        return self._unit.environment(self._skill)

    @property
    def skills(self) -> "list[Skill]":
        """The skills that are on in this chat."""
        return self._unit.skills[1:]  # The first stands for the agent itself.

    @property
    def folder(self) -> Folder:
        """The chat's files, with the original bytes of its attachments."""
        return self._unit.folder

    @property
    def turn(self) -> int:
        """The number of the running turn or, between turns, of the last."""
        return self._unit.turn

    @property
    def prompt(self) -> Prompt | None:
        """The prompt that began the turn, synthetic or not. None in a gate, and between turns."""
        return self._unit.prompt and self._unit.prompt.model_copy(deep=True)

    @property
    def cause(self) -> str | None:
        """What began the turn: `prompt`, `notify`, `message`, `task`, `hook`, `alarm`, `job` or `resume`."""
        return self._unit.cause

    @property
    def now(self) -> datetime:
        """The workflow's time when it asked for this work.

        Unlike the system clock, it skips ahead in tests.
        """
        return self._unit.now

    @property
    def tz(self) -> tzinfo:
        """The chat's zone, or else UTC. `ctx.now.astimezone(ctx.tz)` is the time that the model is told."""
        return zones.zone(name) if (name := self._unit.settings.tz) else UTC

    @property
    def client(self) -> Wakeful:
        """The worker's own client, for reaching other chats."""
        return self._unit.client

    async def status(self) -> Status:
        """Query the chat's status. It does not yet show the effects that this call or hook has recorded."""
        return await self.client.chat(self.chat_id).status()

    async def entries(self) -> list[Entry]:
        """The turn's entries so far or, between turns, the last turn's."""
        return await self._unit.turn_entries()

    async def search(self, query: str, *, across_chats: bool = False, limit: int = 10) -> list[Entry]:
        """Search earlier entries by full text, and return the best first.

        With `across_chats`, it searches all the chats of this chat's caller.
        """
        return await self._unit.search(query, across_chats=across_chats, limit=limit)

    async def model(
        self,
        content: Content,
        *,
        system: str = "",
        model: str | None = None,
        output_schema: Json | None = None,
    ) -> ModelResponse:
        """Ask the agent's model one question, outside the transcript and on the chat's budget.

        `model` is the id of another model to ask, and `output_schema` is a JSON Schema for the answer.
        """
        request = ModelRequest(
            messages=[
                {"role": "user", "content": await self._unit.for_model(to_prompt(content, {}).content)}
            ],
            system=system,
            model=model,
            output_schema=output_schema,
            chat_id=self.chat_id,
        )
        return await self._unit.ask_model(request)

    def warn(self, message: str) -> None:
        """Tell the log and subscribers of a problem. The model does not see it."""
        self._unit.warn(message)

    def _prompt(self, content: Content, fields: PromptFields) -> Prompt:
        prompt = to_prompt(content, fields)
        return prompt.model_copy(
            update=self._unit.masked({"content": prompt.content, "properties": prompt.properties})
        )

    def set_alarm(self, **fields: Unpack[AlarmFields]) -> str:
        """Wake the chat later, and return the alarm's id.

        Give one of `at` or `in_seconds` to wake it once, or `every` or `cron` to repeat, with an optional
        `until`. The model is told `message`. An alarm with the same `id` is replaced. `tz` is by default the
        chat's.
        """
        fields["tz"] = fields.get("tz") or self._unit.settings.tz
        alarm = to_alarm(self._unit.masked(fields))
        self._unit.add(effects.SetAlarmEffect(alarm=alarm))
        return str(alarm.id)

    def cancel_alarm(self, alarm_id: str) -> None:
        """Cancel one of the chat's alarms."""
        self._unit.add(effects.CancelAlarm(id=_id(alarm_id)))

    def delegate(self, agent: str, task: Content) -> str:
        """Have the named agent work on a task in a chat of its own, and return the job's id.

        That is also the new chat's id. Raises `WakefulError` at the agent's `max_depth`.
        """
        unit = self._unit
        if unit.depth >= unit.limits.max_depth:
            raise WakefulError(
                f"The delegation depth limit of {unit.limits.max_depth} is reached. Do the work yourself."
            )
        prompt = self._prompt(task, {"sender": {"role": "agent", "name": self.agent, "id": self.chat_id}})
        if remote := unit.remote(agent):
            return remote.start(unit, new_job_id(agent), prompt)
        job = Job(id=new_job_id(agent), kind="delegation", name=_id(agent))
        inherited = {"agent": agent, "caller": self.caller, "metadata": self.metadata}
        inherited |= {"tz": unit.settings.tz} if unit.settings.tz else {}
        start = {"settings": inherited, "depth": unit.depth + 1, "task": prompt.wire()}
        unit.add(
            effects.Delegate(
                job=job,
                start=unit.stash_prompt(start, job.id),
                preview=clip(prompt.text, limits.PREVIEW_CHARS),
                max_fan_out=unit.limits.max_fan_out,
            )
        )
        return job.id

    def ask_person(
        self,
        question: str,
        options: Sequence[str] = (),
        *,
        timeout: float | timedelta | None = None,
        quiet: bool = False,
    ) -> str:
        """Ask a person a question, as a job whose result is the answer, and return the job's id.

        `options` are answers to offer. `timeout` is seconds or a timedelta, and by default the question never
        expires. `quiet` raises no attention: it is for a question that a program answers, so give it a
        timeout.
        """
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        offered = [options] if isinstance(options, str) else list(options)
        fields = self._unit.masked(scrub({"question": question, "options": offered, "timeout": seconds}))
        job = Job(id=new_job_id("question"), kind="question", name="")
        with checking("question"):
            ask = effects.AskPerson(job=job, quiet=quiet or None, **fields)
        # The result names its job, which reminds the model of the question after a summary has displaced it.
        ask.job.name = clip(" ".join(ask.question.split()), limits.PREVIEW_CHARS)
        self._unit.add(ask)
        return job.id

    def cancel_job(self, job_id: str) -> None:
        """Cancel one of the chat's running jobs."""
        self._unit.add(effects.CancelJob(id=_id(job_id)))

    def enqueue(self, content: Content, *, properties: Json | None = None) -> str:
        """Queue a synthetic prompt, whose turn counts as a self-wake. Returns its id."""
        prompt = self._prompt(content, {"properties": properties or {}})
        id, preview = prompt.id or secrets.token_hex(10), clip(prompt.text, limits.PREVIEW_CHARS)
        self._unit.add(effects.Enqueue(id=id, prompt=self._unit.stash_prompt(prompt.wire()), preview=preview))
        return id

    def remind(self, key: str, content: Content) -> None:
        """Show the model this content at the next step, in place of any waiting reminder with that key."""
        self._unit.add(
            effects.RemindEffect(
                key=_id(key), prompt=self._unit.stash_prompt(self._prompt(content, {}).wire())
            )
        )

    def configure(self, **settings: Unpack[SettingFields]) -> None:
        """Change the chat's settings from the next turn on. It takes those of `Chat.configure`."""
        self._unit.add(
            effects.ConfigureEffect(change=self._unit.stash(self._unit.masked(to_change(settings))))
        )

    def hand_off(self, agent: str) -> None:
        """Give the chat to another of the worker's agents, by name. That agent takes the next step."""
        self._unit.check_agent(agent)
        self._unit.add(effects.HandOffEffect(agent=agent))

    def end_turn(self, text: str | None = None) -> None:
        """End the turn, with this reply or in silence, and without asking the model again.

        From a tool it ends when the step's other calls have; from `before_step`, in place of that step.
        """
        stored = self._unit.stash(self._unit.masked(scrub(text))) if text else None
        self._unit.add(effects.EndTurn(text=stored))


class ToolContext(Context[Deps]):
    """The `Context` of one call. A tool gets it by having a parameter of this type."""

    def __init__(
        self,
        unit: UnitOfWork,
        skill: str,
        *,
        call_id: str,
        key: str,
        background: bool,
        timeout: float,
        report: Callable[[str], None],
        detach: Callable[[], object],
    ) -> None:
        super().__init__(unit, skill)
        self.call_id = call_id
        """The id that the model gave this call."""
        self.idempotency_key = key
        """A key that is the same for every attempt of this call, and for no other call."""
        self.cancelled = threading.Event()
        """An event that is set on an abort or a timeout, for a sync tool to check.

        An async tool is cancelled.
        """
        self._background = background
        self._timeout = timeout
        self._report = report
        self._detach = detach

    def progress(self, message: object) -> None:
        """Tell subscribers how the call is going. The model does not see it."""
        self._report(clip(scrub(str(message)), limits.NOTE_BYTES))

    def detach(self) -> None:
        """Make this call a job now, without waiting for its `background_threshold`.

        Raises `WakefulError` unless the tool is a background tool.
        """
        if not self._background:
            raise WakefulError("Only a background tool can detach. Give it background=True.")
        self._detach()

    def share(self, name: str, data: bytes | str) -> File:
        """Hand a file to the person, in the turn's reply. The model does not see what is in it."""
        return self._unit.share(name, data.encode() if isinstance(data, str) else bytes(data))

    def wait(self, job_ids: Sequence[str] | None = None, *, timeout: float | timedelta | None = None) -> None:
        """Hold this call's result until the given jobs have ended, and add their results to it.

        With no ids it waits for all the chat's jobs. `timeout` is seconds or a timedelta. This method returns
        at once and the chat does the waiting, so it costs no worker anything. A background tool cannot wait.
        """
        if self._background:
            raise RuntimeError("A background tool cannot wait for jobs. Give it background=False.")
        ids = [job_ids] if isinstance(job_ids, str) else job_ids
        if ids is not None and len(ids) > limits.JOBS:
            raise WakefulError(f"A call can wait for at most {limits.JOBS} jobs.")
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        with checking("wait"):
            wait = effects.Wait(ids=None if ids is None else [_id(id) for id in ids], timeout=seconds)
        self._unit.add(wait)


def _id(value: str) -> str:
    with checking("id"):
        return ById(id=value).id
