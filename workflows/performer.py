"""Carries out a chat's actions on Temporal, and hands each result back to its state."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from ..protocol.chores import ChoreRequest
from ..protocol.events import Warned
from ..protocol.jobs import JobReport, report_of
from ..protocol.wire import Json
from ..protocol.work import CallResult, HooksRequest, SealRequest, StepRequest, StepResult
from . import activity_calls
from .state import calls, chores, effects, plan, turns
from .state.chat import ChatState
from .state.outbox import Errand, Send, StartChild


class Performer:
    def __init__(self, chat: ChatState, changed: Callable[[], None]) -> None:
        self._chat = chat
        self._changed = changed
        self._tasks: list[asyncio.Task[None]] = []
        self._cancellable: list[workflow.ActivityHandle[Json]] = []

    async def perform(self, action: plan.Action) -> None:
        """A chore is done on return. Everything else goes on beside the chat's loop."""
        tuning = self._chat.tuning
        match action:
            case ChoreRequest():
                await self._chore(action)
            case StepRequest():
                handle = activity_calls.step(action, tuning)
                self._cancellable = [] if action.stop else [handle]
                self._spawn(self._step(action, handle))
            case plan.RunCall(request, call):
                handle = activity_calls.call(request, call.tool, call.timeout, tuning)
                self._cancellable.append(handle)
                self._spawn(self._call(request.key, handle))
            case plan.CancelActivities():
                for handle in self._cancellable:
                    handle.cancel()
                self._cancellable = []
            case SealRequest():
                self._spawn(self._seal(action))
            case HooksRequest():
                self._spawn(self._hooks(action))
            case plan.RunErrands(errands):
                self._spawn(self._errands(errands))
            case plan.Deliver():
                self._spawn(self._deliver(action))
            case plan.Watch(ids):
                self._spawn(self._watch(ids))
            case plan.Finish():
                pass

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

    async def _chore(self, request: ChoreRequest) -> None:
        try:
            result = await activity_calls.chore(request)
        except FailureError as error:
            chores.failed(self._chat, request, activity_calls.failure_of(error), workflow.now())
            return
        chores.returned(self._chat, request, result, workflow.now())
        if result.opened is not None:
            # Lets a client check its own store against the chat's, with no worker running.
            workflow.upsert_memo({"store": result.opened.store})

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
        chat = self._chat
        try:
            result = await activity_calls.hooks(request, chat.tuning)
        except FailureError as error:
            chat.outbox.note(Warned(message=f"Hooks did not run. {activity_calls.failure_of(error).message}"))
        else:
            effects.apply(chat, result.effects, workflow.now())
            if result.usage:
                chat.usage += result.usage
        chat.hooks_running, chat.progressed = False, True

    async def _deliver(self, action: plan.Deliver) -> None:
        if not await activity_calls.deliver(action.chat, self._chat.tuning):
            self._chat.delivery_due = True
        self._chat.delivering = False

    async def _watch(self, ids: list[str]) -> None:
        for report in (await activity_calls.watch(ids, self._chat.tuning)).reports:
            effects.take_report(self._chat, report, workflow.now())
        self._chat.watched.difference_update(ids)

    async def _errands(self, errands: list[Errand]) -> None:
        """Errands to one workflow keep their order, and those to different ones run together."""

        async def in_order(to: str) -> None:
            for errand in errands:
                if errand.to == to:
                    await (self._send(errand) if isinstance(errand, Send) else self._start(errand))

        await asyncio.gather(*(in_order(to) for to in dict.fromkeys(errand.to for errand in errands)))
        self._chat.outbox.sending = False

    async def _send(self, errand: Send) -> None:
        # The receiver may have ended, and then there is nobody to tell.
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(errand.to).signal(errand.signal, args=errand.args)

    async def _start(self, errand: StartChild) -> None:
        try:
            child = await workflow.start_child_workflow(
                errand.workflow,
                errand.input,
                id=errand.to,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                static_summary=errand.summary,
            )
        except WorkflowAlreadyStartedError:
            # The run before a reset started it. Without a handle, it has to be watched.
            self._chat.watched.discard(errand.to)
        except FailureError as error:
            self._lost(errand.to, error)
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
