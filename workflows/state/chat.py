"""All that a chat's workflow knows. It is carried whole into the next run at a rollover."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ...protocol import limits
from ...protocol.chores import Change, Open, Policy
from ...protocol.events import ApprovalDecided, InputRejected, PromptDropped
from ...protocol.inputs import TASK, Input, JobInput, PromptInput, ReminderInput
from ...protocol.prompts import Failure, Outcome, Reply, Usage
from ...protocol.status import Approval, Job, Rejected
from ...protocol.wire import Json, Wire, clip
from ...protocol.work import (
    Call,
    CallReport,
    ChatRef,
    Happening,
    HookKind,
    Stop,
    Tuning,
    TurnRef,
)
from .alarms import Alarms
from .inbox import Inbox
from .ordered import Ordered
from .outbox import Outbox


class OpenCall(Wire):
    """A call of the turn's last step, until the next step has written its result."""

    call: Call
    phase: Literal["approval", "ready", "running", "unsealed", "sealing", "waiting", "done"]
    report: CallReport
    edit: Json | None = None
    """Arguments that an approver gave, until they are in the store."""
    why: Literal["aborted", "timeout", "failed"] = "failed"
    """Why it has to be sealed."""
    awaits: list[str] = Field(default_factory=list[str])
    owns: list[str] = Field(default_factory=list[str])
    """Jobs that it both started and waits for, which an abort therefore cancels."""
    deadline: datetime | None = None


class RemoteApproval(Wire):
    """An approval of a delegation: as this chat shows it, and the id that the delegation knows."""

    shown: Approval
    call_id: str
    decided: bool = False


class OpenJob(Wire):
    job: Job
    turn: int
    held: OpenCall | None = None
    """A background call that cannot start yet, as it awaits its approval."""
    lead: str | None = None
    settings: str | None = None
    """Those of the turn that made the held call."""
    approvals: list[RemoteApproval] = Field(default_factory=list[RemoteApproval])


class OpenTurn(Wire):
    ref: TurnRef
    settings: str
    inputs: list[Input] = Field(default_factory=list[Input])
    """Taken for a step that has not returned."""
    lead: int | None = None
    calls: list[OpenCall] = Field(default_factory=list[OpenCall])
    number: int | None = None
    """The key of a step that has not returned. Ending the turn takes that key over."""
    busy: Literal["step", "end"] | None = None
    stop: Stop | None = None
    interrupted: bool = False
    """Its activities have been told to stop, or are about to be."""
    must_cancel: bool = False
    give_up_at: datetime | None = None
    keeps_effects: bool = True
    wakes_before: int = 0
    wakes_unless_person: int = 0
    """The count of self-wakes if no person's prompt among the inputs gets past the gate."""

    @property
    def prompt_ids(self) -> list[str]:
        return self.ref.prompt_ids + [input.id for input in self.inputs if input.kind == "prompt"]


class Inquiries(Wire):
    """What only the store can settle. Each is a chore, done before the next turn begins."""

    opening: Open | None = None
    changes: list[Change] = Field(default_factory=list[Change])
    look_up: list[str] = Field(default_factory=list[str])
    from_backlog: list[tuple[str, Literal["withdraw", "abort", "steer"]]] = Field(
        default_factory=list[tuple[str, Literal["withdraw", "abort", "steer"]]]
    )
    early_rewind: int | None = None
    """A rewind that came before the chat was open, and so before its turns were known."""
    rewind_to: int | None = None
    failures: int = 0
    retry_at: datetime | None = None
    wrong_store: bool = False


