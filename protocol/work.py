"""What the workflow asks of its activities, and what they answer. All of it is in history, so it is small."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, field_validator

from . import limits
from .effects import Effect, Stored
from .events import Event
from .inputs import Input, JobInput
from .prompts import Cause, Failure, Reply, Usage
from .status import Approval, State
from .wire import Json, Wire, fit, json_size, wire_name

STEP = "wakeful.step"
END_TURN = "wakeful.end_turn"
CALL = "wakeful.call"
SEAL = "wakeful.seal"
HOOKS = "wakeful.hooks"
DELIVER = "wakeful.deliver"
WATCH = "wakeful.watch"
STORE_OPERATION = "wakeful.chore"

# What the model is told of a call, beside its own result. A transcript is read by these words too.
EDITED = "changed this call's arguments to"
DENIED = "The call was denied"
UNKNOWN = "Its outcome is unknown: it may or may not have taken effect. Check before you repeat it."
NOT_RUN = "The call did not run, because its turn was aborted."

WRONG_STORE = "wrong_store"
SUPERSEDED = "superseded"
OPERATION_FAILED = "store_operation_failed"


class ChatRef(Wire):
    """Which chat an activity works for, and the workflow's time as it asked."""

    id: str
    store: str
    life: str
    """Changes each time that the chat's id is started afresh, which fences off the work of the last."""
    settings: str
    now: datetime


class DeliveryRequest(ChatRef):
    """With neither field, as from a closed chat, it covers every queue, and fails while any does."""

    only: str | None = None
    """The one queue to work on."""
    but: list[str] | None = None
    """Set for the round that a chat's queues share: those to leave out, since they have their own activity.

    Its result names any further queue that needs one, as its hook has failed or is slow.
    """


class Delivered(NamedTuple):
    apart: Sequence[str] = ()
    """The queues that need an activity of their own."""
    failure: str | None = None
    """Why the activity has to be begun again."""


class PendingEvent(Wire):
    """An event on its way from the workflow to the store. Its key makes it harmless to send twice."""

    key: str
    event: Event


class TurnRef(Wire):
    """A turn's position. Each step takes it and hands back the next."""

    number: int
    cause: Cause
    step: int = 0
    lead: str | None = None
    """The entry of the prompt that began the turn."""
    setup: str | None = None
    """The stored system prompt and tools, which stay fixed for the turn."""
    began_with: str | None = None
    """The settings of its first step, once a handoff has replaced them."""
    fallback: bool | None = None
    prompt_ids: list[str] = Field(default_factory=list[str])
    usage: Usage | None = None


class Verdict(Wire):
    """A decision, as the call that it is about needs it."""

    approve: bool
    reason: str | None = None
    by: str | None = None
    by_approver: bool | None = None
    """The call was known to need an approver, and had one."""
    arguments: Stored | None = None

    @property
    def denial(self) -> str:
        """What the model is told if the call was not approved."""
        denied = f"{DENIED}{f' by {self.by}' if self.by else ''}, and did not run."
        return f"{denied} Reason: {self.reason}" if self.reason else denied


class Call(Wire):
    """One call of a step, with its tool's policy. Its arguments stay in the store, under `key`."""

    key: str
    tool: str
    timeout: float
    job: str | None = None
    """For a background call, the id of its job."""
    threshold: float | None = None
    approval: Approval | None = None
    approval_timeout: float | None = None
    in_order: bool | None = None
    """It begins only when the step's earlier calls that have this are done."""


class CallReport(Wire):
    """What the workflow knows of a call beyond its saved result. The next step writes it into the result."""

    key: str
    verdict: Verdict | None = None
    refusals: list[str] = Field(default_factory=list[str])
    ended: list[JobInput] = Field(default_factory=list[JobInput])
    running: list[str] = Field(default_factory=list[str])
    unknown: list[str] = Field(default_factory=list[str])
    detached: str | None = None
    """The job that the call goes on as."""
    unapproved: bool = False

    @property
    def has_news(self) -> bool:
        return self != CallReport(key=self.key)


class Stop(Wire):
    """Why a turn ends before the model has ended it."""

    outcome: Literal["completed", "failed", "aborted"]
    error: Failure | None = None
    text: Stored | None = None


