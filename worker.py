"""Builds a plain Temporal worker that serves agents. Run as a script, it is `wakeful worker`."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # Or this folder's `models`, `agents` and `store` would hide a user's.
    from wakeful.cli import main

    sys.argv[1:1] = ["worker"]
    sys.exit(main())

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from .activities.attempts import HEARTBEAT
from .activities.definitions import Activities
from .activities.lending import LendClient
from .activities.retention import Pruner
from .activities.runtime import Runtime
from .agents import Agent
from .client.settings import Settings
from .models import Model
from .skills.peers import agreements
from .workflows.chat import Chat
from .workflows.jobs import BackgroundCall, Delivery, UserJob
from .workflows.retention import Retention

__all__ = ["build_worker"]

WORKFLOWS: list[type] = [Chat, BackgroundCall, UserJob, Delivery, Retention]

# The sandbox would import these again for every run. None holds state that a run could change.
_PASSED_THROUGH = ("wakeful", "pydantic", "pydantic_core", "cronsim", "zoneinfo", "tzdata")


def build_worker(
    client: Client,
    agents: Agent | Sequence[Agent],
    *,
    task_queue: str | None = None,
    db: str | None = None,
    model: Model | None = None,
    **options: Any,
) -> Worker:
    """A worker for these agents and their delegates. It opens the store and `deps` when it is run.

    Args:
        task_queue: In place of `WAKEFUL_TASK_QUEUE`.
        db: In place of `WAKEFUL_DB`.
        model: In place of every agent's own.
        options: For `temporalio.worker.Worker`, such as your own `workflows` and `activities`.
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
    settings, skills = runtime.settings, [*runtime.roster.skills, agreements()]
    plugin = SimplePlugin(
        "wakeful",
        workflows=[*WORKFLOWS, *{each: None for skill in skills for each in skill.workflows}],
        activities=[
            *Activities(runtime).all(),
            Pruner(runtime.temporal, settings, lambda: runtime.store).prune,
            *{each: None for skill in skills for each in skill.activities},
        ],
        interceptors=[LendClient(runtime)],
        workflow_runner=sandbox,
        run_context=runtime.running,
    )
    defaults: dict[str, Any] = {
        "max_cached_workflows": settings.cached_chats,
        # How long a chat waits for the worker that has it cached, which may have died. The default is 10 s.
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=3),
        "max_heartbeat_throttle_interval": HEARTBEAT,
        "default_heartbeat_throttle_interval": HEARTBEAT,
        "graceful_shutdown_timeout": timedelta(seconds=settings.drain_seconds),
    }
    if "tuner" not in options:
        # Running tools, and as many that wait for a turn, still leave every step a slot.
        defaults["max_concurrent_activities"] = 2 * settings.max_tools + settings.max_model_requests + 100
        # A worker that is short of CPU and takes a hundred tasks at once times them all out together.
        defaults["max_concurrent_workflow_tasks"] = min(20, settings.cached_chats)
    if runtime.telemetry is not None:
        options["interceptors"] = [*options.get("interceptors", ()), runtime.telemetry]
    options["plugins"] = [plugin, *options.get("plugins", ())]
    return Worker(runtime.temporal, task_queue=settings.task_queue, **(defaults | options))