class ChatState(Wire):
    id: str
    life: str
    store: str = ""
    parent: str | None = None
    policy: Policy = Field(default_factory=lambda: Policy(settings=""))
    tuning: Tuning = Field(default_factory=Tuning)

    head: str | None = None
    turns: int = 0
    keys: int = 0
    usage: Usage = Field(default_factory=Usage)
    self_wakes: int = 0
    last_reply: Reply | None = None
    task_reply: Reply | None = None
    """The outcome of a delegation's task, if it had no turn."""
    rejected: list[Rejected] = Field(default_factory=list[Rejected])

    inbox: Inbox = Field(default_factory=Inbox)
    alarms: Alarms = Field(default_factory=Alarms)
    jobs: Ordered[OpenJob] = Field(default_factory=dict[str, OpenJob])
    finished: Ordered[JobInput] = Field(default_factory=dict[str, JobInput])
    """Job results that the model has not had."""
    finished_wait: bool = False
    """Their own turn could not reach the store, so they wait for another."""
    turn: OpenTurn | None = None
    outbox: Outbox = Field(default_factory=Outbox)
    inquiries: Inquiries = Field(default_factory=Inquiries)

    paused: bool = False
    resumable: bool = False
    resuming: bool = False
    happenings: list[Happening] = Field(default_factory=list[Happening])
    hooks_running: bool = False
    idle_hook_due: bool = False
    delivery_due: bool = False
    delivering: bool = False
    hand_over_at: datetime | None = None
    idle_since: datetime | None = None
    closing: Literal["closed", "done"] | None = None
    """`done` is a delegation that has nothing left to do."""
    reported: bool = False
    approvals_reported: list[str] = Field(default_factory=list[str])
    approvals_decided: list[ApprovalDecided] = Field(default_factory=list[ApprovalDecided])

    # These belong to one run.
    replies: dict[str, Reply] = Field(default_factory=dict[str, Reply], exclude=True)
    unanswerable: dict[str, Failure] = Field(default_factory=dict[str, Failure], exclude=True)
    awaited: list[str] = Field(default_factory=list[str], exclude=True)
    """Ids that an `ask` waits on, and which may be in the backlog."""
    bulky: list[PromptInput | ReminderInput] = Field(
        default_factory=list[PromptInput | ReminderInput], exclude=True
    )
    watched: set[str] = Field(default_factory=set[str], exclude=True)
    """Jobs whose end this run would learn of, even without their report."""
    progressed: bool = Field(default=False, exclude=True)

    def ref(self, now: datetime, settings: str | None = None) -> ChatRef:
        settings = settings or self.policy.settings
        return ChatRef(id=self.id, store=self.store, life=self.life, settings=settings, now=now)

    def next_key(self) -> int:
        self.keys += 1
        return self.keys

    @property
    def may_wake(self) -> bool:
        return self.policy.max_self_wakes is None or self.self_wakes < self.policy.max_self_wakes

    @property
    def busy(self) -> bool:
        """Whether a rollover would lose an activity, or the key of a step, which holds in one run only."""
        turn = self.turn
        return self.hooks_running or (
            turn is not None
            and (turn.number is not None or any(call.phase in ("running", "sealing") for call in turn.calls))
        )

    @property
    def open_calls(self) -> list[OpenCall]:
        """The turn's calls, and the background calls that have yet to start."""
        held = (job.held for job in self.jobs.values() if job.held)
        return [*(self.turn.calls if self.turn else []), *held]

    def is_pending(self, prompt_id: str) -> bool:
        return prompt_id in self.inbox or (self.turn is not None and prompt_id in self.turn.prompt_ids)

    def settle(self, reply: Reply) -> None:
        """Take a reply that no turn of this run gave."""
        self.replies[reply.prompt_id] = reply
        if self.parent and reply.prompt_id == TASK:
            self.task_reply = reply

    def drop(self, prompt_id: str, outcome: Outcome, error: Failure | None = None) -> None:
        """Give a prompt its outcome without a turn."""
        reply = Reply(prompt_id=prompt_id, outcome=outcome, error=error)
        if prompt_id not in self.replies:
            self.settle(reply)
        self.outbox.note(PromptDropped(reply=reply))

    def reject(self, signal: str, reason: str, now: datetime) -> None:
        rejected = Rejected(signal=clip(signal, limits.NAME_CHARS), reason=clip(reason, 500), at=now)
        self.rejected = [*self.rejected, rejected][-limits.REJECTED_SHOWN :]
        self.outbox.note(InputRejected(signal=rejected.signal, reason=rejected.reason))

    def happened(self, kind: HookKind, *, turn: int | None = None, job: JobInput | None = None) -> None:
        if kind in self.policy.hooks:
            self.happenings.append(Happening(kind=kind, turn=turn, job=job))
