"""A route for each control. It answers once Temporal has the signal."""

from typing import Annotated, Any, cast

import structlog
from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from ..client.arguments import AlarmFields
from ..client.receipts import refusal_of
from ..protocol import Receipt
from ..protocol.controls import Decision
from .backend import Controlled, Decidable, TheBackend, TheCaller, allow_longer, routes
from .bodies import (
    AbortBody,
    AnswerBody,
    CancelAlarmBody,
    ConfigureBody,
    DecideBody,
    DismissBody,
    HandOffBody,
    RemindBody,
    RewindBody,
    SetAlarmBody,
    SteerQueuedBody,
    SwitchBranchBody,
    WithdrawBody,
)
from .problems import Problem, Refusal
from .prompts import Key

router = routes("controls")

_log = structlog.get_logger(__name__)

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the chat to take it.")]
_STATUS_OF = {"taken": 200, "pending": 202, "unknown_id": 404, "too_late": 409}
_RECEIPTS: dict[int | str, dict[str, Any]] = {
    status: {
        "model": Receipt if status < 400 else Receipt | Problem,
        "description": f"A receipt of the kind `{kind}`.",
    }
    for kind, status in _STATUS_OF.items()
}


class AlarmSet(BaseModel):
    id: str


@router.post("/chats/{chat_id}/remind", status_code=204)
async def remind(chat: Controlled, caller: TheCaller, body: RemindBody) -> None:
    """Have something sent with the next step, in place of any reminder with that key."""
    caller.check_content(body.content)
    await chat.remind(body.key, body.content)


@router.post("/chats/{chat_id}/withdraw", status_code=204)
async def withdraw(chat: Controlled, body: WithdrawBody) -> None:
    """Take a queued prompt back."""
    await chat.withdraw(body.prompt_id)


@router.post("/chats/{chat_id}/abort", status_code=204)
async def abort(chat: Controlled, body: AbortBody | None = None) -> None:
    """End the running turn, or only the given prompt."""
    body = body or AbortBody()
    await chat.abort(body.prompt_id, reason=body.reason, force=body.force, jobs=body.jobs)


@router.post("/chats/{chat_id}/pause", status_code=204)
async def pause(chat: Controlled) -> None:
    """Hold the chat before its next step. Input still queues."""
    await chat.pause()


@router.post("/chats/{chat_id}/resume", status_code=204)
async def resume(chat: Controlled) -> None:
    """Lift a pause, or else carry on the turn that last failed or was aborted."""
    await chat.resume()


@router.post("/chats/{chat_id}/retry", status_code=204)
async def retry(chat: Controlled) -> None:
    """Take up at once the work that failed or that a budget held up, with any alarms that it dropped."""
    await chat.retry()


@router.post("/chats/{chat_id}/dismiss", status_code=204)
async def dismiss(chat: Controlled, body: DismissBody | None = None) -> None:
    """Clear the chat's attention, or only that of one kind or id. A closed chat stays closed."""
    body = body or DismissBody()
    await chat.dismiss(body.kind, id=body.id)


@router.post("/chats/{chat_id}/set_alarm", status_code=202)
async def set_alarm(chat: Controlled, body: SetAlarmBody, key: Key = None) -> AlarmSet:
    """Wake the chat at one time or repeatedly. The same id, or else the same Idempotency-Key, replaces."""
    return AlarmSet(id=await chat.set_alarm(**cast(AlarmFields, dict(body) | {"id": body.id or key})))


@router.post("/chats/{chat_id}/cancel_alarm", status_code=204)
async def cancel_alarm(chat: Controlled, body: CancelAlarmBody) -> None:
    await chat.cancel_alarm(body.id)


@router.post("/chats/{chat_id}/decide", status_code=204, responses=_RECEIPTS)
async def decide(
    request: Request,
    chat: Decidable,
    backend: TheBackend,
    caller: TheCaller,
    body: DecideBody,
    wait: Wait = 0,
) -> Response:
    """Answer an approval. `arguments` replaces the call's own. With `wait`, says which decision stands."""
    allow_longer(request, wait)
    decision = Decision(call_id=body.call_id, approve=body.approve, by=caller.id, approver=caller.is_approver)
    if why := await refusal_of(await backend.connection.store(), chat.id, decision):
        raise Refusal(403, "forbidden", f"Nothing changed: {why}.")
    receipt = await chat.decide(**dict(body), by=caller.id, approver=caller.is_approver, wait=wait)
    return _respond(receipt) if wait else Response(status_code=204)


@router.post("/chats/{chat_id}/answer", response_model=Receipt, responses=_RECEIPTS)
async def answer(
    request: Request, chat: Decidable, caller: TheCaller, body: AnswerBody, wait: Wait = 10
) -> Response:
    """Answer a question, and learn which answer stands."""
    allow_longer(request, wait)
    return _respond(await chat.answer(body.id, body.content, by=caller.id, wait=wait))


def _respond(receipt: Receipt) -> Response:
    return JSONResponse(receipt.model_dump(mode="json"), _STATUS_OF[receipt.kind])


@router.post("/chats/{chat_id}/rewind", status_code=204)
async def rewind(chat: Controlled, body: RewindBody) -> None:
    """Go on from the end of an earlier turn."""
    await chat.rewind(body.turn, state=body.state)


@router.post("/chats/{chat_id}/switch_branch", status_code=204)
async def switch_branch(chat: Controlled, body: SwitchBranchBody) -> None:
    """Go on from the end of a branch that a rewind has left."""
    await chat.switch_branch(body.number)


@router.post("/chats/{chat_id}/steer_queued", status_code=204)
async def steer_queued(chat: Controlled, body: SteerQueuedBody) -> None:
    """Have several queued prompts join the running turn."""
    await chat.steer_queued(*body.prompt_ids)


@router.post("/chats/{chat_id}/hand_off", status_code=204)
async def hand_off(chat: Controlled, backend: TheBackend, caller: TheCaller, body: HandOffBody) -> None:
    """Give the chat to another agent, of those that the gateway lets callers hand off to."""
    if not backend.may_hand_off(caller, body.agent):
        why = "Callers may not hand off to that agent. WAKEFUL_HANDOFF_AGENTS lists those that they may."
        raise Refusal(403, "forbidden", why)
    await chat.hand_off(body.agent)


@router.post("/chats/{chat_id}/configure", status_code=204)
async def configure(chat: Controlled, backend: TheBackend, caller: TheCaller, body: ConfigureBody) -> None:
    """Change settings from the next turn on, of those that the gateway lets callers set."""
    await chat.configure(**backend.permitted(caller, body.wire()))


@router.post("/chats/{chat_id}/close", status_code=204)
async def close(chat: Controlled) -> None:
    """End the workflow. The next prompt resumes the transcript."""
    await chat.close()


@router.delete("/chats/{chat_id}", status_code=204)
async def delete(chat: Controlled, caller: TheCaller) -> None:
    """Close the chat and delete its content from the store, but for what its forks still need."""
    await chat.delete()
    # Its acts have gone with it.
    _log.info("deleted a chat", chat=chat.id, by=caller.id)
