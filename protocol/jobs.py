"""What passes between a chat and its jobs."""

from pydantic import Field

from .effects import Effect, StartWorkflow, Stored
from .events import ApprovalDecided
from .prompts import Usage
from .status import Approval, JobOutcome
from .wire import Wire
from .work import CallRequest, ChatRef, Tuning

CHAT_WORKFLOW = "Chat"
CALL_WORKFLOW = "WakefulCall"
WRAPPER_WORKFLOW = "WakefulJob"
DELIVERY_WORKFLOW = "WakefulDelivery"

JOB_ENDED = "wakeful.job_ended"
JOB_APPROVALS = "wakeful.job_approvals"


class JobReport(Wire):
    """A job's signal to its chat, and also the result of its workflow."""

    id: str
    outcome: JobOutcome
    preview: str = ""
    result: str | None = None
    effects: list[Effect] = Field(default_factory=list[Effect])
    usage: Usage | None = None


def report_of(id: str, result: object) -> JobReport:
    """The report in a job's workflow result. A delegation's id may have been reused for a plain chat."""
    try:
        return JobReport.model_validate(result)
    except ValueError:
        return JobReport(id=id, outcome="failed", preview="Its workflow ended without a result.")


class JobApprovals(Wire):
    """All the approvals that wait in a delegation and below it."""

    id: str
    approvals: list[Approval]
    decided: list[ApprovalDecided] = Field(default_factory=list[ApprovalDecided])
    """What became of those that the last report had and this one has not."""


class Delegation(Wire):
    """How a child chat starts."""

    parent: str
    store: str
    start: Stored


class CallJob(Wire):
    request: CallRequest
    tool: str
    timeout: float
    tuning: Tuning


class WorkflowJob(Wire):
    chat: ChatRef
    start: StartWorkflow


class WatchRequest(Wire):
    ids: list[str]


class WatchResult(Wire):
    reports: list[JobReport]
