"""The processes of a run, all on loopback, and the faults that befall them."""

import asyncio
import multiprocessing
import os
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

from tests.chaos.evidence import note
from tests.chaos.serving import serve
from tests.support.postgres import PostgresServer
from tests.support.servers import DevServer

FAULTS = ("kill_worker", "freeze_worker", "restart_temporal", "restart_postgres")
LONG_FREEZE = "freeze_worker_long"
# Past the 10 s after which Temporal gives a workflow task, and so its store operations, to another worker.
LONG_FREEZE_SECONDS = (15, 30)
HEARTBEAT_TIMEOUT = 3
TASK_QUEUE = "chaos"
# Nothing outside a woken worker shows when it has tried its late write, so it is given this long.
_LATE_WRITE_SECONDS = 3

# Imports are most of a worker's start. Done once, in a process that only forks, they leave the CPU to chats.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["anthropic", "psycopg", "wakeful.cli.serving", "wakeful.models.claude"])


class Worker:
    def __init__(self, env, log, fenced):
        self._env, self._log, self._fenced = env, log, fenced
        self.lock = asyncio.Lock()
        self.start()

    def start(self):
        self._log.touch()
        self._begins = self._log.stat().st_size
        self.process = _FORKS.Process(target=serve, args=(self._env, self._log, self._fenced), daemon=True)
        self.process.start()

    async def until_serving(self):
        """A worker that starts while a server is away exits, and a supervisor would start it again."""
        while b"serving" not in self._log.read_bytes()[self._begins :]:
            await asyncio.sleep(0.2)
            if self.process.exitcode is not None:
                self.start()

    def kill(self):
        self.process.kill()
        self.process.join()


class Cluster(ExitStack):
    def __init__(self, folder, model, workers, fenced):
        super().__init__()
        self.folder, self._model, self._count, self._fenced = folder, model, workers, fenced
        self.faults = Counter()
        self._restarting = {"temporal": asyncio.Lock(), "postgres": asyncio.Lock()}
        self._aiming = asyncio.Lock()
        # Held until a fault has locked its worker, or another fault could wake or kill one that is in a trap.
        self._choosing = asyncio.Lock()

    def start(self):
        self.temporal = self.enter_context(DevServer(self.folder, persistent=True))
        self.postgres = self.enter_context(PostgresServer())
        self.db = self.postgres.create_database()
        theirs = ("WAKEFUL_", "TEMPORAL_", "ANTHROPIC_", "COV")
        env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        env |= self._model.env | {
            "CHAOS_FOLDER": str(self.folder),
            "TEMPORAL_ADDRESS": self.temporal.address,
            "WAKEFUL_DB": self.db,
            "WAKEFUL_TASK_QUEUE": TASK_QUEUE,
            "WAKEFUL_HEARTBEAT_TIMEOUT": str(HEARTBEAT_TIMEOUT),
            "WAKEFUL_RETRY_DELAY": "0.1",
            "WAKEFUL_ROLLOVER_EVENTS": "50",
        }
        self.workers = []
        for number in range(self._count):
            self.workers.append(Worker(env, self.folder / f"worker-{number}.log", self._fenced))
            self.callback(self.workers[-1].kill)

    async def suffer(self, fault, random):
        """Returns once what was hit is back. Faults on different processes overlap."""
        if fault.startswith("restart"):
            name = fault.removeprefix("restart_")
            server = getattr(self, name)
            async with self._restarting[name]:
                self.count_one(fault)
                server.kill()
                await asyncio.sleep(random.uniform(0, 2))
                await asyncio.to_thread(server.start)
            return
        async with AsyncExitStack() as held:
            async with self._choosing:
                free = [each for each in self.workers if not each.lock.locked()]
                worker = random.choice(free or self.workers)
                await held.enter_async_context(worker.lock)
            if (code := worker.process.exitcode) is not None:
                raise RuntimeError(f"A worker exited by itself, with {code}. See its log in {self.folder}.")
            self.count_one(fault, pid=worker.process.pid)
            if fault == "kill_worker":
                worker.kill()
                worker.start()
                await worker.until_serving()
            else:
                os.kill(worker.process.pid, signal.SIGSTOP)
                # Long enough for its attempts to be given to others, so that it wakes as their rival.
                short = HEARTBEAT_TIMEOUT * random.uniform(1.2, 2.5)
                await asyncio.sleep(random.uniform(*LONG_FREEZE_SECONDS) if fault == LONG_FREEZE else short)
                os.kill(worker.process.pid, signal.SIGCONT)

    @asynccontextmanager
    async def frozen_by(self, trap, cause, random):
        """Await `cause()`, which leads a worker into the trap. It stays frozen until the block has ended.

        No other fault stops the late write that it then tries. These freezes take turns, so that
        the block has workers left.
        """
        async with self._aiming, AsyncExitStack() as held:
            async with self._choosing:
                trap.set()
                await cause()
                pid = await trap.until_sprung()
                [worker] = [each for each in self.workers if each.process.pid == pid]
                await held.enter_async_context(worker.lock)
            note(self.folder, "faults", fault="trap sprung", pid=pid)
            wakes_at = time.monotonic() + random.uniform(*LONG_FREEZE_SECONDS)
            try:
                yield
                await asyncio.sleep(wakes_at - time.monotonic())
                await held.enter_async_context(self._restarting["postgres"])
            finally:
                os.kill(pid, signal.SIGCONT)
            await asyncio.sleep(_LATE_WRITE_SECONDS)

    def count_one(self, fault, **details):
        self.faults[fault] += 1
        note(self.folder, "faults", fault=fault, **details)
