"""Getting a prompt's reply through the `ask` update, whatever Temporal's limits and the chat's rollovers."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio.client import (
    WithStartWorkflowOperation,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateHandle,
    WorkflowUpdateRPCTimeoutOrCancelledError,
    WorkflowUpdateStage,
)
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.prompts import Reply
from ..protocol.wire import Json, json_size
from .connection import Connection
from .errors import ChatNotFound, InvalidInput, NoWorker, is_not_running

_FULL = (RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.FAILED_PRECONDITION)
_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.ABORTED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.UNKNOWN,
)


async def send_signal(
    connection: Connection, chat_id: str, start: Json | None, signal: str, *args: Any
) -> None:
    """At the chat's pace. With a `start`, it also starts the chat if need be."""
    await connection.pacer.admit(chat_id, json_size(args))
    if start is None:
        await connection.temporal.get_workflow_handle(chat_id).signal(signal, args=args)
        return
    await connection.temporal.start_workflow(
        CHAT_WORKFLOW,
        args=[start] if start else [],
        id=chat_id,
        task_queue=connection.settings.task_queue,
        priority=connection.priority_of(start),
        start_signal=signal,
        start_signal_args=args,
    )


class Asking:
    """One wait for one reply. Every request can be repeated, since a prompt's id never runs twice."""

    def __init__(
        self, connection: Connection, chat_id: str, start: Json, id: str, prompt: Json | None
    ) -> None:
        self._connection = connection
        self._chat_id = chat_id
        self._start = start
        self._id = id
        self._unsent = prompt
        self._accepted = False
        self._handle: WorkflowUpdateHandle[Any] | None = None

    async def reply(self) -> Reply:
        pause = 0.05
        while True:
            try:
                reply = await self._attempt()
            except RPCError as error:
                reply = await self._after(error)
            except WorkflowUpdateRPCTimeoutOrCancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from None
                reply = None
            except WorkflowUpdateFailedError as error:
                raise self._explain(error) from None
            if reply is not None and reply.outcome != "pending":
                return reply
            if reply is None:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, 2)

    async def _attempt(self) -> Reply:
        if self._handle is not None:
            # An update outlasts an outage, and a second one would only use up another of the ten.
            handle = self._handle
        elif self._accepted:
            # The prompt is safe now, so the wait outlasts a restart of the workers.
            handle = await self._update()
        else:
            try:
                handle = await self._connection.answered(self._update())
            except NoWorker as error:
                if self._unsent is None:
                    raise
                # An update that no worker has accepted is not recorded, but a signal is.
                await self._signal()
                raise self._queued(error) from None
        self._unsent, self._accepted, self._handle = None, True, handle
        result = await handle.result()
        self._handle = None
        return Reply.model_validate(result)

    async def _update(self) -> WorkflowUpdateHandle[Any]:
        temporal, accepted = self._connection.for_updates, WorkflowUpdateStage.ACCEPTED
        if self._unsent is None:
            chat = temporal.get_workflow_handle(self._chat_id)
            return await chat.start_update("ask", {"id": self._id}, wait_for_stage=accepted)  # pyright: ignore[reportUnknownMemberType]
        start: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(
            CHAT_WORKFLOW,
            args=[self._start] if self._start else [],
            id=self._chat_id,
            task_queue=self._connection.settings.task_queue,
            priority=self._connection.priority_of(self._start),
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
        try:
            return await temporal.start_update_with_start_workflow(  # pyright: ignore[reportUnknownMemberType]
                "ask", self._unsent, start_workflow_operation=start, wait_for_stage=accepted
            )
        except BaseException:
            # The SDK leaves its error in a future too, and asyncio would log that nobody read it.
            with suppress(BaseException):
                start._workflow_handle.exception()  # pyright: ignore[reportPrivateUsage]
            raise

    async def _signal(self) -> None:
        await send_signal(self._connection, self._chat_id, self._start, "prompt", self._unsent)
        self._unsent = None

    async def _signal_for_a_worker(self) -> None:
        """In place of an update that Temporal refused. Like one, it raises if there is no worker."""
        await self._signal()
        try:
            await self._connection.served(self._until_one_polls())
        except NoWorker as error:
            raise self._queued(error) from None
        self._accepted = True

    async def _until_one_polls(self) -> None:
        with suppress(RPCError):
            while not await self._connection.has_worker():  # noqa: ASYNC110 - Temporal has no event for it
                await asyncio.sleep(1)

    def _queued(self, error: NoWorker) -> NoWorker:
        return NoWorker(f'{error} Prompt "{self._id}" is queued, and will run then.')

    async def _after(self, error: RPCError) -> Reply | None:
        if error.status not in _PASSING:
            self._handle = None
        if error.status in _FULL:
            if self._unsent is not None:
                await self._signal_for_a_worker()
            return await self._query()
        if is_not_running(error):
            return None if self._unsent is not None else await self._from_closed_chat()
        if error.status not in _PASSING:
            raise error
        # The SDK retries both of these, and raises if the outage lasts.
        if self._unsent is not None:
            await self._signal_for_a_worker()
        elif not self._accepted:
            await self._connection.temporal.get_workflow_handle(self._chat_id).describe()
            self._accepted = True
        return None

    async def _query(self) -> Reply | None:
        with suppress(RPCError, WorkflowQueryFailedError):
            chat = self._connection.temporal.get_workflow_handle(self._chat_id)
            if found := await chat.query("wakeful.reply", self._id):
                return Reply.model_validate(found)
        return None

    async def _from_closed_chat(self) -> Reply | None:
        chat = self._connection.temporal.get_workflow_handle(self._chat_id)
        if (await chat.describe()).close_time is None:
            return None
        with suppress(NoWorker):
            if reply := await self._connection.answered(self._query()):
                return reply
        from ..store.chat import outcomes

        store = await self._connection.store()
        saved = await store.read(lambda connection: outcomes.replies(connection, self._chat_id, [self._id]))
        if self._id not in saved:
            raise ChatNotFound(f'Chat "{self._chat_id}" has ended, with no reply to prompt "{self._id}".')
        return saved[self._id]

    def _explain(self, error: WorkflowUpdateFailedError) -> Exception:
        if isinstance(error.cause, ApplicationError) and error.cause.type == "invalid_input":
            return InvalidInput(error.cause.message)
        return ChatNotFound(
            f'Chat "{self._chat_id}" was terminated before it replied. Ask again to resume it.'
        )
