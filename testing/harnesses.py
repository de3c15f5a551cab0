"""A whole Wakeful in one process, on a clock that a test can move."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from ..activities.runtime.oversight import Oversight
from ..activities.runtime.runtime import OWN_DEPS, Runtime
from ..agents import Agent
from ..client import Chat, Wakeful
from ..client.arguments import StartFields
from ..client.connection import Connection
from ..client.settings import Settings
from ..models import Model
from ..protocol.errors import WakefulError
from ..worker import until_started, worker_for
from .clients import WatchedWakeful
from .clock import Clock
from .crashes import Crash, Mortal, Point
from .resending import resending
from .scripted import Script, ScriptedModel
from .servers import start_time_skipping_server
from .workload import Workload

_ONLY_ACTIVITIES = SimplePlugin("wakeful.testing", workflows=lambda _: [])


class Harness:
    """A whole Wakeful in one process, on a clock that a test can move. Get one from `harness`."""

    client: Wakeful
    """A client that is connected to the harness's server and store."""

    def __init__(
        self,
        environment: WorkflowEnvironment,
        settings: Settings,
        agents: Sequence[Agent],
        model: Model | None,
        deps: Any,
        options: dict[str, Any],
        patience: float = 60,
    ) -> None:
        self._environment = environment
        self._temporal = environment.client
        self._patience = patience
        self._workload = Workload()
        self._clock: Clock | None = None
        if environment.supports_time_skipping:
            self._temporal = resending(environment.client)
            self._clock = Clock(environment.client, self._workload, patience)
        self._agents = agents
        self._deps = deps
        self._oversight: Oversight = options.pop("_oversight", Oversight())
        self._options = options
        self._worker = AsyncExitStack()
        self._workflow_worker = AsyncExitStack()
        self._lasting: Runtime | None = None
        self._skill_workflows: set[type] = set()
        self._changing = asyncio.Lock()
        self._crashes: list[Crash] = []
        self._planned: list[Crash] = []
        self.settings = settings
        """The worker's settings, such as its `task_queue` and `db`."""
        self.model = model
        """The model that answers for every agent, if the harness was given one."""

    def chat(self, id: str | None = None, **start: Unpack[StartFields]) -> Chat:
        """Return a handle on a chat, as `Wakeful.chat` does, with a new id if none is given."""
        return self.client.chat(id or f"chat-{secrets.token_hex(6)}", **start)

    async def now(self) -> datetime:
        """Return the time on the test's clock."""
        return await self._environment.get_current_time()

    async def advance(self, duration: float | timedelta) -> None:
        """Move the clock on, by seconds or a timedelta. Turns that fall due on the way run at their own time.

        A tool can await this too, to take that long while the test advances.
        """
        span = duration if isinstance(duration, timedelta) else timedelta(seconds=duration)
        await (self._clock.advance(span) if self._clock else self._environment.sleep(span))

    def crash_at(self, point: Point, *, tool: str | None = None, skip: int = 0) -> Crash:
        """Kill the worker when a chat next gets to this point, and start a fresh one.

        Several crashes come in the order given. One that never comes is an error as the harness ends.

        Args:
            point: Where to crash. `in_step` loses the model's answer, and `after_tool` a tool's result.
                `after_step` and `before_tool` lose only the worker.
            tool: Crash only at a call of this tool.
            skip: Let the point pass this many times first.
        """
        self._crashes.append(crash := Crash(point, tool, skip))
        self._planned.append(crash)
        return crash

    async def stop_worker(self) -> None:
        """Stop the worker at once, cancelling what it runs. Signals still queue."""
        async with self._changing, self._clock.changing_workers() if self._clock else nullcontext():
            await self._stop()

    async def start_worker(self, agents: Agent | Sequence[Agent] | None = None) -> None:
        """Start a fresh worker in place of the last, with other agents if a deploy is being tested."""
        async with self._changing, self._clock.changing_workers() if self._clock else nullcontext():
            await self._stop()
            self._agents = _listed(agents) if agents else self._agents
            await self._start()

    async def _stop(self) -> None:
        await self._worker.aclose()
        self._workload.worker_stopped()
        if self._clock and self._workload.stopped:
            await self._clock.fail_lost_attempts()

    async def _start(self) -> None:
        runtime = await self._open(self._worker, self._deps)
        mortal = Mortal(runtime, self._planned, self.start_worker)
        options = dict(self._options)
        options["interceptors"] = [mortal, *options.get("interceptors", ())]
        if self._clock:
            await self._keep_workflows_served(runtime)
            options["plugins"] = [*options.get("plugins", ()), _ONLY_ACTIVITIES]
            options["interceptors"].insert(0, self._workload)
            options["identity"] = self._workload.worker_started(
                options.get("identity") or self._temporal.identity
            )
        await self._run(self._worker, worker_for(runtime, **options))

    async def _keep_workflows_served(self, current: Runtime) -> None:
        """This server sends a chat's queries to the worker that last had it, even one that has stopped.

        So the workflows, which hold nothing of an agent's, have a worker that outlasts the others.
        """
        needed = {each for skill in current.registry.skills for each in skill.workflows}
        if self._lasting is None or not needed <= self._skill_workflows:
            await self._workflow_worker.aclose()
            self._lasting, self._skill_workflows = await self._open(self._workflow_worker, None), needed
            await self._run(
                self._workflow_worker, worker_for(self._lasting, no_remote_activities=True, **self._options)
            )
        self._lasting.registry = current.registry

    async def _open(self, stack: AsyncExitStack, deps: Any) -> Runtime:
        runtime = Runtime(self._temporal, self._agents, self.settings, model=self.model, deps=deps)
        runtime.oversight = self._oversight
        await stack.enter_async_context(runtime.running())
        return runtime

    async def _end(self, error: type[BaseException] | None, *_: object) -> None:
        missed = self._planned.copy()
        self._planned.clear()
        try:
            await asyncio.gather(*(crash for crash in self._crashes if crash not in missed))
        finally:
            async with self._workflow_worker, self._changing:
                await self._worker.aclose()
        if missed and error is None:
            raise missed[0].missed()

    async def _run(self, stack: AsyncExitStack, worker: Worker) -> None:
        running = asyncio.create_task(worker.run())

        async def stop() -> None:
            stopping = asyncio.create_task(worker.shutdown())
            seconds = self.settings.drain_seconds + self._patience
            try:
                if not (await asyncio.wait([running], timeout=seconds))[0]:
                    raise WakefulError(
                        f"The worker did not stop in {seconds:g} s. Does a tool or hook ignore cancellation?"
                    )
                running.result()
            finally:
                stopping.cancel()

        stack.push_async_callback(stop)
        await until_started(worker, running)

    async def _begin(self, stack: AsyncExitStack, start: datetime | None) -> None:
        if start is not None:
            if (ahead := start - await self.now()) < timedelta(0):
                raise ValueError(f"start={start.isoformat()} has passed, and the clock only moves forward.")
            await self.advance(ahead)
        stack.push_async_exit(self._end)
        await self.start_worker()
        connection = Connection(self._temporal, self.settings, None)
        stack.push_async_callback(connection.close)
        self.client = WatchedWakeful(connection, self._clock) if self._clock else Wakeful(connection)


