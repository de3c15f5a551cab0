"""The activity that tells `on_reply`, `on_approval` and `on_attention` of what has happened."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from temporalio import activity

from ...agents.agent import OWN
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


async def deliver(runtime: Runtime, request: DeliveryRequest) -> list[str]:
    """Deliver what waits. Returns the queues whose hooks failed, if the workflow will retry each apart."""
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
    failures = await _Round(runtime, request, profile, loaded).run()
    if request.but is not None:
        return sorted(failures)
    if failures:
        delay = runtime.settings.retry_delay * 2 ** min(activity.info().attempt - 1, 20)
        raise try_again(" ".join(failures.values()), "hook_failed", min(delay, 300))
    await _clear_attention(runtime, request)
    return []


class _Round:
    """Empties each queue, or stops at its first failure. An agent's own three hooks never run at once."""

    def __init__(
        self, runtime: Runtime, request: DeliveryRequest, profile: Profile, loaded: LoadedAgent
    ) -> None:
        self._runtime, self._request, self._profile, self._loaded = runtime, request, profile, loaded
        self._failures: dict[str, str] = {}

    async def run(self) -> dict[str, str]:
        """Why each queue failed that did."""
        running: dict[str, asyncio.Task[None]] = {}
        try:
            while (groups := await self._due()) or running:
                for name in groups.keys() - running.keys():
                    running[name] = asyncio.create_task(self._deliver_first(groups[name]))
                await asyncio.wait(
                    running.values(), timeout=_LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for name in [name for name, task in running.items() if task.done()]:
                    running.pop(name).result()
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)
        return self._failures

    async def _due(self) -> dict[str, list[str]]:
        """The queues to work on, in groups that can be worked on at once."""
        request, groups = self._request, dict[str, list[str]]()
        for queue in await self._runtime.store.read(partial(deliveries.waiting, chat_id=request.id)):
            if request.only in (None, queue) and queue not in (*(request.but or ()), *self._failures):
                groups.setdefault(queue if "/" in queue else OWN, []).append(queue)
        return groups

    async def _deliver_first(self, queues: list[str]) -> None:
        chat = self._request
        delivery = await self._runtime.store.read(lambda c: deliveries.first(c, chat.id, queues))
        if delivery and (message := await self._call_hook(delivery)):
            self._failures[delivery.queue] = message
            await _raise_attention(self._runtime, chat, delivery, message)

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
