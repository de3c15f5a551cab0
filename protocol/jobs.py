"""What passes between a chat and its jobs."""

from typing import Self

from pydantic import Field

from .effects import AskPerson, Effect, StartWorkflow, Stored
from .events import ApprovalDecided, QuestionEnded
from .limits import PREVIEW_CHARS
from .prompts import Usage
from .status import Approval, Job, JobOutcome, Question
from .wire import Wire, clip
from .work import CallRequest, ChatRef, Tuning

CHAT_WORKFLOW = "Chat"
CALL_WORKFLOW = "WakefulCall"
WRAPPER_WORKFLOW = "WakefulJob"
DELIVERY_WORKFLOW = "WakefulDelivery"

JOB_ENDED = "wakeful.job_ended"
JOB_APPROVALS = "wakeful.job_approvals"
STANDING = "wakeful.standing"
UNDECIDED = "wakeful.undecided"
ASK_LIVE = "wakeful.ask_live"
LIVE_ANSWER = "wakeful.live_answer"
DETACH = "wakeful.detach"
CALL_OFF = "wakeful.call_off"


class JobReport(Wire):
    """A job's signal to its chat, and also the result of its workflow."""

    id: str
    outcome: JobOutcome
    preview: str = ""
    result: str | None = None
    effects: list[Effect] = Field(default_factory=list[Effect])
    usage: Usage | None = None
    chat_usage: Usage | None = None


def report_of(id: str, result: object) -> JobReport:
    """The report in a job's workflow result. A delegation's id may have been reused for a plain chat."""
    try:
        return JobReport.model_validate(result)
    except ValueError:
        return JobReport(id=id, outcome="failed", preview="Its workflow ended without a result.")


class JobApprovals(Wire):
    """The approvals and questions that wait in a delegation and below it."""

    id: str
    approvals: list[Approval]
    decided: list[ApprovalDecided] = Field(default_factory=list[ApprovalDecided])
    """What became of those that the last report had and this one has not."""
    questions: list[Question] = Field(default_factory=list[Question])
    ended: list[QuestionEnded] = Field(default_factory=list[QuestionEnded])


class AskLive(Wire):
    """A question from a call or a job that waits for the answer, and so cannot ask by an effect."""

    ask: AskPerson
    asked_by: str
    """The call's key, or the job's id."""
    reply_to: str | None = None
    """A workflow to signal with the answer. An activity queries for it."""

    @classmethod
    def of(cls, id: str, question: str, options: list[str], seconds: float, asked_by: str) -> Self:
        job = Job(id=id, kind="question", name=clip(" ".join(question.split()), PREVIEW_CHARS))
        return cls(
            ask=AskPerson(job=job, question=question, options=options, timeout=seconds), asked_by=asked_by
        )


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


def stuck_delivery_id(life: str) -> str:
    """Of the workflow that tells `on_attention` of a chat that has gone silent."""
    return f"wakeful-delivery-{life}-stuck"
