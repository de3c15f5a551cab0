"""A user's own Temporal workflow or activity, as a tool."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, Unpack

from pydantic_core import to_jsonable_python
from temporalio import activity, workflow

from ..protocol import effects, limits
from ..protocol.errors import WakefulError
from ..protocol.status import Job
from ..protocol.wire import clip, json_size
from .context import ToolContext, new_job_id
from .policies import Policy
from .tools import Tool, tool

_ARGUMENT_BYTES = 1_500_000


def temporal_tool(
    target: type | Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    task_queue: str | None = None,
    **policy: Unpack[Policy],
) -> Tool:
    """A tool that runs a `@workflow.defn` class or an `@activity.defn` function as a job.

    The call waits for the result, for as long as it takes. With `background=True` it waits one second,
    and the result comes later. An activity is tried once, or three times if it is `idempotent`.

    `task_queue` is where it runs, by default the chat's. The other options are those of `@tool`.
    """
    kind, type_name, function = _definition(target)
    if task_queue is not None and policy.get("safe_to_rehearse"):
        raise ValueError(
            "A rehearsal has no worker on another task queue. Give this tool a stand-in instead."
        )
    timeout, background = policy.pop("timeout", None), policy.pop("background", None)
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    description = (
        description or inspect.getdoc(function) or (target.__doc__ and inspect.cleandoc(target.__doc__))
    )
    policy["background"] = False
    described = tool(function, name=name or type_name, description=description, **policy)
    signature = inspect.signature(function)
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
        raise TypeError(
            f'"{described.name}" cannot be a tool. Name each parameter, or take a list or a dict.'
        )

    async def start(ctx: ToolContext, arguments: dict[str, Any]) -> str:
        bound = signature.bind(**arguments)
        bound.apply_defaults()
        args = to_jsonable_python(bound.args)
        if json_size(args) > _ARGUMENT_BYTES:
            raise WakefulError("The arguments are over 1.5 MB, too large for Temporal.")
        job = Job(id=new_job_id(type_name), kind="workflow", name=type_name)
        unit = ctx._unit  # pyright: ignore[reportPrivateUsage]
        unit.add(
            effects.StartWorkflow(
                job=job,
                target=kind,
                args=unit.stash(args),
                task_queue=task_queue,
                timeout=seconds,
                idempotent=described.idempotent,
                preview=clip(str(args), limits.PREVIEW_CHARS),
            )
        )
        ctx.wait([job.id], timeout=1 if background else None)
        return f"Started as job {job.id}."

    # Recording an effect is safe to repeat, whatever the workflow or activity itself does.
    return replace(described, handler=start, idempotent=True, starts_jobs=bool(background))


def _definition(target: Any) -> tuple[Literal["workflow", "activity"], str, Callable[..., Any]]:
    if inspect.isclass(target):
        found = workflow._Definition.from_class(target)  # pyright: ignore[reportPrivateUsage]
        if found is not None and found.name:
            return "workflow", found.name, found.run_fn.__get__(object())  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    elif (defined := activity._Definition.from_callable(target)) and defined.name:  # pyright: ignore[reportPrivateUsage, reportUnknownMemberType]
        unbound = next(iter(inspect.signature(target).parameters), "") == "self"
        return "activity", defined.name, target.__get__(object()) if unbound else target
    raise TypeError("temporal_tool takes a class with @workflow.defn, or a function with @activity.defn.")
