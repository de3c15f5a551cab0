"""The commands that say where chats stand: `ls`, `status`, `ps` and `acts`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ..options import LOOK, USAGE, ChatId, OnlyAgent, OnlyCaller, OnlyState, Search
from ..output import AsJson, emit_json, fail, local_time, one_line, say, table, warn
from ..running import with_client

if TYPE_CHECKING:
    from ...client import Wakeful
    from ...protocol import ChatInfo, Status


class _Ls(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option cannot have a value only sometimes, so `--attention=failed` is taken apart."""
        parts = (arg.split("=", 1) if arg.startswith("--attention=") else [arg] for arg in args)
        return super().parse_args(ctx, [part for each in parts for part in each])


def ls(
    kinds: Annotated[list[str] | None, typer.Argument(help="With `--attention`: only these kinds.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=1000)] = 50,
    before: Annotated[str | None, typer.Option(metavar="CHAT", help="The page after this chat.")] = None,
    delegations: Annotated[bool, typer.Option("--all", "-a", help="With delegations.")] = False,
    attention: Annotated[
        bool, typer.Option("--attention", help="Only chats that need a person, and why.")
    ] = False,
    state: OnlyState = None,
    agent: OnlyAgent = None,
    caller: OnlyCaller = None,
    search: Search = None,
    order: Annotated[
        str, typer.Option(help="`created`, or `activity` for the last to change first.")
    ] = "created",
    as_json: AsJson = False,
) -> None:
    """List chats, newest first."""
    if kinds and not attention:
        fail(f"To list the chats that need attention of a kind, say: --attention {' '.join(kinds)}", USAGE)
    which: dict[str, Any] = {"attention": kinds or attention, "state": state, "agent": agent, "q": search}
    which |= {"caller": caller, "order": order.strip().lower()}
    chats = with_client(
        lambda wakeful: wakeful.chats(limit=limit, before=before, delegations=delegations, **which)
    )
    if as_json:
        emit_json(chats)
        return
    (_print_attention if attention else _print_chats)(chats)
    if len(chats) == limit:
        warn(f"For older chats, add: --before {chats[-1].id}")


def _print_chats(chats: list["ChatInfo"]) -> None:
    from ..wording import dollars

    table(
        ["chat", "agent", "state", "turns", "tokens", "updated", "cost", "attention", "caller"],
        [
            (
                each.id,
                each.agent or "-",
                each.state,
                each.turns,
                each.usage.total_tokens,
                local_time(each.updated_at),
                dollars(each.usage.cost),
                ",".join(dict.fromkeys(item.kind for item in each.attention)) or "-",
                each.caller_name or ("-" if each.caller is None else each.caller),
            )
            for each in chats
        ],
    )


def _print_attention(chats: list["ChatInfo"]) -> None:
    table(
        ["chat", "agent", "attention", "id", "since", "why"],
        [
            (chat.id, chat.agent or "-", each.kind, each.id, local_time(each.since), each.message)
            for chat in chats
            for each in chat.attention
        ],
    )


def status(chat_id: ChatId, as_json: AsJson = False) -> None:
    """Print a chat's state, attention, queue, approvals, jobs, alarms, usage and rejected inputs."""
    from ...protocol.wire import clip
    from ..wording import (
        alarm_line,
        approval_line,
        attention_line,
        dollars,
        job_line,
        outcome_line,
        question_line,
        usage_line,
    )

    found = with_client(lambda wakeful: wakeful.chat(chat_id).status())
    if as_json:
        emit_json(found)
        return
    more = found.queued - len(found.queue)
    budget = "" if found.max_self_wakes is None else f" of {found.max_self_wakes}"
    reply = found.last_reply
    facts = {
        "state": [found.state],
        "attention": [attention_line(each) for each in found.attention],
        "retry at": [local_time(found.retry_at)] if found.retry_at else [],
        "agent": [found.agent] if found.agent else [],
        "turns": [str(found.turns)],
        "queue": found.queue + [f"and {more} more"] * (more > 0),
        "steering": found.steering,
        "reminders": found.reminders,
        "approvals": [f"{each.call_id}: {approval_line(each, chat_id)}" for each in found.approvals],
        "questions": [f"{each.id}: {question_line(each)}" for each in found.questions],
        "jobs": [job_line(each) for each in found.jobs if each.kind != "question"],
        "alarms": [alarm_line(each) for each in found.alarms],
        "self wakes": [f"{found.self_wakes}{budget}"],
        "tokens": [usage_line(found.usage)],
        "cost": [dollars(found.usage.cost)],
        "last reply": [f"{outcome_line(reply).rstrip('.')}. {clip(reply.text, 200)}"] if reply else [],
        "rejected": [f"{each.signal}: {each.reason}" for each in found.rejected],
    }
    for name, values in facts.items():
        for place, value in enumerate(values):
            say(f"{'' if place else name:<12}{one_line(value)}")


def ps(chat_id: ChatId, as_json: AsJson = False) -> None:
    """Print the tree of a chat's jobs, delegations, approvals and alarms."""

    async def body(wakeful: "Wakeful") -> dict[str, Any]:
        return await _tree(wakeful, chat_id, await wakeful.chat(chat_id).status())

    tree = with_client(body)
    if as_json:
        emit_json(tree)
    else:
        say("\n".join([one_line(f"{chat_id} ({tree['agent']}) {tree['state']}"), *_branches(tree)]))


async def _tree(wakeful: "Wakeful", chat_id: str, found: "Status") -> dict[str, Any]:
    import asyncio

    from ...client import ChatNotFound

    async def child(id: str) -> dict[str, Any] | None:
        try:
            return await _tree(wakeful, id, await wakeful.chat(id).status())
        except ChatNotFound:  # A job is listed a moment before its workflow starts.
            return None

    children = await asyncio.gather(*(child(job.id) for job in found.jobs if job.kind == "delegation"))
    return {
        "id": chat_id,
        "agent": found.agent,
        "state": found.state,
        "jobs": found.jobs,
        "approvals": [each for each in found.approvals if each.chat_id == chat_id],
        "alarms": found.alarms,
        "children": [each for each in children if each],
    }


def _branches(tree: dict[str, Any]) -> Iterator[str]:
    from ..wording import alarm_line, approval_line, job_line

    children = {each["id"]: each for each in tree["children"]}
    branches: list[tuple[str, dict[str, Any] | None]] = [
        *((job_line(job), children.get(job.id)) for job in tree["jobs"]),
        *(
            (f"approval {each.call_id}: {approval_line(each, tree['id'])}", None)
            for each in tree["approvals"]
        ),
        *((f"alarm {alarm_line(alarm)}", None) for alarm in tree["alarms"]),
    ]
    for place, (label, child) in enumerate(branches, 1):
        joint, stem = ("└── ", "    ") if place == len(branches) else ("├── ", "│   ")
        yield joint + one_line(f"{label} {child['state']}" if child else label)
        yield from (stem + line for line in (_branches(child) if child else ()))


def acts(
    chat_id: ChatId,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=1000)] = 100,
    as_json: AsJson = False,
) -> None:
    """Print who did what to a chat, oldest first."""
    found = with_client(lambda wakeful: wakeful.chat(chat_id).acts(limit=limit))
    if as_json:
        emit_json(found)
        return
    rows = [
        (local_time(each.at), each.by.id, each.by.name or "-", each.act, each.detail or "") for each in found
    ]
    table(["when", "by", "name", "act", "detail"], rows)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=LOOK, cls=_Ls)(ls)
    for command in (status, ps, acts):
        app.command(rich_help_panel=LOOK)(command)
