"""Builds a plain Temporal worker that serves agents. Run as a script, it is `wakeful worker`."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # Or this folder's `models`, `agents` and `store` would hide a user's.
    from wakeful.cli import main

    sys.argv[1:1] = ["worker"]
    sys.exit(main())

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio.client import Client
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerDeploymentConfig
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from .activities.attempts import HEARTBEAT, longest_between_heartbeats
from .activities.cancellation import Cancellations
from .activities.definitions import Activities
from .activities.runtime.client_interceptor import ClientInterceptor
from .activities.runtime.runtime import Runtime
from .agents import Agent
from .client.settings import Settings
from .client.versions import logging_routing
from .fleet.plugin import fleet_plugin
from .fleet.workflows import Bulk, Erasure
from .models import Model
from .protocol.errors import WakefulError
from .retention.schedule import retention_plugin
from .retention.workflow import Retention
from .skills.peers import agreements
from .telemetry.observer import telemetry_for
from .telemetry.stuck_chats import stuck_chats_plugin
from .workflows.chat import Chat
from .workflows.jobs import BackgroundCall, Delivery, UserJob

__all__ = ["build_worker"]

WORKFLOWS: list[type] = [Chat, BackgroundCall, UserJob, Delivery, Retention, Bulk, Erasure]

# The sandbox would import these again for every run. None holds state that a run could change.
_PASSED_THROUGH = ("wakeful", "pydantic", "pydantic_core", "cronsim", "zoneinfo", "tzdata")

_agreements = cache(agreements)  # Its tools' schemas take longer to make than the rest of a worker.


def build_worker(
    client: Client,
    agents: Agent | Sequence[Agent],
    *,
    task_queue: str | None = None,
    db: str | None = None,
    model: Model | None = None,
    **options: Any,
) -> Worker:
    """Build a Temporal worker for these agents and their delegates.

    It opens the store and the agents' `deps` when it is run.

    Args:
        task_queue: The task queue to serve, in place of `WAKEFUL_TASK_QUEUE`.
        db: The store's URL, in place of `WAKEFUL_DB`.
        model: A model that answers for every agent, in place of its own.
        options: Arguments for `temporalio.worker.Worker`, such as your own `workflows` and `activities`.
    """
    settings = Settings.load(task_queue=task_queue, db=db)
    served = [agents] if isinstance(agents, Agent) else agents
    return worker_for(Runtime(client, served, settings, model=model), **options)


def sandbox(runner: Any = None) -> Any:
    if runner is not None and not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions if runner else SandboxRestrictions.default
    return SandboxedWorkflowRunner(restrictions=restrictions.with_passthrough_modules(*_PASSED_THROUGH))


def worker_for(runtime: Runtime, **options: Any) -> Worker:
    # A script can assign a task to any chat, and its deadline holds even if no agent here has the skill.
    settings, skills = runtime.settings, [*runtime.registry.skills, _agreements()]
    runtime.skills = skills
    plugin = SimplePlugin(
        "wakeful",
        workflows=[*WORKFLOWS, *{each: None for skill in skills for each in skill.workflows}],
        activities=[
            *Activities(runtime).all(),
            *{each: None for skill in skills for each in skill.activities},
        ],
        interceptors=[ClientInterceptor(runtime)],
        workflow_runner=sandbox,
        run_context=runtime.running,
    )
    defaults: dict[str, Any] = {
        "max_cached_workflows": settings.cached_chats,
        # How long a chat waits for the worker that has it cached, which may have died. The default is 10 s.
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=3),
        "max_heartbeat_throttle_interval": longest_between_heartbeats(settings.heartbeat_timeout),
        # A user's activity that runs as a job has no heartbeat timeout, and only its heartbeats can stop it.
        "default_heartbeat_throttle_interval": HEARTBEAT,
        "graceful_shutdown_timeout": timedelta(seconds=settings.drain_seconds),
        # An eager activity skips Temporal's backlog, which is where its keys count.
        "disable_eager_activity_execution": settings.fairness_keys,
    }
    waits = (runtime.tool_slots, runtime.model_slots, runtime.lines)
    if "tuner" not in options:
        # All that may run or wait in the worker still leaves slots for other work, and for a new caller's.
        running = settings.max_tools + settings.max_model_requests
        defaults["max_concurrent_activities"] = running + sum(each.room for each in waits) + 100
        # A worker that is short of CPU and takes a hundred tasks at once times them all out together.
        defaults["max_concurrent_workflow_tasks"] = min(20, settings.cached_chats)
    if slots := options.get("max_concurrent_activities"):
        for each in waits:
            each.room = min(each.room, slots // 4)
    # First, so that the others see a cancellation as they would see the SDK's.
    options["interceptors"] = [Cancellations(runtime), *options.get("interceptors", ())]
    plugins = [plugin, fleet_plugin(runtime), retention_plugin(runtime), stuck_chats_plugin(runtime)]
    if (telemetry := telemetry_for(runtime)) is not None:
        options["interceptors"].append(telemetry)
        plugins.append(SimplePlugin("wakeful.telemetry", run_context=telemetry.exporting))
    if "deployment_config" not in options:
        options["deployment_config"] = _deployment(settings)
    options["plugins"] = [
        *plugins,
        _routing_log(runtime, options["deployment_config"]),
        *options.get("plugins", ()),
    ]
    return Worker(runtime.temporal, task_queue=settings.task_queue, **(defaults | options))


async def until_started(worker: Worker, running: asyncio.Task[None]) -> None:
    """Wait until the worker polls, with its plugins started, or until the task that runs it has ended."""
    while not (worker.is_running or running.done()):  # noqa: ASYNC110 - the SDK has no event for it
        await asyncio.sleep(0.01)


def _deployment(settings: Settings) -> WorkerDeploymentConfig | None:
    name, build = settings.deployment_name, settings.build_id
    if name is None and build is None:
        return None
    if name is None or build is None:
        raise WakefulError("Set both WAKEFUL_DEPLOYMENT_NAME and WAKEFUL_BUILD_ID, or neither.")
    # Temporal would refuse each poll, long after the worker had said that it serves.
    if "." in name or ":" in name or name.startswith("__") or build.startswith("__"):
        raise WakefulError(
            'Temporal allows no "." or ":" in WAKEFUL_DEPLOYMENT_NAME, and no "__" at the start of that or '
            "of WAKEFUL_BUILD_ID."
        )
    # A chat can sleep for years. Pinned to a version, it would stall once that version's workers were gone.
    return WorkerDeploymentConfig(WorkerDeploymentVersion(name, build), True, VersioningBehavior.AUTO_UPGRADE)


def _routing_log(runtime: Runtime, deployment: WorkerDeploymentConfig | None) -> SimplePlugin:
    version = deployment.version if deployment and deployment.use_worker_versioning else None
    queue = runtime.settings.task_queue
    return SimplePlugin(
        "wakeful.routing", run_context=lambda: logging_routing(runtime.temporal, queue, version)
    )
