"""An assigned task, and how it comes to its one result."""

from datetime import datetime, timedelta
from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from .deals import PERSON, Act, Deal

REMINDERS = 2
SKILL = "tasks"
HELD = "held:"
"""Before a task's id in the skill's state, once the chat has taken the task in."""

_ASSIGNED = "You are assigned a task. End it with complete_task or fail_task."
_REMINDED = (
    "You stopped with this task still open. End it with complete_task or fail_task. If it has to wait, set "
    "an alarm. This is reminder {count} of {most}, and after the last the task fails."
)
_WHY = {
    "expire": "Its deadline passed with no result.",
    "close": "The chat closed with no result.",
    "stall": f"The agent stopped with no result, after {REMINDERS} reminders.",
    "orphan": "Its agreement ended.",
    "cancel": "Its workflow was cancelled.",
}


class Task(BaseModel):
    """Work that one party has assigned to a chat."""

    id: str
    state: Literal["open", "completed", "failed"] = "open"
    assigner: str
    """The id of the chat that assigned it, or `@person`."""
    assignee: str
    """The id of the chat that is to do it."""
    description: str
    agreement: str | None = None
    """The id of the standing agreement that it comes under, if any."""
    deliverable: str | None = None
    """Its result, once it is completed."""
    reason: str | None = None
    """Why it failed."""
    reminders: int = 0
    """How many times the assignee was reminded, after stopping with the task open."""
    created_at: datetime | None = None
    deadline: datetime | None = None
    """When it fails if it has no result."""
    ended_at: datetime | None = None


class TaskState(Deal, Task):
    noun: ClassVar[str] = "task"

    within: timedelta
    prompt_id: str = ""
    """Of the latest prompt to its assignee."""
    stored: dict[str, str] = Field(default_factory=dict[str, str])
    """The fields that hold only the start of their text, each with where the whole is."""

    @property
    def parties(self) -> list[str]:
        return [self.assigner, self.assignee]

    @property
    def ended(self) -> bool:
        return self.state != "open"

    @property
    def due(self) -> datetime | None:
        return None if self.ended else self.deadline

    @property
    def last_change(self) -> datetime:
        assert self.created_at is not None
        return self.ended_at or self.created_at

    @property
    def contents(self) -> list[str]:
        return list(self.stored.values())

    def allowed(self, party: str) -> list[str]:
        roles = {self.assigner: ["cancel"], self.assignee: ["complete", "fail"]}
        return [] if self.ended else roles.get(party, [])

    def shown_to(self, party: str) -> bool:
        return party in (self.assigner, self.assignee, PERSON)

    def folders(self) -> dict[str, bool]:
        scopes = ("", f"/{self.assigner}", f"/{self.assignee}")
        return {f"tasks{scope}": True for scope in scopes} | {
            f"live-tasks{scope}": not self.ended for scope in scopes
        }

    def ignores(self, act: Act) -> bool:
        second_result = self.ended and act.by == self.assignee and act.name in ("complete", "fail")
        # An agent may stop again while a reminder is on its way, which must not use up the next.
        stale = act.name == "stall" and act.round != self.reminders
        return second_result or stale or super().ignores(act)

    def _standing(self, party: str) -> str:
        if party not in (self.assigner, self.assignee):
            return "Only its assignee may complete or fail it, and only its assigner may cancel it."
        return f"It is {self.state}, and they are its {'assignee' if party == self.assignee else 'assigner'}."

    def _begin(self, now: datetime) -> None:
        self.deadline = now + self.within
        self._assign(self.opening, _ASSIGNED)

    def _apply(self, act: Act, now: datetime) -> None:
        if act.name == "stall" and self.reminders < REMINDERS:
            self.reminders += 1
            self._assign(act, _REMINDED.format(count=self.reminders, most=REMINDERS))
            return
        self.ended_at = now
        if act.name == "complete":
            self.state, self.deliverable = "completed", act.text
        else:
            self.state, self.reason = "failed", act.text or _WHY.get(act.name)
        if act.whole:
            self.stored["deliverable" if act.name == "complete" else "reason"] = act.whole
        if not (act.by == self.assigner and act.in_chat):
            facts = self.model_dump(include={"id", "assignee", "agreement", "deliverable", "reason"})
            about = self.model_dump(include={"id", "state", "assignee", "agreement"})
            text = f"A task that you assigned has {'been completed' if act.name == 'complete' else 'failed'}."
            facts["task"] = self.description[:200]
            self._tell([self.assigner], act, text, facts, {"task_result": about})

    def _assign(self, act: Act, text: str) -> None:
        facts = self.model_dump(
            mode="json", include={"id", "assigner", "agreement", "description", "deadline"}
        )
        about = self.model_dump(include={"id", "assigner", "agreement", "reminders"})
        self._tell([self.assignee], act, text, facts, {"task": about})
        self.prompt_id = self.outbox[-1].id
