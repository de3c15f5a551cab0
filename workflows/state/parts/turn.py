"""The running turn: its step, its calls, and how far an abort has got."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ....protocol.inputs import Input
from ....protocol.wire import Json, Wire
from ....protocol.work import Call, CallReport, Hold, Stop, TurnRef
from .fields import ThisRun, WorkKey


class OpenCall(Wire):
    """A call of the turn's last step, until the next step has written its result.

    approval -> ready -> running -> done
                         running -> waiting -> done               it waits for jobs
                         running -> unsealed -> sealing -> done   its activity failed, or was given up on

    To seal a call is to give it a result if it has none, and to refuse what its attempts write later.
    """

    call: Call
    phase: Literal["approval", "ready", "running", "unsealed", "sealing", "waiting", "done"]
    report: CallReport
    edit: Json | None = None
    """Arguments that an approver gave, until they are in the store."""
    why: Literal["aborted", "timeout", "failed"] = "failed"
    """Why it has to be sealed."""
    may_have_run: bool = False
    """A rollover interrupted it, so an abort must seal it even before it starts again."""
    awaits: list[str] = Field(default_factory=list[str])
    owns: list[str] = Field(default_factory=list[str])
    """Jobs that it both started and waits for, which an abort therefore cancels."""
    deadline: datetime | None = None

    @property
    def is_ready(self) -> bool:
        return self.phase == "ready" and self.edit is None

    def abort(self) -> None:
        """End it, if it has yet to start."""
        if self.phase in ("approval", "ready"):
            self.phase = "unsealed" if self.may_have_run else "done"
            self.why, self.deadline, self.edit = "aborted", None, None

    def stop_waiting(self) -> None:
        if self.call.job in self.awaits:
            self.report.detached = self.call.job
        else:
            self.report.running = self.awaits
        self.awaits, self.deadline, self.phase = [], None, "done"


class Aborting(Wire):
    """An abort first cancels the turn's activities. At `give_up_at` it stops waiting for them."""

    cancelled: bool = False
    give_up_at: datetime | None = None
    then_resume: bool = False


class OpenTurn(Wire):
    ref: TurnRef
    settings: str
    inputs: list[Input] = Field(default_factory=list[Input])
    """Taken for a step that has not returned."""
    lead: int | None = None
    calls: list[OpenCall] = Field(default_factory=list[OpenCall])
    step: WorkKey | None = None
    """The step that has not returned. If it fails or is aborted, ending the turn takes its key over."""
    activity: ThisRun[Literal["step", "end"] | None] = None
    stop: Stop | None = None
    aborting: Aborting | None = None
    keeps_effects: bool = True
    wakes_before: int = 0
    wakes_unless_person: int = 0
    """The count of self-wakes if no person's prompt among the inputs gets past the gate."""
    is_retry: bool = False
    synthetic: list[str] = Field(default_factory=list[str])
    """The ids of its prompts that no person wrote."""
    has_job_results: bool = False
    has_schema: bool = False
    hold: Hold | None = None
    """The cap on money that its step last met."""
    held_until: datetime | None = None
    handed_off: bool = False
    """The chat has a new agent, whose settings the next step takes. Open calls are still the old one's."""

    @property
    def is_unattended(self) -> bool:
        return self.is_retry or self.ref.cause not in ("prompt", "resume")

    @property
    def has_unattended_input(self) -> bool:
        """Even a person's turn can take along input that nobody waits for."""
        return self.is_unattended or bool(self.synthetic) or self.has_job_results

    @property
    def prompt_ids(self) -> list[str]:
        return self.ref.prompt_ids + [input.id for input in self.inputs if input.kind == "prompt"]

    @property
    def is_busy(self) -> bool:
        stepping = self.step is not None and (self.held_until is None or self.stop is not None)
        return stepping or any(call.phase in ("running", "sealing") for call in self.calls)

    @property
    def call_to_start(self) -> OpenCall | None:
        for call in self.calls:
            if call.phase == "unsealed" or (call.call.job is None and self.may_begin(call)):
                return call
        return None

    @property
    def job_to_open(self) -> OpenCall | None:
        """A background call that has waited for the calls before it."""
        return next((call for call in self.calls if call.call.job and self.may_begin(call)), None)

    def may_begin(self, call: OpenCall) -> bool:
        if not (call.is_ready and call.call.in_order):
            return call.is_ready
        return call is next(each for each in self.calls if each.call.in_order and each.phase != "done")

    def let_time_pass(self, now: datetime) -> None:
        if self.held_until is not None and self.held_until <= now:
            self.held_until = None
        for call in self.calls:
            if call.phase == "waiting" and call.deadline is not None and call.deadline <= now:
                call.stop_waiting()

    def give_up(self) -> None:
        """Stop waiting for the activities that an abort has cancelled."""
        assert self.aborting is not None
        self.aborting.give_up_at = None
        if self.activity == "step":
            self.activity = None
        for call in self.calls:
            if call.phase == "running":
                call.phase, call.why = "unsealed", "aborted"

    def inherit(self, earlier_run: str) -> None:
        """A rollover ends a run's activities. The next run asks for them again, as after a worker's crash."""
        if self.step is not None:
            self.step.inherit(earlier_run)
        for call in self.calls:
            if call.phase == "running":
                call.phase, call.may_have_run = "ready", True
                if self.aborting is not None:
                    call.abort()
            elif call.phase == "sealing":
                call.phase = "unsealed"
