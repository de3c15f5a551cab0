"""Carries out a chat's actions on Temporal, and hands each result back to its state."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from ..protocol.jobs import JobReport, report_of
from ..protocol.store_ops import Open, StoreRequest
from ..protocol.wire import Json
from ..protocol.work import CallResult, HooksRequest, SealRequest, StepRequest, StepResult
from . import activity_calls
from .state import actions, calls, effects, hooks, store_ops, turns
from .state.chat import ChatState
from .state.parts.outbox import Command, Send, StartChild

_TICK = timedelta(microseconds=1)


class Executor:
    def __init__(self, chat: ChatState, changed: Callable[[], None]) -> None:
        self._chat = chat
        self._changed = changed
        self._tasks: list[asyncio.Task[None]] = []
        self._cancellable: list[workflow.ActivityHandle[Json]] = []
        self._asked_in = 0
        self._asked_at: datetime = workflow.now()
        """Of the last store operation: its workflow task, by the history's length, and its time."""

    async def execute(self, action: actions.Work) -> None:
        """A store operation is done on return. Everything else goes on beside the chat's loop."""
        tuning = self._chat.tuning
        match action:
            case StoreRequest():
                await self._store_operation(action)
            case StepRequest():
                handle = activity_calls.step(action, tuning)
                self._cancellable = [] if action.stop else [handle]
                self._spawn(self._step(action, handle))
            case actions.RunCall(request, call):
                handle = activity_calls.call(request, call.tool, call.timeout, tuning)
                self._cancellable.append(handle)
                self._spawn(self._call(request.key, handle))
            case actions.CancelActivities():
                for handle in self._cancellable:
                    handle.cancel()
                self._cancellable = []
            case SealRequest():
                self._spawn(self._seal(action))
            case HooksRequest():
                self._spawn(self._hooks(action))
            case actions.SendCommands(commands):
                self._spawn(self._commands(commands))
            case actions.Deliver():
                self._spawn(self._deliver(action))
            case actions.Watch(ids):
                self._spawn(self._watch(ids))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def then_wake_the_loop() -> None:
            try:
                await work
            finally:
                self._changed()

        self._tasks.append(asyncio.create_task(then_wake_the_loop()))

    def raise_any_bug(self) -> None:
        """An error in a task must fail the workflow task, where it shows, and not vanish with the task."""
        done, self._tasks = [t for t in self._tasks if t.done()], [t for t in self._tasks if not t.done()]
        for task in done:
            task.result()

    async def _store_operation(self, request: StoreRequest) -> None:
        # A local activity adds its own duration to `workflow.now()`, a freeze included. The fence must not
        # see that, or a worker that thaws would seem up to date. So it gets the time as the task began,
        # and a tick more for each operation, which puts those of one task in order.
        length = workflow.info().get_current_history_length
        request.asked_at = self._asked_at + _TICK if self._asked_in == length() else workflow.now()
        try:
            result = await activity_calls.store_operation(request)
        except FailureError as error:
            store_ops.failed(self._chat, request, activity_calls.failure_of(error), workflow.now())
        else:
            store_ops.returned(self._chat, request, result, workflow.now())
            if isinstance(request.operation, Open):
                # Lets a client check its own store against the chat's, with no worker running.
                workflow.upsert_memo({"store": self._chat.store})
        self._asked_in, self._asked_at = length(), request.asked_at

    async def _step(self, request: StepRequest, handle: workflow.ActivityHandle[Json]) -> None:
        try:
            result = StepResult.model_validate(await handle)
        except (FailureError, asyncio.CancelledError) as error:
            turns.step_failed(self._chat, request, activity_calls.failure_of(error), workflow.now())
        else:
            turns.step_returned(self._chat, request, result, workflow.now())

    async def _call(self, key: str, handle: workflow.ActivityHandle[Json]) -> None:
        try:
            result = CallResult.model_validate(await handle)
        except (FailureError, asyncio.CancelledError) as error:
            calls.failed(self._chat, key, timed_out=activity_calls.timed_out(error))
        else:
            calls.returned(self._chat, result, workflow.now(), sealed=False)

    async def _seal(self, request: SealRequest) -> None:
        try:
            calls.returned(self._chat, await activity_calls.seal(request), workflow.now(), sealed=True)
        except FailureError:
            calls.seal_failed(self._chat, request.key)

    async def _hooks(self, request: HooksRequest) -> None:
        try:
            result = await activity_calls.hooks(request, self._chat.tuning)
        except FailureError as error:
            result = activity_calls.failure_of(error)
        hooks.ended(self._chat, result, workflow.now())

    async def _deliver(self, action: actions.Deliver) -> None:
        request, tuning = action.request, self._chat.tuning
        result = await activity_calls.deliver(request, tuning, without_end=action.without_end)
        hooks.delivery_ended(self._chat, request, result)

    async def _watch(self, ids: list[str]) -> None:
        for report in (await activity_calls.watch(ids, self._chat.tuning)).reports:
            effects.take_report(self._chat, report, workflow.now())
        self._chat.jobs.unwatch(ids)

    async def _commands(self, commands: list[Command]) -> None:
        """Commands to one workflow keep their order, and those to different ones run together."""

        async def in_order(to: str) -> None:
            for command in commands:
                if command.to == to:
                    await (self._send(command) if isinstance(command, Send) else self._start(command))

        await asyncio.gather(*(in_order(to) for to in dict.fromkeys(command.to for command in commands)))
        self._chat.outbox.sent()

    async def _send(self, command: Send) -> None:
        # The receiver may have ended, and then there is nobody to tell.
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(command.to).signal(command.signal, args=command.args)

    async def _start(self, command: StartChild) -> None:
        try:
            child = await workflow.start_child_workflow(
                command.workflow,
                command.input,
                id=command.to,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                static_summary=command.summary,
            )
        except WorkflowAlreadyStartedError:
            # The run before a reset started it. Without a handle, it has to be watched.
            self._chat.jobs.unwatch([command.to])
        except FailureError as error:
            self._lost(command.to, error)
        else:
            self._spawn(self._await_child(child))

    async def _await_child(self, child: workflow.ChildWorkflowHandle[Any, Any]) -> None:
        try:
            effects.take_report(self._chat, report_of(child.id, await child), workflow.now())
        except FailureError as error:
            self._lost(child.id, error)

    def _lost(self, id: str, error: FailureError) -> None:
        preview = f"Its workflow ended without a result ({error.cause or error}). Its outcome is unknown."
        effects.take_report(self._chat, JobReport(id=id, outcome="failed", preview=preview), workflow.now())