def _settings(given: dict[str, Any]) -> Settings:
    """None turns off a setting that is off by default, whatever the environment says."""
    optional = [name for name, field in Settings.model_fields.items() if field.default is None]
    off = [name for name in optional if name in given and given[name] is None]
    return Settings.load(**given).model_copy(update=dict.fromkeys(off))


def _listed(agents: Agent | Sequence[Agent]) -> Sequence[Agent]:
    return [agents] if isinstance(agents, Agent) else agents


@asynccontextmanager
async def harness(
    agents: Agent | Sequence[Agent],
    *,
    model: Model | Script | None = None,
    deps: Any = OWN_DEPS,
    temporal: Client | None = None,
    db: str | None = None,
    settings: dict[str, Any] | None = None,
    start: datetime | None = None,
    patience: float = 60,
    **options: Any,
) -> AsyncGenerator[Harness]:
    """Start a time-skipping server, a worker, a store and a client for a test, and remove them at its end.

    Args:
        model: The model that answers for every agent. A list or a function is a `ScriptedModel`'s script.
        deps: The value of `ctx.deps`, or an async context manager that gives it, in place of the agents' own.
        temporal: A client of a real server to use instead. `advance` then really waits.
        db: The URL of a store to use instead of a new SQLite file.
        settings: Worker settings by name, such as `{"rollover_events": 1}` for `WAKEFUL_ROLLOVER_EVENTS`.
        start: A future time, with its zone, at which the clock begins.
        patience: After this many real seconds in which nothing happens, a wait fails and says what for.
        options: Arguments for `temporalio.worker.Worker`, such as your own `workflows` and `activities`.
    """
    if start is not None and (not isinstance(start, datetime) or start.utcoffset() is None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ValueError("start= takes a datetime with a zone, such as datetime(2040, 3, 1, tzinfo=UTC).")
    if start is not None and temporal is not None:
        raise ValueError("start= cannot go with temporal=, since a real server's clock cannot be moved.")
    if not patience > 0:
        raise ValueError("patience= takes a number of seconds above zero.")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="wakeful-")))
        given: dict[str, Any] = {
            "db": db or f"sqlite:///{folder / 'store.db'}",
            "task_queue": f"wakeful-{secrets.token_hex(4)}",
            "drain_seconds": 0,
            "retry_delay": 0.01,
        }
        if temporal is None:
            start_server = options.pop("_start_server", start_time_skipping_server)
            environment: WorkflowEnvironment = await stack.enter_async_context(await start_server())
            # Otherwise waiting for any workflow's result would let the clock run free.
            stack.enter_context(environment.auto_time_skipping_disabled())
            # A skip would miss heartbeats by the hour, and play out every retry of a watch on the way.
            given |= {"heartbeat_timeout": 0, "watch_interval": 6 * 3600}
            # A rollover can cost half a second on this server, and no test waits for a replay.
            given |= {"rest_rollover_events": 20_000}
        else:
            environment = WorkflowEnvironment.from_client(temporal)
        if model is not None and not isinstance(model, Model):
            model = ScriptedModel(model)
        loaded = _settings(given | (settings or {}))
        made = Harness(environment, loaded, _listed(agents), model, deps, options, patience)
        await made._begin(stack, start)  # pyright: ignore[reportPrivateUsage]
        yield made
