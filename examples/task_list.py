"""Works through a list of tasks with dependencies. The model plans; code decides what runs when.

wakeful dev examples/task_list.py --chat
"""

from graphlib import CycleError, TopologicalSorter

from pydantic import BaseModel

from wakeful.agents import Agent, Context, ToolContext, ToolError, tool
from wakeful.protocol import JobResult
from wakeful.skills import Delegation, Strategy, delegating

ATTEMPTS = 2


class Task(BaseModel):
    id: str
    description: str
    needs: list[str] = []


@tool(idempotent=True)
async def plan(ctx: ToolContext, tasks: list[Task]) -> str:
    """Replace the task list. A task starts once all that it needs are done, and is given their results."""
    needs = {task.id: task.needs for task in tasks}
    if unknown := {need for task in tasks for need in task.needs} - needs.keys():
        raise ToolError(f"No task has the id {', '.join(sorted(unknown))}.")
    if len(needs) < len(tasks):
        raise ToolError("Two tasks have the same id.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise ToolError(f"These tasks need each other: {', '.join(error.args[1])}.") from None
    ctx.state.set("tasks", tasks)
    ctx.state.set("failures", None)
    return "The work starts when this turn ends."


class TaskList(Strategy):
    async def delegations(self, ctx: Context, active: frozenset[str]) -> list[Delegation]:
        done, failures = await ctx.state.get("done", {}), await ctx.state.get("failures", {})
        tasks = [Task(**task) for task in await ctx.state.get("tasks", [])]
        return [
            Delegation(task.id, "doer", "\n".join([task.description, *(done[need] for need in task.needs)]))
            for task in tasks
            if task.id not in done and done.keys() >= set(task.needs) and failures.get(task.id, 0) < ATTEMPTS
        ]

    async def on_result(self, ctx: Context, id: str, result: JobResult) -> None:
        if result.outcome == "completed":
            ctx.state.set("done", await ctx.state.get("done", {}) | {id: f"Result of {id}: {result.text}"})
        else:
            failures = await ctx.state.get("failures", {})
            ctx.state.set("failures", failures | {id: failures.get(id, 0) + 1})


planner = Agent(
    "planner",
    instructions="Break each request into tasks with plan, using new ids. Report on results as they come.",
    skills=[delegating(TaskList(), name="tasks", tools=[plan])],
)
doer = Agent("doer", instructions="Do the task, and answer with its result alone.")
