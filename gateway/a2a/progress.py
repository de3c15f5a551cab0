"""What a chat's events say about its tasks. Plain state, with no I/O."""

from dataclasses import dataclass, field
from hashlib import sha256

from ...protocol.events import Event
from ...protocol.prompts import Reply
from ...protocol.status import Approval
from ...store.a2a_tasks import FINAL, TaskRow, TaskState

TELLING_EVENTS = (
    "turn_started",
    "step_started",
    "turn_ended",
    "prompt_dropped",
    "approval_requested",
    "approval_decided",
    "job_ended",
)

STATE_OF: dict[str, TaskState] = {
    "completed": "completed",
    "failed": "failed",
    "aborted": "canceled",
    "withdrawn": "canceled",
    "blocked": "rejected",
    "refused": "rejected",
}


@dataclass
class Progress:
    """One task, as of a cursor."""

    row: TaskRow
    state: TaskState
    at: float
    cursor: int
    step_cursor: int | None = None
    """Where the text of its latest step begins."""
    approvals: dict[str, Approval] = field(default_factory=dict[str, Approval])
    reply: Reply | None = None

    @classmethod
    def of(cls, row: TaskRow) -> "Progress":
        return cls(row, row.state if row.state in FINAL else "submitted", row.updated_at, row.cursor)

    @property
    def final(self) -> bool:
        return self.state in FINAL

    @property
    def at_rest(self) -> bool:
        return self.final or self.state == "input_required"

    @property
    def mark(self) -> str:
        """Differs whenever there is something new to tell, and holds no content."""
        waiting = sha256(repr(list(self.approvals)).encode()).hexdigest()[:12]
        return f"{self.state}-{waiting}" if self.state == "input_required" else self.state

    def apply(self, event: Event) -> None:
        if self.final or event.cursor <= self.cursor:
            return
        self.cursor, before = event.cursor, self.mark
        if (event.type == "turn_ended" and self.row.id in event.prompt_ids) or (
            event.type == "prompt_dropped" and event.reply.prompt_id == self.row.id
        ):
            self.state = STATE_OF[event.reply.outcome]
        elif self.state != "submitted":
            self._in_turn(event)
        elif (
            event.type == "turn_started" or event.type == "step_started"
        ) and self.row.id in event.prompt_ids:
            self.state, self.step_cursor = "working", event.cursor
        if self.mark != before and event.at:
            self.at = event.at.timestamp()

    def _in_turn(self, event: Event) -> None:
        if event.type == "step_started":
            self.step_cursor = event.cursor
        elif event.type == "approval_requested":
            self.approvals[event.approval.call_id] = event.approval
        elif event.type == "approval_decided":
            self.approvals.pop(event.call_id, None)
        elif event.type == "job_ended":
            self.approvals = {id: each for id, each in self.approvals.items() if each.chat_id != event.job.id}
        self.state = "input_required" if self.approvals else "working"
