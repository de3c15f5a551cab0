"""All that a chat's workflow knows, as parts that each keep their own rules."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ...protocol import limits
from ...protocol.controls import Decision
from ...protocol.events import InputRejected, PromptDropped
from ...protocol.inputs import TASK, JobInput, PromptInput
from ...protocol.prompts import Failure, Outcome, Reply, Usage
from ...protocol.status import Rejected
from ...protocol.wire import Wire, clip
from ...protocol.work import ChatRef, HookKind, HookTrigger, Policy, Tuning
from .parts.alarms import Alarms, Armed
from .parts.attention import FailedTurn, Needs
from .parts.fields import ThisRun, WorkKey
from .parts.hooks import Delivery, Hooks
from .parts.inbox import Inbox
from .parts.jobs import Jobs
from .parts.outbox import Outbox
from .parts.parent import Parent
from .parts.replies import Replies
from .parts.retries import Retries
from .parts.store_queue import StoreQueue
from .parts.turn import OpenCall, OpenTurn
from .parts.wakes import Wakes


class ChatState(Wire):
    id: str
    life: str
    rules: int = 1
    """Which rules it decides by. A chat from 0.1.0 replays by 1, and goes on by `patches.RULES`."""
    store: str = ""
    parent: Parent | None = None
    policy: Policy = Field(default_factory=lambda: Policy(settings=""))
    tuning: Tuning = Field(default_factory=Tuning)

    head: str | None = None
    turns: int = 0
    keys: int = 0
    usage: Usage = Field(default_factory=Usage)
    self_wakes: int = 0
    wakes: Wakes = Field(default_factory=Wakes)

    inbox: Inbox = Field(default_factory=Inbox)
    alarms: Alarms = Field(default_factory=Alarms)
    jobs: Jobs = Field(default_factory=Jobs)
    turn: OpenTurn | None = None
    retries: Retries = Field(default_factory=Retries)
    needs: Needs = Field(default_factory=Needs)
    replies: Replies = Field(default_factory=Replies)
    hooks: Hooks = Field(default_factory=Hooks)
    delivery: Delivery = Field(default_factory=Delivery)
    outbox: Outbox = Field(default_factory=Outbox)
    store_queue: StoreQueue = Field(default_factory=StoreQueue)
    early_decisions: list[Decision] = Field(default_factory=list[Decision])
    early_until: datetime | None = None
    """Until then, a decision or an answer may be for a result that is later in the same workflow task."""
    rejected: list[Rejected] = Field(default_factory=list[Rejected])

    paused: bool = False
    resume: Literal["possible", "asked"] | None = None
    """Whether the last turn, which failed or was aborted, can be carried on, or is about to be."""
    idle_since: datetime | None = None
    closing: Literal["closed", "done"] | None = None
    """`done` is a delegation that has nothing left to do."""
    progressed: ThisRun[bool] = False
    """Whether this run has finished a step, a call or some hooks, and not only taken signals."""

    def ref(self, now: datetime, settings: str | None = None) -> ChatRef:
        settings = settings or self.policy.settings
        return ChatRef(id=self.id, store=self.store, life=self.life, settings=settings, now=now)

    def next_key(self) -> WorkKey:
        self.keys += 1
        return WorkKey(number=self.keys)

    def count(self, added: Usage | None, in_all: Usage | None) -> None:
        """Results come in any order, so the largest total is the latest. Those of 0.1.0 have no total."""
        if in_all is not None:
            self.usage = max(in_all, self.usage, key=lambda usage: usage.total_tokens)
        elif added is not None:
            self.usage += added

    @property
    def jobs_begin_a_turn(self) -> bool:
        """A person's answer does so even when the self-wake budget is spent."""
        return self.jobs.want_a_turn and (self.may_wake or self.jobs.have_an_answer)

    @property
    def may_wake(self) -> bool:
        return self.policy.max_self_wakes is None or self.self_wakes < self.policy.max_self_wakes

    def reset_wakes(self) -> None:
        """Also the counts that the running turn would go back to, if its prompts are turned away."""
        self.self_wakes = 0
        if self.turn is not None:
            self.turn.wakes_before = self.turn.wakes_unless_person = 0

    def is_a_wake(self, alarm: Armed) -> bool:
        """An alarm that fires again after a failure has been counted already."""
        return self.rules < 2 or not alarm.failures

    @property
    def open_calls(self) -> list[OpenCall]:
        """The turn's calls, and the background calls that have yet to start."""
        held = (job.held for job in self.jobs.running.values() if job.held)
        return [*(self.turn.calls if self.turn else []), *held]

    def may_be_early(self, now: datetime) -> bool:
        return self.early_until is not None and now < self.early_until

    def is_pending(self, prompt_id: str) -> bool:
        running = self.turn.prompt_ids if self.turn else []
        return prompt_id in self.inbox or prompt_id in running or prompt_id in self.retries.owed

    def settle(self, reply: Reply) -> None:
        """Take a reply that no turn of this run gave."""
        self.replies.known[reply.prompt_id] = reply
        # Or the next run would answer with the last turn's reply, which this one corrects.
        self.replies.last_ids = [id for id in self.replies.last_ids if id != reply.prompt_id]
        if self.parent and reply.prompt_id == TASK:
            self.parent.task_reply = reply

    def drop(self, prompt_id: str, outcome: Outcome, error: Failure | None = None) -> None:
        """Take a prompt out of the inbox, if it is there, and give it its outcome without a turn."""
        reply = Reply(prompt_id=prompt_id, outcome=outcome, error=error)
        if prompt := self.inbox.take(prompt_id):
            self.turned_away(prompt, reply)
        if prompt_id not in self.replies.known:
            self.settle(reply)
        self.outbox.emit(PromptDropped(reply=reply))

    def turned_away(self, prompt: PromptInput, reply: Reply) -> None:
        """A prompt got its outcome without a turn. If that is a failure, somebody has to hear of it."""
        if self.rules < 2 or reply.outcome != "failed" or reply.error is None:
            return
        message = f'Prompt "{prompt.id}" never reached the model. {reply.error.message}'
        if prompt.cause != "prompt":
            self.needs.lost_input = message
        elif self.needs.failed_turn is None:
            self.needs.failed_turn = FailedTurn(message=message, unattended=False)

    def reject(self, signal: str, reason: str, now: datetime) -> None:
        rejected = Rejected(signal=clip(signal, limits.NAME_CHARS), reason=clip(reason, 500), at=now)
        self.rejected = [*self.rejected, rejected][-limits.REJECTED_SHOWN :]
        self.outbox.emit(InputRejected(signal=rejected.signal, reason=rejected.reason))

    def trigger(self, kind: HookKind, *, turn: int | None = None, job: JobInput | None = None) -> None:
        """Have a hook run between turns, if the agent has one of this kind."""
        if kind in self.policy.hooks:
            self.hooks.due.append(HookTrigger(kind=kind, turn=turn, job=job))
