"""Starts Temporal's local servers: the dev server, tuned for chats, and the time-skipping one."""

import asyncio
import json
from functools import cache
from pathlib import Path

from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.testing import WorkflowEnvironment

from .binaries import ServerError, temporal_cli, time_skipping_binary
from .processes import HOST, ServerProcess, free_port

_TUNING = {
    # The server reads its task queues 20 times a second at most, which adds up to 50 ms to every hop.
    "history.transferProcessorMaxPollRPS": 2000,
    "history.timerProcessorMaxPollRPS": 2000,
    # No timer or retry fires sooner than this, and the default is a second.
    "history.timerProcessorMaxTimeShift": "10ms",
    # A run that rolls over within a second of its start would otherwise wait out that second.
    "history.workflowIdReuseMinimalInterval": "0s",
    # A run that has just closed would otherwise be deleted a minute or so after an erasure asks for it.
    "history.transferProcessorEnsureCloseBeforeDelete": False,
    # An activity goes straight back to the worker that scheduled it.
    "system.enableActivityEagerExecution": True,
    # With one partition, a task never waits in one while the pollers wait in another.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}


class DevEnvironment(WorkflowEnvironment):
    """A running dev server, with a client connected to it."""

    def __init__(self, client: Client, process: ServerProcess) -> None:
        super().__init__(client)
        self.address = client.service_client.config.target_host
        self._process = process

    async def shutdown(self) -> None:
        await asyncio.to_thread(self._process.stop)


async def start_dev_server(
    *,
    port: int | None = None,
    ui_port: int | None = None,
    database: Path | None = None,
) -> DevEnvironment:
    """Starts a dev server: on a free port, with no web UI and in memory, unless told otherwise.

    Raises:
        ServerError: A port is taken, the Temporal CLI cannot be had, or the server does not start.
    """
    port = port or free_port()
    # WorkflowEnvironment.start_local would leave the server in our process group, where the Ctrl-C
    # that aborts a turn kills it.
    launch = asyncio.create_task(asyncio.to_thread(launch_dev_server, port, ui_port, database))
    try:
        process = await asyncio.shield(launch)
        return DevEnvironment(await Client.connect(f"{HOST}:{port}"), process)
    except BaseException:
        # A thread cannot be cancelled, so see the launch through and undo it.
        (await launch).kill()
        raise


def launch_dev_server(port: int, ui_port: int | None = None, database: Path | None = None) -> ServerProcess:
    """Starts the dev server's process, and blocks until it serves."""
    flags = ["--ip", HOST, "--port", str(free_port(port)), "--log-level", "error"]
    flags += ["--ui-port", str(free_port(ui_port))] if ui_port else ["--headless"]
    for key, value in _TUNING.items():
        flags += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
    try:
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
            flags += ["--db-filename", str(database), "--sqlite-pragma", "journal_mode=wal"]
        process = ServerProcess([temporal_cli(), "server", "start-dev", *flags])
    except OSError as error:
        raise ServerError(f"The temporal server could not start: {error}") from error
    # The banner comes once the server has passed its own health check.
    process.wait_until(lambda output: "Server: " in output)
    return process


@cache
def quiet_runtime() -> Runtime:
    """Temporal's usual logging, less each worker's warning about the test server's heartbeats."""
    levels = {
        "temporalio": "WARN",
        "temporalio_sdk_core::worker": "ERROR",
        "temporalio_sdk_core::worker::workflow": "WARN",
        "temporalio_sdk_core::worker::activities": "WARN",
    }
    wanted = ",".join(["ERROR", *(f"{target}={level}" for target, level in levels.items())])
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(wanted)), worker_heartbeat_interval=None)


async def start_time_skipping_server() -> WorkflowEnvironment:
    """Starts Temporal's test server, whose clock a test can move forward.

    Raises:
        ServerError: The server is not installed and cannot be downloaded, or does not start.
    """
    try:
        return await WorkflowEnvironment.start_time_skipping(
            runtime=quiet_runtime(),
            test_server_existing_path=time_skipping_binary(),
        )
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise ServerError(
            f"Temporal's time-skipping server could not start ({cause}). "
            "Without internet access, put a `temporal-test-server` program on PATH."
        ) from error
