"""An agent somewhere else, reached over A2A, as a delegate."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from temporalio import activity

from ..protocol import effects, limits
from ..protocol.errors import WakefulError
from ..protocol.prompts import Prompt
from ..protocol.status import Job
from ..protocol.wire import Json, clip, json_size
from .remote_task import REMOTE_WORKFLOW, RemoteJob, RemoteRequest, RemoteTask, activity_name
from .unit_of_work import UnitOfWork


@dataclass(frozen=True, eq=False)
class RemoteAgent:
    """An agent on another server, reached over A2A, for `Agent(delegates=[...])`."""

    name: str
    url: str
    """Where its agent card is published, with or without the card's own path."""
    _: KW_ONLY
    description: str = ""
    """What the agent is good for. Agents that can delegate to it read this."""
    token: str | Callable[[], str | Awaitable[str]] | None = field(default=None, repr=False)
    """A bearer token, or a function that is called for one before each request."""
    timeout: float | timedelta = timedelta(days=1)
    """How long a task may take before it is cancelled, in seconds or as a timedelta."""
    safe_to_rehearse: bool = False
    """Whether its tasks change nothing, so that a rehearsal really sends them."""

    def __post_init__(self) -> None:
        url = urlsplit(self.url.strip())
        if not 0 < len(self.name.strip()) <= limits.NAME_CHARS or url.scheme not in ("http", "https"):
            raise ValueError('Give a name and a URL, as in RemoteAgent("legal", "https://legal.example").')
        if not url.hostname or "@" in url.netloc:
            raise ValueError(f'The URL of "{self.name}" needs a host, and no credentials. Use token=.')
        if not 0 < self._seconds <= limits.HORIZON.total_seconds():
            raise ValueError(f'The timeout of "{self.name}" is seconds or a timedelta, above 0.')
        if find_spec("a2a") is None:
            raise WakefulError("RemoteAgent needs Wakeful's `gateway` extra. Install it.")

    @property
    def _seconds(self) -> float:
        return self.timeout.total_seconds() if isinstance(self.timeout, timedelta) else self.timeout

    def start(self, unit: UnitOfWork, job_id: str, task: Prompt) -> str:
        """Record the effect that begins a delegation. `Context.delegate` calls this."""
        if (
            any(block["type"] != "text" for block in task.content)
            or json_size(task.text) > limits.SIGNAL_BYTES
        ):
            raise WakefulError(f"A remote agent's task must be text, of at most {limits.SIGNAL_BYTES} bytes.")
        job = RemoteJob(agent=self.name, id=job_id, text=task.text, timeout=self._seconds)
        job.chat = unit.chat_id if unit.asks_people else None
        unit.add_delegation(
            effects.StartWorkflow(
                job=Job(id=job_id, kind="workflow", name=REMOTE_WORKFLOW),
                target="workflow",
                args=unit.stash([job.wire()]),
                preview=clip(task.text, limits.PREVIEW_CHARS),
            )
        )
        return job_id

    @property
    def workflows(self) -> list[type]:
        return [RemoteTask]

    @property
    def activities(self) -> list[Callable[..., Any]]:
        return [self._activity]

    @cached_property
    def _activity(self) -> Callable[..., Any]:
        """It holds the token, which therefore never travels through Temporal."""

        @activity.defn(name=activity_name(self.name))
        async def call(request: Json) -> Json:
            # The SDK is an extra, and so slow to import that it would stall the worker's event loop.
            await asyncio.to_thread(import_module, "a2a.client")
            from .remote_calls import answer

            token = self.token() if callable(self.token) else self.token
            token = await token if inspect.isawaitable(token) else token
            asked = RemoteRequest.model_validate(request)
            return (await answer(self.name, self.url.strip(), (token or "").strip(), asked)).wire()

        return call
