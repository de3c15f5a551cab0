"""`wakeful tasks`: assign work to chats, and follow it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ..output import AsJson, emit_json, fail, local_time, one_line, say, table, warn
from ..running import with_client

if TYPE_CHECKING:
    from ...skills import Task, Tasks

T = TypeVar("T")

Id = Annotated[str, typer.Argument(metavar="TASK")]
Party = Annotated[str | None, typer.Option("--as", metavar="CHAT", help="Act for this chat.")]

group = typer.Typer(no_args_is_help=True, help="Assign tasks to chats, and follow them.")


def _call(party: str | None, body: Callable[["Tasks"], Awaitable[T]]) -> T:
    from ...skills import Tasks

    return with_client(lambda wakeful: body(Tasks(wakeful, party=party)))


def _report(task: "Task", as_json: bool) -> None:
    if as_json:
        emit_json(task)
    elif task.state == "completed":
        say(task.deliverable or "")
    if task.state == "failed":
        fail(f"{task.id} failed: {task.reason}")


@group.command()
def assign(
    chat: str,
    description: str,
    within: Annotated[str, typer.Option(help="The time allowed: seconds, or ISO 8601.")] = "P1D",
    agreement: Annotated[str | None, typer.Option(help="The standing agreement that it is under.")] = None,
    key: Annotated[str | None, typer.Option(help="Makes a repeat of this command count once.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and print the deliverable.")] = False,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """Assign a task to a chat, and print its id."""
    task = _call(
        party, lambda tasks: tasks.assign(chat, description, within=within, agreement=agreement, key=key)
    )
    if wait:
        warn(task.id)
        wait_for(task.id, as_json)
    elif as_json:
        emit_json(task)
    else:
        say(task.id)


@group.command("wait")
def wait_for(id: Id, as_json: AsJson = False) -> None:
    """Wait for a task and print its deliverable. The exit code is 1 if it failed."""
    _report(_call(None, lambda tasks: tasks.wait(id)), as_json)


@group.command()
def show(id: Id, as_json: AsJson = False) -> None:
    """Print a task."""
    task = _call(None, lambda tasks: tasks.get(id))
    if as_json:
        emit_json(task)
        return
    for name, value in task.model_dump(mode="json", exclude_none=True).items():
        say(f"{name}: {value}".replace("\n", "\n    "))


@group.command()
def cancel(id: Id, reason: str = "Its assigner cancelled it.", party: Party = None) -> None:
    """Take back a task, as its assigner."""
    say(f"{_call(party, lambda tasks: tasks.cancel(id, reason)).id} is cancelled.")


@group.command()
def ls(
    ended: Annotated[bool, typer.Option("--all", "-a", help="With those that have ended.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=1000)] = 50,
    before: Annotated[str | None, typer.Option(metavar="TASK", help="The page after this task.")] = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """List open tasks, newest first."""
    found = _call(party, lambda tasks: tasks.list(ended=ended, limit=limit, before=before))
    if as_json:
        emit_json(found)
        return
    table(
        ["task", "state", "assigner", "assignee", "deadline", "description"],
        [
            (
                each.id,
                each.state,
                each.assigner,
                each.assignee,
                local_time(each.deadline) if each.deadline else "-",
                one_line(each.description)[:60],
            )
            for each in found
        ],
    )
    if len(found) == limit:
        warn(f"For older tasks, add: --before {found[-1].id}")


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="tasks", rich_help_panel="Work between chats")
