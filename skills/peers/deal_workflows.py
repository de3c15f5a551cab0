"""The workflow of a task or an agreement: a shell that takes acts, keeps one timer and publishes changes."""

import asyncio
import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from pydantic import ValidationError
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.service import RPCError, RPCStatusCode

from ...client import Wakeful, activity_client
from . import archive
from .agreement_state import AgreementState
from .deals import SYSTEM, Act, Deal, PendingDelivery, Refused
from .task_prompts import Fate, trace
from .task_state import TaskState

Json = dict[str, Any]
T = TypeVar("T")

_KINDS: dict[str, type[Deal]] = {"task": TaskState, "agreement": AgreementState}
_ROLLOVER_EVENTS = 200
_FIRST_LOOK = timedelta(seconds=2)
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=30))


def workflow_id(deal_id: str) -> str:
    return f"wakeful-{deal_id}"


async def nudge(client: Wakeful, deal_id: str, name: str, round: int = 0, *, chat: str | None = None) -> None:
    """Make an act of the system's, without waiting for it. A deal that has ended needs none."""
    act = Act(
        name=name, by=SYSTEM, key=f"{name}-{secrets.token_hex(8) if chat else round}", round=round, text=chat
    )
    try:
        await client.temporal.get_workflow_handle(workflow_id(deal_id)).signal("act", act.model_dump())
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def _deliver(client: Wakeful, delivery: PendingDelivery, to: str) -> None:
    if await client.chat(to).exists():  # Sending would start a deleted chat again.
        await client.chat(to).send(
            delivery.text, id=delivery.id, sender=delivery.sender, properties=delivery.properties
        )


@activity.defn(name="wakeful.publish")
async def publish(noun: str, state: Json, version: str, replaces: str | None) -> None:
    """Save first, so that whoever is woken reads what woke them. All of it can be done twice."""
    client, deal = activity_client(), _KINDS[noun].model_validate(state)
    await archive.save(client, deal, version, replaces)
    for delivery in deal.outbox:
        await asyncio.gather(*(_deliver(client, delivery, chat) for chat in delivery.to))
    if deal.ended and isinstance(deal, AgreementState):
        async for ids in archive.ids_in(client, f"under/{deal.id}"):
            await asyncio.gather(*(nudge(client, id, "orphan") for id in ids.values()))


class _Shell:
    def __init__(self, kind: type[Deal], start: Json) -> None:
        self._deal = kind.model_validate(start["deal"])
        self._version: str | None = start.get("version")
        self._published = self._deal.revision
        if not self._deal.revision:
            self._deal.begin(workflow.info().workflow_start_time)

    async def _serve(self) -> Json:
        deal = self._deal
        while True:
            deal.pass_time(workflow.now())
            if self._changed():
                await self._publish()
            elif not workflow.all_handlers_finished():
                await workflow.wait_condition(lambda: self._changed() or workflow.all_handlers_finished())
            elif deal.ended:
                return deal.model_dump(mode="json", include={"id", "state"})
            elif self._history_is_long():
                workflow.continue_as_new({"deal": deal.model_dump(mode="json"), "version": self._version})
            elif (look_at := self._look_at()) and look_at <= workflow.now():
                await self._look()
            else:
                await self._until_there_is_work()

    def _look_at(self) -> datetime | None:
        """When to see to something outside, if ever."""
        return None

    async def _look(self) -> None:
        pass

    def _changed(self) -> bool:
        return self._published < self._deal.revision

    def _history_is_long(self) -> bool:
        info = workflow.info()
        return info.get_current_history_length() >= _ROLLOVER_EVENTS or info.is_continue_as_new_suggested()

    async def _until_there_is_work(self) -> None:
        due = min(filter(None, (self._deal.due, self._look_at())), default=None)
        try:
            await workflow.wait_condition(
                lambda: self._changed() or self._history_is_long(), timeout=due and due - workflow.now()
            )
        except TimeoutError:
            assert due is not None
            self._deal.pass_time(due)
        except asyncio.CancelledError:
            self._deal.act(Act(name="cancel", by=SYSTEM, key="cancel"), workflow.now())

    async def _publish(self) -> None:
        deal = self._deal
        revision, sent, version = deal.revision, len(deal.outbox), archive.version(deal, workflow.now())
        running = workflow.start_activity(
            publish,
            args=[deal.noun, deal.model_dump(mode="json"), version, self._version],
            start_to_close_timeout=timedelta(seconds=60),
            retry_policy=_RETRY,
        )
        await self._outlast(running)
        del deal.outbox[:sent]
        self._published, self._version = revision, version

    async def _outlast(self, running: "asyncio.Task[T]") -> T:
        """Cancelling the workflow ends the deal, and not the activity."""
        while not running.done():
            try:
                await asyncio.shield(running)
            except asyncio.CancelledError:
                self._deal.act(Act(name="cancel", by=SYSTEM, key="cancel"), workflow.now())
        return running.result()

    def _take(self, act: Json) -> None:
        self._deal.pass_time(workflow.now())
        self._deal.act(Act.model_validate(act), workflow.now())

    @workflow.update(name="act")
    async def act(self, act: Json) -> str | None:
        """Returns why the act was refused, if it was, once the store shows the state that it met."""
        refusal = None
        try:
            self._take(act)
        except (Refused, ValidationError) as error:
            refusal = str(error)
        revision = self._deal.revision
        await workflow.wait_condition(lambda: self._published >= revision)
        return refusal

    @workflow.signal(name="act")
    def nudged(self, act: Json) -> None:
        with suppress(Refused, ValidationError):
            self._take(act)


@workflow.defn(name="wakeful.Task")
class TaskWorkflow(_Shell):
    @workflow.init
    def __init__(self, start: Json) -> None:
        super().__init__(TaskState, start)
        assert isinstance(self._deal, TaskState)
        self._task = self._deal
        self._traced = ""
        self._pause = _FIRST_LOOK
        self._next_look: datetime | None = None

    def _look_at(self) -> datetime | None:
        if self._traced != self._task.prompt_id:
            self._traced, self._pause = self._task.prompt_id, _FIRST_LOOK
            self._next_look = workflow.now() + self._pause
        return self._next_look

    async def _look(self) -> None:
        """Ever more rarely, so that a task which is queued for a month costs twenty looks."""
        task, fate = self._task, Fate(state="pending")
        running = workflow.start_activity(
            trace,
            args=[task.id, task.assignee, task.prompt_id, task.reminders],
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        with suppress(ActivityError):
            fate = Fate.model_validate(await self._outlast(running))
        self._pause *= 2
        self._next_look = workflow.now() + self._pause if fate.state == "pending" else None
        if fate.state in ("closed", "lost") and self._traced == task.prompt_id:
            name = "close" if fate.state == "closed" else "lose"
            task.act(Act(name=name, by=SYSTEM, key=name, text=fate.reason), workflow.now())

    @workflow.run
    async def run(self, start: Json) -> Json:
        return await self._serve()


@workflow.defn(name="wakeful.Agreement")
class AgreementWorkflow(_Shell):
    @workflow.init
    def __init__(self, start: Json) -> None:
        super().__init__(AgreementState, start)

    @workflow.run
    async def run(self, start: Json) -> Json:
        return await self._serve()
