"""What a worker's activities share: agents, the store, caches and connections."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, cast

from temporalio.client import Client
from temporalio.common import MetricMeter

from ..agents.agent import Agent
from ..agents.mcp import McpPool
from ..client.codec import encrypting
from ..client.connection import Connection
from ..client.settings import Settings
from ..client.wakeful import Wakeful
from ..models import Model, ModelError
from ..protocol.errors import WakefulError
from ..protocol.work import Tuning
from ..store.store import Store
from .cache import Cache
from .masking import Mask
from .retention import keep_schedule
from .roster import Roster
from .slots import ToolSlots
from .telemetry import Telemetry

OWN_DEPS: Any = object()
"""In place of a value for `deps`: each agent's own are entered."""


def _opener(deps: Any) -> Any:
    return cast(Any, deps) if isinstance(deps, AbstractAsyncContextManager) else deps()


class Runtime:
    store: Store
    cache: Cache
    client: Wakeful
    mcp: McpPool

    def __init__(
        self,
        temporal: Client,
        agents: Sequence[Agent],
        settings: Settings,
        *,
        model: Model | None = None,
        deps: Any = OWN_DEPS,
    ) -> None:
        self.temporal = encrypting(temporal, settings.keyring())
        self.settings = settings
        self.roster = Roster(agents, settings.model, model)
        self.tuning = Tuning(
            rollover_events=settings.rollover_events,
            heartbeat_timeout=settings.heartbeat_timeout or None,
            watch_interval=settings.watch_interval,
            abort_grace=settings.abort_grace,
        )
        declared = [name for skill in self.roster.skills for name in skill.secrets]
        self.mask = Mask([os.environ.get(name, "") for name in (*declared, *Mask.ALWAYS)])
        self.model_slots = asyncio.Semaphore(settings.max_model_requests)
        self.tool_slots = ToolSlots(settings.max_tools)
        self._deps = deps
        self._running = False
        for each in self.roster.models:
            try:
                each.check()
            except ModelError as error:
                raise WakefulError(error.message) from None
        # Metrics are a setting of the client's runtime, so a client with none of its own exports none.
        exporter = temporal.service_client.config.runtime
        meter = exporter.metric_meter if exporter else MetricMeter.noop
        self.telemetry = Telemetry(self, meter) if exporter or settings.traces else None

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        """Open everything, unless an outer use has. That lets a command report a failure before it serves."""
        if self._running:
            yield
            return
        async with AsyncExitStack() as stack:
            self.store = await Store.open(self.settings.db, migrate=True, keys=self.settings.keyring())
            stack.push_async_callback(self.store.close)
            self.cache = Cache(self.store, self.settings.cache_megabytes)
            self.client = Wakeful(Connection(self.temporal, self.settings, None, self.store))
            self.mcp = await stack.enter_async_context(McpPool())
            for model in self.roster.models:
                stack.push_async_callback(model.aclose)
            if self.telemetry is not None and self.settings.traces:
                stack.push_async_callback(self.telemetry.start_tracing().close)
            await self._enter_deps(stack)
            await keep_schedule(self.temporal, self.settings, self.store.id)
            self._running = True
            stack.callback(setattr, self, "_running", False)
            yield

    async def _enter_deps(self, stack: AsyncExitStack) -> None:
        given = self._deps
        if isinstance(given, AbstractAsyncContextManager):
            given = await stack.enter_async_context(given)  # pyright: ignore[reportUnknownVariableType, reportUnknownArgumentType]
        entered: dict[int, Any] = {}
        for served in self.roster.served.values():
            deps = served.agent.deps
            if given is not OWN_DEPS:
                served.deps = given
            elif deps is not None:
                if id(deps) not in entered:
                    try:
                        entered[id(deps)] = await stack.enter_async_context(_opener(deps))
                    except Exception as error:
                        cause = self.mask.text(f"{type(error).__name__}: {error}")
                        raise WakefulError(
                            f'The deps of agent "{served.agent.name}" failed to open: {cause}'
                        ) from error
                served.deps = entered[id(deps)]
