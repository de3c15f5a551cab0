"""Replays recorded histories on the installed workflows, as a worker would after an upgrade."""

import json
from collections.abc import AsyncGenerator, Sequence
from os import PathLike
from pathlib import Path

from google.protobuf.json_format import ParseError
from temporalio.client import Client, WorkflowHistory
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Replayer

from ..agents.remote_task import RemoteTask
from ..client import Chat, ChatNotFound
from ..client.codec import converter_for
from ..client.settings import Settings
from ..protocol.errors import WakefulError
from ..protocol.wire import clip
from ..skills.peers import agreements
from ..worker import WORKFLOWS, sandbox
from .servers import quiet_runtime


async def replay(
    source: Chat | str | PathLike[str], *, workflows: Sequence[type] = ()
) -> list[WorkflowHistory]:
    """Replay a chat with its rollovers and jobs, or a history file, or a folder of them.

    No model, tool or store is touched. Returns the histories, or raises `WakefulError` if any fails.

    Args:
        source: The chat, or the path. A file holds what `temporal workflow show -o json` prints.
        workflows: Your own workflow classes, if the histories have any.
    """
    if isinstance(source, Chat):
        temporal = source._connection.temporal  # pyright: ignore[reportPrivateUsage]
        histories, converter = await _fetch(temporal, source.id), temporal.data_converter
        if not histories:
            raise ChatNotFound(f'Temporal has no history of chat "{source.id}".')
    else:
        histories, converter = _read(Path(source)), converter_for(Settings.load().keyring())

    async def each() -> AsyncGenerator[WorkflowHistory]:
        for history in histories:
            yield history

    replayer = Replayer(
        workflows=[*dict.fromkeys((*WORKFLOWS, RemoteTask, *agreements().workflows, *workflows))],
        workflow_runner=sandbox(),
        data_converter=converter,
        runtime=quiet_runtime(),
    )
    async with replayer.workflow_replay_iterator(each()) as results:
        failures = [
            f'"{result.history.workflow_id}", run {result.history.run_id}: {clip(str(failure), 500)}'
            async for result in results
            if (failure := result.replay_failure)
        ]
    if failures:
        if any("is not registered" in failure for failure in failures):
            failures[-1] += "\nPass your own workflows as workflows=[...]."
        raise WakefulError(
            f"{len(failures)} of {len(histories)} histories do not replay:\n" + "\n".join(failures)
        )
    return histories


async def _fetch(temporal: Client, id: str) -> list[WorkflowHistory]:
    """The runs that Temporal still keeps, oldest first, and then those of their children."""
    runs: list[WorkflowHistory] = []
    run_id = None
    while run_id != "":
        try:
            runs.insert(0, await temporal.get_workflow_handle(id, run_id=run_id).fetch_history())
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            break
        run_id = runs[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    children = {
        event.child_workflow_execution_started_event_attributes.workflow_execution.workflow_id: None
        for run in runs
        for event in run.events
    }
    return runs + [run for child in children if child for run in await _fetch(temporal, child)]


def _read(path: Path) -> list[WorkflowHistory]:
    files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
    if not files or not path.exists():
        raise WakefulError(f"There is no history at {path}. For a chat, pass the chat itself, not its id.")
    return [_parse(file) for file in files]


def _parse(file: Path) -> WorkflowHistory:
    try:
        events = WorkflowHistory.from_json("", json.loads(file.read_bytes())).events
        if not events or not events[0].HasField("workflow_execution_started_event_attributes"):
            raise ValueError("it does not begin with a workflow's start")
    except (ValueError, TypeError, AttributeError, ParseError) as error:
        raise WakefulError(
            f"{file} is not a history ({clip(str(error), 200)}). "
            "Write one with `temporal workflow show -w ID -o json`."
        ) from None
    return WorkflowHistory(
        events[0].workflow_execution_started_event_attributes.workflow_id or file.stem, events
    )
