"""Pruning the store, and the Temporal Schedule that has it done."""

import time
from collections.abc import AsyncGenerator, Callable
from datetime import timedelta
from functools import partial

from sqlalchemy import Connection
from temporalio import activity
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleUpdate,
    WorkflowExecution,
)
from temporalio.service import RPCError, RPCStatusCode

from ..client.settings import Settings
from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.retention import PRUNE, RETENTION_WORKFLOW
from ..protocol.wire import Json
from ..store import endings, pruning, removal
from ..store.errors import WrongStore
from ..store.store import Store
from .attempts import attempting, log

_DAY = 86_400
_PATIENCE = timedelta(seconds=5)
_CUT_OFF = f"WorkflowType = '{CHAT_WORKFLOW}' AND ExecutionStatus IN ('Terminated', 'TimedOut', 'Failed')"


async def keep_schedule(temporal: Client, settings: Settings, store_id: str) -> None:
    """Make the Schedule match the settings. A worker that may not do so still serves its chats."""
    id = f"wakeful-retention-{settings.task_queue}-{store_id}"
    wanted = settings.keep_events_days is not None or settings.keep_closed_chats_days is not None
    action = ScheduleActionStartWorkflow(RETENTION_WORKFLOW, store_id, id=id, task_queue=settings.task_queue)
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=settings.prune_interval))])
    handle = temporal.get_schedule_handle(id)
    try:
        if not wanted:
            await handle.delete(rpc_timeout=_PATIENCE)
            return
        try:
            await temporal.create_schedule(id, Schedule(action, spec), rpc_timeout=_PATIENCE)
        except ScheduleAlreadyRunningError:
            # An operator's pause outlasts a deploy.
            await handle.update(
                lambda old: ScheduleUpdate(Schedule(action, spec, state=old.description.schedule.state)),
                rpc_timeout=_PATIENCE,
            )
    except RPCError as error:
        if wanted:
            log.warning("the retention schedule could not be set", schedule=id, error=error.message)


class Pruner:
    """It goes by the worker's settings, so a Schedule left from an earlier deploy deletes nothing."""

    def __init__(self, temporal: Client, settings: Settings, store: Callable[[], Store]) -> None:
        self._temporal = temporal
        self._settings = settings
        self._store = store

    @activity.defn(name=PRUNE)
    async def prune(self, store_id: str) -> Json:
        events = chats = 0
        async with attempting(""):
            if store_id != (store := self._store()).id:
                raise WrongStore(f"Store {store_id} is to be pruned, but this worker is on store {store.id}.")
            if (days := self._settings.keep_closed_chats_days) is not None:
                await self._note_terminations(store)
                chats = await self._prune_chats(store, time.time() - days * _DAY)
            if (days := self._settings.keep_events_days) is not None:
                events = await self._prune_events(store, time.time() - days * _DAY)
        log.info("pruned", events=events, chats=chats)
        return {"events": events, "chats": chats}

    async def _prune_events(self, store: Store, cutoff: float) -> int:
        total = 0
        async for id in _each(store, pruning.with_old_events, cutoff):
            while count := await store.database.write(lambda c, id=id: pruning.prune_events(c, id, cutoff)):
                total += count
        return total

    async def _note_terminations(self, store: Store) -> None:
        """Temporal forgets a closed workflow, often sooner than the store is to. So this is noted early."""
        try:
            async for run in self._temporal.list_workflows(_CUT_OFF):
                since = await store.read(lambda c, id=run.id: endings.open_since(c, id))
                # The listed run may have been followed by another, as after a reset.
                if since is not None and (latest := await self._latest(run.id)) and latest.close_time:
                    await store.database.write(
                        partial(
                            endings.mark_closed,
                            chat_id=run.id,
                            since=since,
                            ended=latest.close_time.timestamp(),
                        )
                    )
        except RPCError as error:
            log.warning("terminated chats could not be listed", error=error.message)

    async def _prune_chats(self, store: Store, cutoff: float) -> int:
        total = 0
        async for id in _each(store, pruning.long_closed, cutoff):
            family = await store.read(lambda c, id=id: removal.family(c, id))
            if not any([await self._is_running(each) for each in family]):
                total += await store.database.write(
                    lambda c, id=id: pruning.delete_if_untouched(c, id, cutoff)
                )
        return total

    async def _is_running(self, chat_id: str) -> bool:
        """A chat that has just been started again has not yet told the store."""
        return (latest := await self._latest(chat_id)) is not None and latest.close_time is None

    async def _latest(self, chat_id: str) -> WorkflowExecution | None:
        try:
            return await self._temporal.get_workflow_handle(chat_id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return None


async def _each(
    store: Store, page: Callable[[Connection, float, str], list[str]], cutoff: float
) -> AsyncGenerator[str]:
    ids = [""]
    while ids := await store.read(lambda c, after=ids[-1]: page(c, cutoff, after)):
        for id in ids:
            yield id