class StepRequest(Wire):
    chat: ChatRef
    number: int
    begun_in: str | None = None
    """The earlier run that began this work, if a rollover could not wait for its end."""
    head: str | None = None
    turn: TurnRef
    inputs: list[Input] = Field(default_factory=list[Input])
    lead: int | None = None
    """In a turn's first step, the index of the input that it is for."""
    reports: list[CallReport] = Field(default_factory=list[CallReport])
    events: Annotated[list[PendingEvent], wire_name("notes")] = Field(default_factory=list[PendingEvent])
    rest: State = "idle"
    """The chat's state if this step ends the turn."""
    may_put_off: list[str] | None = None
    """If the turn fails for a cause that may pass, it is tried again, and these get no outcome yet."""
    may_hold: bool | None = None
    """Whether the workflow knows `StepResult.hold`. On the rules of 0.1.0, it would lose held inputs."""
    wakes_at: datetime | None = None
    """When time alone next begins a turn."""
    stop: Stop | None = None


HookKind = Literal["turn_ended", "job_ended", "idle", "closed"]


class Policy(Wire):
    """The few settings that the workflow itself acts on, and the reference to them all."""

    settings: str
    agent: str | None = None
    idle_timeout: float | None = None
    max_self_wakes: int | None = None
    wakes_renew: bool | None = None
    """Whether `max_self_wakes` is for each day."""
    retry_for: float = 86_400
    tz: str | None = None
    hooks: list[HookKind] = Field(default_factory=list[HookKind])


class Hold(Wire):
    """A cap on money is spent, so a step did nothing. The chat asks for it again by `until`."""

    until: datetime
    message: str


class StepResult(Wire):
    head: str | None = None
    turn: TurnRef
    skipped: bool | None = None
    """The turn's prompt was a duplicate or was blocked, so there is no turn, and no other input was used."""
    calls: list[Call] = Field(default_factory=list[Call])
    reply: Reply | None = None
    """Set if the turn has ended."""
    dropped: list[Reply] = Field(default_factory=list[Reply])
    """The replies of prompts that did not join the turn."""
    effects: list[Effect] = Field(default_factory=list[Effect])
    hooks: list[HookKind] = Field(default_factory=list[HookKind])
    deliveries_wait: Annotated[bool | None, wire_name("notices")] = None
    state: State
    put_off: list[str] | None = None
    """Set if the turn has failed and is to be tried again: the prompts that are still owed their outcome."""
    left_out: bool | None = None
    """The turn has ended, and later requests will lack some of its input."""
    chat_usage: Usage | None = None
    """All that the chat has spent, as the store has it."""
    hold: Hold | None = None
    policy: Policy | None = None
    """As this worker has it, so that a deploy's limits reach a chat that is open."""

    @field_validator("dropped")
    @classmethod
    def _share_the_room(cls, replies: list[Reply]) -> list[Reply]:
        """Up to 200 steered prompts can be duplicates, each with a long reply from before."""
        return [reply.bounded(limits.REPLIES_BYTES // len(replies)) for reply in replies]


class CallRequest(Wire):
    chat: ChatRef
    key: str
    turn: int
    lead: str | None = None
    verdict: Verdict | None = None
    background: bool | None = None


class CallResult(Wire):
    key: str
    is_error: bool | None = None
    preview: str | None = None
    """Only for a background call, whose job reports it."""
    effects: list[Effect] = Field(default_factory=list[Effect])
    usage: Usage | None = None
    chat_usage: Usage | None = None


class SealRequest(Wire):
    """Give a call its result if it has none, and refuse whatever its attempts write later."""

    chat: ChatRef
    key: str
    why: Literal["aborted", "timeout", "failed"]


class HookTrigger(Wire):
    kind: HookKind
    turn: int | None = None
    job: JobInput | None = None


class HooksRequest(Wire):
    chat: ChatRef
    number: int
    begun_in: str | None = None
    """The earlier run that began this work, if a rollover could not wait for its end."""
    head: str | None = None
    turns: int
    triggers: Annotated[list[HookTrigger], wire_name("happenings")]


class HooksResult(Wire):
    effects: list[Effect] = Field(default_factory=list[Effect])
    usage: Usage | None = None
    chat_usage: Usage | None = None


class Tuning(Wire):
    """A worker's settings that the workflow needs. They come in an activity's result, so replay has them."""

    rollover_events: int = 1_000
    rest_rollover_events: int = 125
    heartbeat_timeout: float | None = None
    watch_interval: float = 20
    abort_grace: float = 10


def call_key(answer_id: str, index: int) -> str:
    """Of a call's row in the store."""
    return f"{answer_id}.{index}"


def shown_arguments(arguments: Json, size: int) -> tuple[Json, bool]:
    """Arguments in at most about `size` bytes, and whether any had to be cut."""
    if json_size(arguments) <= size:
        return arguments, False
    names = list(arguments)[:20]
    share = size // (2 * len(names))
    shown: dict[str, Any] = {}
    for name in names:
        value = arguments[name]
        if json_size(value) > share:
            value = fit(value if isinstance(value, str) else json.dumps(value), share) + "…"
        shown[fit(name, share)] = value
    return shown, True
