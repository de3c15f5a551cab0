"""The `status` query and listings, corrected for what a workflow cannot know of itself."""

import asyncio
from contextlib import suppress

from temporalio.client import WorkflowExecutionStatus, WorkflowQueryFailedError, WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from ..protocol.filters import ChatFilter
from ..protocol.status import ChatInfo, Status
from ..protocol.wire import clip
from . import attention
from .connection import Connection
from .errors import ChatNotFound, NoWorker, Unavailable, calling_temporal

_UNANSWERED = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
_PENDING = ("queue", "steering", "reminders", "alarms", "jobs", "approvals", "questions")


async def status_of(connection: Connection, chat_id: str) -> Status:
    status = await _as_the_workflow_has_it(connection, chat_id)
    if status.state == "closed":
        status.attention = await attention.of_ended(connection, chat_id, status.attention)
    return status


async def with_terminations(
    connection: Connection, chats: list[ChatInfo], which: ChatFilter
) -> list[ChatInfo]:
    """A terminated workflow had no chance to tell the store."""

    async def correct(chat: ChatInfo) -> None:
        with suppress(ChatNotFound), calling_temporal(chat.id):
            if not (await connection.temporal.get_workflow_handle(chat.id).describe()).close_time:
                return
        chat.state = "closed"

    # What needs attention is answered from the store alone, so also while Temporal is down.
    unsure = [] if which.attention else [chat for chat in chats if chat.state != "closed"]
    for start in range(0, len(unsure), 20):
        await asyncio.gather(*map(correct, unsure[start : start + 20]))
    return chats


async def _as_the_workflow_has_it(connection: Connection, chat_id: str) -> Status:
    while True:
        try:
            return await _query(connection, chat_id, QueryRejectCondition.NOT_COMPLETED_CLEANLY)
        except WorkflowQueryRejectedError as rejected:
            if rejected.status != WorkflowExecutionStatus.CONTINUED_AS_NEW:
                break
    # A terminated workflow answers as it stood at that moment, for ever.
    last = await _query(connection, chat_id, QueryRejectCondition.NONE)
    return last.model_copy(
        update={"state": "closed", "queued": 0, "retry_at": None, "can_resume": False}
        | {name: [] for name in _PENDING}
    )


async def _query(connection: Connection, chat_id: str, reject: QueryRejectCondition) -> Status:
    handle = connection.temporal.get_workflow_handle(chat_id)
    with calling_temporal(chat_id):
        try:
            return Status.model_validate(
                await connection.answered(handle.query("status", reject_condition=reject))
            )
        except WorkflowQueryFailedError as error:
            raise Unavailable(
                f'Workflow "{chat_id}" gave no status. Is it a chat? {clip(error.message, 300)}'
            ) from None
        except RPCError as error:
            if "failed state" in error.message:
                raise Unavailable(
                    f'Chat "{chat_id}" has no status until a worker completes its workflow task. After a '
                    "worker's crash that passes by itself; if it lasts, read the worker's log."
                ) from None
            if error.status not in _UNANSWERED:
                raise
            raise NoWorker(
                f'No worker on task queue "{connection.settings.task_queue}" answered. '
                "Start one with `wakeful worker FILE`."
            ) from None
