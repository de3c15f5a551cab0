"""What a chat waits for that a page can give: a decision, an answer, or its own tool's result."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, select

from ...client import Chat, InvalidInput
from ...protocol import limits
from ...protocol.events import ApprovalRequested, QuestionAsked
from ...protocol.status import SETTLED_BY_A_PERSON, Approval, Question
from ...protocol.wire import Json, json_size
from ...protocol.work import CallResult
from ...skills.pages import ASKED
from ...store.chat import attention, settlements, work
from ...store.sql.tables import events
from ..callers import Caller
from .exchanges import Call, Exchange, result_of


@dataclass(frozen=True)
class Need:
    id: str
    """From the cursor of the event that asked, so an old response in a page's history fits no later need."""
    asked: Approval | Question
    call: Call | None = None
    """The open call that it is about."""
    blocks: bool = False
    """The turn cannot go on without it."""

    @property
    def is_for_page(self) -> bool:
        return isinstance(self.asked, Question) and self.call is not None


@dataclass(frozen=True)
class Response:
    """What a page sent for a need, or for a call of its own tool. It counts only if that is waiting."""

    to: str
    approve: bool | None = None
    text: str | None = None
    reason: str | None = None
    arguments: Json | None = None


@dataclass(frozen=True)
class Settled:
    """The needs that a request has responded to, and how the chat stood before that."""

    ids: Collection[str] = ()
    cursor: int = 0
    turn: int | None = None
    """The one that was running."""

    def unless_rejected(self, connection: Connection, chat_id: str) -> Collection[str]:
        """What the chat has rejected is asked for again."""
        rejections = select(events.c.body).filter_by(chat_id=chat_id, type="input_rejected")
        bodies = connection.scalars(rejections.where(events.c.cursor > self.cursor)) if self.ids else ()
        return () if any(body["signal"] in ("decide", "answer") for body in bodies) else self.ids


def waiting(connection: Connection, chat_id: str, exchange: Exchange, caller: Caller) -> list[Need]:
    """It also fills in the results of open calls, which the transcript gets only at the next step."""
    calls = {call.id: call for call in exchange.open_calls}
    for_page: dict[str, Call] = {}
    awaits_jobs = False
    for key, (saved, content) in work.results(connection, chat_id, list(calls)).items():
        result = CallResult.model_validate({"key": key} | saved) if saved else None
        waits = [each for each in result.effects if each.do == "wait"] if result else []
        jobs = [id for each in waits for id in each.ids or [None]]
        if result and not waits:
            calls.pop(key).result = result_of(content, bool(result.is_error))
        elif jobs and jobs[0] and content[0].get("text") == ASKED:
            for_page[jobs[0]] = calls[key]
        else:
            awaits_jobs |= bool(jobs)
    raised = [
        each.id
        for each in attention.stored(connection, [chat_id])[chat_id]
        if each.kind in SETTLED_BY_A_PERSON
    ]
    needs: list[Need] = []
    asking = filter(None, (settlements.saved(connection, chat_id, id) for id in (*raised, *for_page)))
    for event in sorted(asking, key=lambda each: each.cursor):
        if isinstance(event, QuestionAsked):
            asked, call = event.question, for_page.get(event.question.id)
            blocks = call is not None or asked.asked_by in calls or awaits_jobs
        elif isinstance(event, ApprovalRequested) and not event.approval.refusal(
            caller.id, caller.is_approver
        ):
            asked = event.approval
            call = next((each for each in calls.values() if each.model_id == asked.call_id), None)
            blocks = call is not None or awaits_jobs
        else:
            continue
        needs.append(Need(f"need-{event.cursor}", asked, call, blocks))
    return needs


async def settle(chat: Chat, signed: Chat, caller: Caller, need: Need, response: Response) -> bool:
    """Whether the response fits the need, and so was sent."""
    if isinstance(asked := need.asked, Approval):
        if response.approve is None:
            return False
        if json_size(response.arguments) > limits.SIGNAL_BYTES:
            raise InvalidInput(
                f"The edited arguments are over {limits.SIGNAL_BYTES:,} bytes. Deny the call instead."
            )
        await signed.decide(
            asked.call_id,
            response.approve,
            reason=response.reason,
            arguments=response.arguments,
            by=caller.id,
            approver=caller.is_approver,
        )
    elif (text := response.text) is None:
        return False
    elif need.is_for_page:
        # A page cannot mend its tool's result, and would only send it again.
        if json_size(text) > limits.SIGNAL_BYTES:
            text = f"It failed: its result is over {limits.SIGNAL_BYTES:,} bytes."
        await chat.answer(asked.id, text if text.strip() else "(no output)", by="the page", wait=0)
    else:
        await signed.answer(asked.id, text, by=caller.id, wait=0)
    return True
