"""A connection to Temporal and, once something needs it, to the store."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import Priority
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from ..protocol.wire import Json, clip
from .codec import converter_for, encrypting
from .errors import ChatNotFound, NoWorker, Unanswered, Unavailable, calling_temporal
from .pacing import Pacer
from .prometheus import serving_metrics
from .settings import Settings
from .unretried import without_update_retries
from .versions import Routing, routing_of

if TYPE_CHECKING:
    from ..store.store import Store

T = TypeVar("T")

_CONNECT_SECONDS = 10
ANSWER_SECONDS = 15
"""Temporal lists a worker for a minute after it was killed. One that is silent this long counts as dead."""


async def connect_to_temporal(settings: Settings | None = None, *, for_worker: bool = False) -> Client:
    """Connect as Temporal's own `TEMPORAL_*` variables and configuration file say.

    Only a client `for_worker` serves metrics, or every command would try to take their port.
    """
    settings = settings or Settings.load()
    try:
        config = ClientConfig.load_client_connect_config()
    except Exception as error:
        raise Unavailable(f"Temporal's settings cannot be read: {error}") from None
    address = config["target_host"] = config.get("target_host") or "localhost:7233"
    converter = converter_for(settings.keyring())
    runtime = serving_metrics(settings.metrics) if for_worker and settings.metrics else None
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await Client.connect(**config, data_converter=converter, runtime=runtime)
            await _check_namespace(client, address)
            return client
    except (RuntimeError, ValueError, TimeoutError) as error:
        # Without TLS, the cause is a page of Rust that says no more than this does.
        cause = f" ({clip(' '.join(str(error).split()), 300)})" if config.get("tls") and str(error) else ""
        raise Unavailable(
            f"Cannot reach Temporal at {address}{cause}. Start it with `wakeful dev`, or set "
            "TEMPORAL_ADDRESS (and TEMPORAL_API_KEY or TEMPORAL_TLS_* if it needs them)."
        ) from error


async def _check_namespace(client: Client, address: str) -> None:
    try:
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise Unavailable(
                f'Temporal at {address} has no namespace "{client.namespace}". '
                "Set TEMPORAL_NAMESPACE, or make it with `temporal operator namespace create`."
            ) from None
        if error.status == RPCStatusCode.UNAUTHENTICATED:
            raise Unavailable(
                f"Temporal at {address} refused the credentials. Check TEMPORAL_API_KEY or TEMPORAL_TLS_*."
            ) from None
        # Whoever may not describe a namespace may still be allowed to use it.


class Connection:
    def __init__(
        self, temporal: Client, settings: Settings, worker_timeout: float | None, store: "Store | None" = None
    ) -> None:
        self.temporal = encrypting(temporal, settings.keyring())
        self.settings = settings
        self._worker_timeout = worker_timeout
        self._store = store
        self._owns_store = store is None
        self.pacer = Pacer()
        self._opening = asyncio.Lock()
        self._routing: Routing | None = None

    @cached_property
    def for_updates(self) -> Client:
        return without_update_retries(self.temporal)

    async def store(self) -> "Store":
        async with self._opening:
            if self._store is None:
                from ..store.store import Store  # SQLAlchemy is slow to import, and sending needs none of it.

                self._store = await Store.open(self.settings.db, migrate=False, keys=self.settings.keyring())
            return self._store

    async def store_of(self, chat_id: str) -> "Store":
        """The store, if it is the one that the chat's workflow uses."""
        store = await self.store()
        if self._owns_store:
            with suppress(ChatNotFound), calling_temporal(chat_id):
                described = await self.temporal.get_workflow_handle(chat_id).describe()
                store.expect(await described.memo_value("store", store.id), chat_id)
        return store

    async def close(self) -> None:
        if self._store is not None and self._owns_store:
            await self._store.close()

    def priority_of(self, start: Json) -> Priority:
        """For a chat's start. Temporal passes it on to the chat's activities, children and later runs."""
        if not self.settings.fairness_keys:
            return Priority.default
        from ..store.chat.chats import owner_of

        return Priority(fairness_key=owner_of(start.get("caller")))

    async def has_worker(self) -> bool:
        """Whether a worker polls that Temporal gives tasks to, which it does not to every version."""
        self._routing = await routing_of(self.temporal, self.settings.task_queue)
        return self._routing.is_served

    async def answered(self, request: Awaitable[T]) -> T:
        """Await what a live worker answers at once, such as a query."""
        return await self.served(request, within=max(ANSWER_SECONDS, self._worker_timeout or 0))

    async def served(self, request: Awaitable[T], *, within: float = math.inf) -> T:
        """Await what only a worker can bring about, for as long as there is one."""
        deadline = time.monotonic() + within
        async with _running(request) as task:
            while not (await asyncio.wait([task], timeout=self._worker_timeout))[0]:
                if time.monotonic() >= deadline:
                    raise Unanswered(
                        f'No worker on task queue "{self.settings.task_queue}" answered in {within:g} s. '
                        "Start one with `wakeful worker FILE`."
                    )
                try:
                    found = await self.has_worker()
                except RPCError:
                    continue
                if not found and not task.done():
                    raise self.no_worker()
            return task.result()

    def no_worker(self) -> NoWorker:
        """Why `has_worker` last said no."""
        if (routing := self._routing) and routing.polling:
            return NoWorker(
                f'No worker of the current version is polling task queue "{self.settings.task_queue}". '
                f"Start one, or run `{routing.command_for(routing.polling[0])}`."
            )
        return NoWorker(
            f'No worker is polling task queue "{self.settings.task_queue}". '
            "Start one with `wakeful worker FILE`, or set WAKEFUL_TASK_QUEUE."
        )


@asynccontextmanager
async def _running(request: Awaitable[T]) -> AsyncGenerator[asyncio.Future[T]]:
    task = asyncio.ensure_future(request)
    try:
        yield task
    finally:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
