"""The activity that tells `on_reply`, `on_approval` and `on_attention` of what has happened."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from temporalio import activity

from ...agents.agent import OWN
from ...agents.skill import DELIVERY_HOOKS
from ...protocol import limits
from ...protocol.events import Warned
from ...protocol.jobs import DELIVERY_WORKFLOW
from ...protocol.status import Approval, Attention
from ...protocol.transcript import Turn
from ...protocol.wire import clip
from ...protocol.work import ChatRef, DeliveryRequest
from ...store.chat import deliveries
from ...store.chat.attention import stored
from ...store.chat.deliveries import Delivery
from ...store.chat.transaction import ChatTransaction, read_row
from ...store.errors import StoreError, Superseded
from ..attempts import log, try_again
from ..runtime.cache import Profile
from ..runtime.registry import LoadedAgent
from ..runtime.runtime import Runtime
from ..store_ops import attention
from ..user_code.unit_of_work import UnitOfWork

# While one hook is slow, this is how soon another gets what is new for it.
_LOOK_SECONDS = 0.5
_SHARED_SECONDS = 1
# In a deploy, some workers may lack a skill for a while. After this long, it has been removed for good.
_MISSING_SKILL_SECONDS = 86_400


async def deliver(runtime: Runtime, request: DeliveryRequest) -> list[str]:
    """Deliver what waits. Returns the queues that the workflow is to give an activity each."""
    # It may have been retried for days, and the chat handed to another agent meanwhile.
    row = await runtime.store.read(partial(read_row, chat_id=request.id))
    profile = await runtime.cache.profile(
        request.model_copy(update={"settings": row.settings}) if row else request
    )
    if (loaded := runtime.registry.agents.get(profile.settings.agent or "")) is None:
        unknown = runtime.registry.unknown(profile.settings.agent, runtime.settings.task_queue).message
        queues = list(await runtime.store.read(partial(deliveries.waiting, chat_id=request.id)))
        if waiting := await runtime.store.read(lambda c: deliveries.first(c, request.id, queues)):
            await _raise_attention(runtime, request, waiting, unknown)
        raise try_again(unknown, "unknown_agent")
    work = _Round(runtime, request, profile, loaded)
    await work.run()
    if request.but is not None:
        return sorted(await work.unfinished())
    if work.failures:
        # What is new for any other queue that it covers waits for its next attempt too.
        longest = (
            30
            if request.only is None and sum(len(loaded.queues_for(each)) for each in DELIVERY_HOOKS) > 1
            else 300
        )
        delay = runtime.settings.retry_delay * 2 ** min(activity.info().attempt - 1, 20)
        raise try_again(" ".join(work.failures.values()), "hook_failed", min(delay, longest))
    await _clear_attention(runtime, request)
    return []


class _Round:
    """Works on all its queues at once, and on each until it is empty or its hook fails."""

    def __init__(
        self, runtime: Runtime, request: DeliveryRequest, profile: Profile, loaded: LoadedAgent
    ) -> None:
        self._runtime, self._request, self._profile, self._loaded = runtime, request, profile, loaded
        self.failures: dict[str, str] = {}
        self._seconds = defaultdict[str, float](float)

    async def run(self) -> None:
        running: dict[str, asyncio.Task[None]] = {}
        try:
            while (due := await self._waiting() - self._given_up) or running:
                for queue in due - running.keys():
                    running[queue] = asyncio.create_task(self._deliver_first(queue))
                await asyncio.wait(
                    running.values(), timeout=_LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for queue in [queue for queue, task in running.items() if task.done()]:
                    running.pop(queue).result()
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)

    async def unfinished(self) -> set[str]:
        return self._given_up and self._given_up & await self._waiting()

    @property
    def _given_up(self) -> set[str]:
        """What fails in a shared round is not tried again until that ends. So it leaves slow queues."""
        slow = (queue for queue, seconds in self._seconds.items() if seconds > _SHARED_SECONDS)
        return {*self.failures, *(slow if self._request.but is not None else ())}

    async def _waiting(self) -> set[str]:
        request = self._request
        queues = await self._runtime.store.read(partial(deliveries.waiting, chat_id=request.id))
        return {
            queue for queue in queues if request.only in (None, queue) and queue not in (request.but or ())
        }

    async def _deliver_first(self, queue: str) -> None:
        chat, began = self._request, time.monotonic()
        delivery = await self._runtime.store.read(lambda c: deliveries.first(c, chat.id, [queue]))
        if delivery and (message := await self._call_hook(delivery)):
            self.failures[queue] = message
            await _raise_attention(self._runtime, chat, delivery, message)
        self._seconds[queue] += time.monotonic() - began

    async def _call_hook(self, delivery: Delivery) -> str | None:
        """Returns why it failed, if it did."""
        runtime, chat = self._runtime, self._request
        # After a handoff, it is still for the agent that it was made for, if that is served.
        loaded = runtime.registry.agents.get(delivery.body.get("agent", ""), self._loaded)
        store, subject = runtime.store, _subject(chat, delivery)
        unit = UnitOfWork(
            runtime, loaded, chat, self._profile, subject.number if isinstance(subject, Turn) else 0
        )
        unit.takes_effects = False
        of_skill, _, name = delivery.queue.rpartition("/")
        try:
            hook = getattr(loaded.skills.get(of_skill or OWN), name, None)
            if hook and runtime.oversight.allows_hook(name, of_skill or loaded.agent.name, hook):
                await unit.call_hook(of_skill or OWN, hook, subject)
            elif of_skill and of_skill not in loaded.skills:
                if time.time() < delivery.body["at"] + _MISSING_SKILL_SECONDS:
                    raise LookupError("This worker's agent has no such skill.")
                unit.warn(
                    f'A delivery to {name} of "{of_skill}" is dropped, since the agent has no such skill.'
                )
        except StoreError:
            raise
        except Exception as error:
            whose = f' of "{of_skill}"' if of_skill else ""
            message = f"{name}{whose} failed, and will be tried again. {runtime.mask.error(error)}"
            log.warning(message)
            if activity.info().attempt == 1 and chat.only is None:
                with suppress(Superseded):
                    await store.write(chat, lambda tx: tx.emit(Warned(message=message)))
            return message
        await store.database.write(lambda connection: deliveries.remove(connection, chat.id, delivery.cursor))
        if unit.warnings:
            with suppress(Superseded):
                await store.write(chat, unit.commit)
        return None


def _subject(chat: ChatRef, delivery: Delivery) -> Turn | Approval | Attention:
    if "turn" in delivery.body:
        return Turn.model_validate(delivery.body["turn"])
    if "approval" in delivery.body:
        return Approval.model_validate({"chat_id": chat.id} | delivery.body["approval"])
    return Attention.model_validate(delivery.body["attention"])


def _chat_has_handed_over() -> bool:
    """An open chat raises and clears `delivery` itself. For a closed one, this activity does."""
    return activity.info().workflow_type == DELIVERY_WORKFLOW


async def _raise_attention(runtime: Runtime, chat: ChatRef, delivery: Delivery, message: str) -> None:
    is_due = activity.info().attempt >= limits.DELIVERIES_BEFORE_ATTENTION and "reported" not in delivery.body
    if not (is_due and _chat_has_handed_over()):
        return
    new = Attention(
        kind="delivery", id="hooks", since=datetime.now(UTC), message=clip(message, limits.ATTENTION_CHARS)
    )

    def write(tx: ChatTransaction) -> None:
        deliveries.mark_reported(tx, delivery)
        attention.edit(runtime, tx, lambda old: old if _others(old) != old else [*old, new])

    with suppress(Superseded):
        await runtime.store.write(chat, write)


async def _clear_attention(runtime: Runtime, chat: ChatRef) -> None:
    if not _chat_has_handed_over():
        return
    items = (await runtime.store.read(lambda connection: stored(connection, [chat.id])))[chat.id]
    if _others(items) != items:
        with suppress(Superseded):
            await runtime.store.write(chat, lambda tx: attention.edit(runtime, tx, _others))


def _others(items: list[Attention]) -> list[Attention]:
    return [item for item in items if item.kind != "delivery"]
