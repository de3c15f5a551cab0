"""Tasks, for scripts and for tools of your own."""

import builtins
from contextlib import suppress
from datetime import timedelta

from temporalio.client import WorkflowFailureError

from ...agents import ToolContext
from ...client import Wakeful
from . import archive
from .acting import Actor, Duration, checked_duration, checked_text
from .agreement_state import AgreementState
from .deal_workflows import workflow_id
from .deals import TEXT_CHARS, Act, Refused
from .task_state import Task, TaskState

WHOLE_CHARS = 1_000_000
_CUT = "\n[Cut here. get_task has the whole text.]"


class Tasks:
    """Assigns, ends and reads tasks, from a script or from a tool of your own.

    Given a client, it acts as a person, or as the chat whose id is `party`. Given a tool's context, it acts
    as that tool's chat. An act that the party may not make raises `Refused`.

    A call that is repeated with the same `key` counts once. In a tool, the call's own key is the default.
    """

    def __init__(self, source: Wakeful | ToolContext, *, party: str | None = None) -> None:
        self._actor = Actor(source, party)
        self._client = self._actor.client

    async def assign(
        self,
        to: str,
        description: str,
        *,
        within: Duration = timedelta(days=1),
        agreement: str | None = None,
        key: str | None = None,
    ) -> Task:
        """Assign a task to the chat `to`. It fails unless it has a result `within` that time.

        `agreement` is the id of a standing agreement that the task comes under.
        """
        to, allowed = to.strip(), checked_duration("The deadline", within)
        act = await self._make("assign", key, "description", description, to, agreement)
        id = f"task-{act.key}"
        if await archive.find(self._client, TaskState, id) is None:
            if agreement is not None:
                terms = await self._actor.load(AgreementState, agreement)
                terms.check(act.by, "assign")
                if to != terms.provider:
                    raise Refused(f'Tasks under {terms.id} go to its provider, "{terms.provider}".')
            else:
                await self._actor.check_other(to)
        agreement = agreement and agreement.strip()
        task = TaskState(
            id=id,
            assigner=act.by,
            assignee=to,
            description=act.text or "",
            stored={"description": act.whole} if act.whole else {},
            agreement=agreement,
            parent=agreement,
            within=allowed,
            opening=act.model_copy(update={"text": None}),
        )
        return await self._whole(await self._actor.begin(task))

    async def complete(self, id: str, deliverable: str) -> Task:
        """As the assignee, end a task with its result. A result for a task that has ended is ignored."""
        return await self._act(id, "complete", "deliverable", deliverable)

    async def fail(self, id: str, reason: str) -> Task:
        """As the assignee, end a task as failed."""
        return await self._act(id, "fail", "reason", reason)

    async def cancel(self, id: str, reason: str = "Its assigner cancelled it.") -> Task:
        """As the assigner, call a task off. It ends as failed."""
        return await self._act(id, "cancel", "reason", reason)

    async def get(self, id: str) -> Task:
        """Return a task. Raises `Refused` if there is none with this id that the party may read."""
        return await self._whole(await self._actor.read(TaskState, id))

    async def wait(self, id: str) -> Task:
        """Wait until a task has ended, and return it."""
        closed = False
        while not (task := await self._actor.read(TaskState, id)).ended:
            if closed:
                raise Refused(f"The workflow of {task.id} was terminated. Make a new task.")
            handle = self._client.temporal.get_workflow_handle(workflow_id(task.id))
            # The time-skipping server ends a long poll with no event, which the SDK takes for an error.
            with suppress(WorkflowFailureError, RuntimeError):
                await handle.result()
            closed = (await handle.describe()).close_time is not None
        return await self._whole(task)

    async def list(
        self, *, ended: bool = False, limit: int = 100, before: str | None = None
    ) -> builtins.list[Task]:
        """The party's open tasks, or with `ended` all, newest first. A person sees everybody's.

        Long texts are cut. For the next page, pass the last task's id as `before`.
        """
        folder = self._actor.folder(TaskState, live=not ended)
        found = await self._actor.page(TaskState, folder, limit, before)
        return [Task.model_validate(task.model_dump()) for task in found]

    async def _make(self, name: str, key: str | None, what: str, text: str, *subject: object) -> Act:
        text, whole = checked_text(what, text, WHOLE_CHARS), None
        if len(text) > TEXT_CHARS:
            text, whole = text[:TEXT_CHARS] + _CUT, await archive.keep(self._client, text)
        return await self._actor.make(name, key, text, whole, *subject, text=text, whole=whole)

    async def _act(self, id: str, name: str, what: str, text: str) -> Task:
        act = await self._make(name, None, what, text, id)
        return await self._whole(await self._actor.act(TaskState, id, act))

    async def _whole(self, task: TaskState) -> Task:
        texts = {field: await archive.kept(self._client, id) for field, id in task.stored.items()}
        return Task.model_validate(task.model_dump() | texts)
