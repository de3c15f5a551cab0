"""The commands that control a chat. Each reports a control that the chat rejects, and exits with 1."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from .. import options as o
from ..output import AsJson, emit_json, fail, say, table
from ..running import with_client

if TYPE_CHECKING:
    from ...client import Chat, Wakeful
    from ...protocol import Receipt

T = TypeVar("T")

Reason = Annotated[str | None, typer.Option(help="The model is told.")]


def _control(chat_id: str, signal: str, send: Callable[["Chat"], Awaitable[T]]) -> T:
    from ..delivery import deliver

    async def body(wakeful: "Wakeful") -> T:
        chat = wakeful.chat(chat_id)
        return await deliver(wakeful, chat, signal, lambda: send(chat))

    return with_client(body)


def _settle(chat_id: str, signal: str, send: Callable[["Chat", float], Awaitable["Receipt"]]) -> None:
    from ..delivery import settle

    with_client(lambda wakeful: settle(wakeful, signal, lambda wait: send(wakeful.chat(chat_id), wait)))


def remind(
    chat_id: o.ChatId,
    key: Annotated[str, typer.Argument(help="A later reminder with this key replaces this one.")],
    words: o.Words = None,
    attach: o.Attach = None,
) -> None:
    """Send a note with the next step. It never starts a turn."""
    content = o.content(words, attach)
    _control(chat_id, "remind", lambda chat: chat.remind(key, content))


def withdraw(chat_id: o.ChatId, prompt_id: str) -> None:
    """Take a queued prompt back."""
    _control(chat_id, "withdraw", lambda chat: chat.withdraw(prompt_id))


def abort(
    chat_id: o.ChatId,
    prompt_id: Annotated[str | None, typer.Argument(help="Only this prompt, running or queued.")] = None,
    reason: Reason = None,
    force: Annotated[bool, typer.Option("--force", help="Do not wait for its tools to stop.")] = False,
    jobs: Annotated[bool, typer.Option("--jobs", help="Also cancel the jobs that it began.")] = False,
) -> None:
    """End the running turn. The queue stays."""
    _control(chat_id, "abort", lambda chat: chat.abort(prompt_id, reason=reason, force=force, jobs=jobs))


def pause(chat_id: o.ChatId) -> None:
    """Hold the chat before its next step. Input still queues."""
    _control(chat_id, "pause", lambda chat: chat.pause())


def resume(chat_id: o.ChatId) -> None:
    """Lift a pause, or else carry on the turn that last failed or was aborted."""
    _control(chat_id, "resume", lambda chat: chat.resume())


def decide(
    chat_id: o.ChatId,
    call_id: Annotated[str, typer.Argument(help="As `wakeful status` shows it.")],
    approve: Annotated[bool, typer.Option("--approve", help="Let the call run.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse the call.")] = False,
    reason: Reason = None,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="In place of the call's own.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides; by default your login name.")] = None,
    approver: Annotated[
        bool, typer.Option("--approver", help="Decide as one, for a tool that needs it.")
    ] = False,
) -> None:
    """Answer an approval, and print which decision stands."""
    if approve == deny:
        fail("Give one of --approve and --deny.", o.USAGE)
    edited = None if arguments is None else o.read_json("--arguments", arguments)
    by = by or o.user_name()
    _settle(
        chat_id,
        "decide",
        lambda chat, wait: chat.decide(
            call_id, approve, reason=reason, arguments=edited, by=by, approver=approver, wait=wait
        ),
    )


def answer(
    chat_id: o.ChatId,
    question_id: Annotated[str, typer.Argument(help="As `wakeful status` shows it.")],
    words: o.Words = None,
    by: Annotated[str | None, typer.Option(help="Who answers; by default your login name.")] = None,
) -> None:
    """Answer a question, and print which answer stands."""
    if not words and sys.stdin.isatty():
        fail("Give the answer after the question's id, or pipe it in.", o.USAGE)
    [text], by = o.content(words, None), by or o.user_name()
    _settle(chat_id, "answer", lambda chat, wait: chat.answer(question_id, text, by=by, wait=wait))


def set_alarm(
    chat_id: o.ChatId,
    message: Annotated[str | None, typer.Argument(help="What the agent is told when it wakes.")] = None,
    after: Annotated[str | None, typer.Option("--in", metavar="DURATION", help="As in 90s or 2h.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601, with an offset or --tz.")] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Repeat at this interval.")] = None,
    cron: Annotated[str | None, typer.Option(help='Repeat by five fields, as in "0 9 * * 1-5".')] = None,
    tz: Annotated[str | None, typer.Option(help="An IANA zone, as in Europe/Paris.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="When repeating ends.")] = None,
    id: Annotated[str | None, typer.Option(help="An alarm with the same id is replaced.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wake the chat later, once or repeatedly. Prints the alarm's id."""
    if sum(each is not None for each in (after, at, every, cron)) != 1:
        fail("Give exactly one of --in, --at, --every and --cron.", o.USAGE)
    seconds, interval = o.duration(after), o.duration(every)
    alarm_id = _control(
        chat_id,
        "set_alarm",
        lambda chat: chat.set_alarm(
            id=id, at=at, in_seconds=seconds, every=interval, cron=cron, tz=tz, until=until, message=message
        ),
    )
    if as_json:
        emit_json({"chat_id": chat_id, "alarm_id": alarm_id})
    else:
        say(alarm_id)


def cancel_alarm(chat_id: o.ChatId, alarm_id: str) -> None:
    """Cancel an alarm."""
    _control(chat_id, "cancel_alarm", lambda chat: chat.cancel_alarm(alarm_id))


def rewind(
    chat_id: o.ChatId,
    turn: Annotated[int, typer.Argument(help="The last turn to keep; 0 keeps none.")],
    state: Annotated[
        bool, typer.Option("--state", help="Also the chat's own memory and skill state.")
    ] = False,
) -> None:
    """Go on from the end of an earlier turn, with its files. `show --turn` still reads the later ones."""
    _control(chat_id, "rewind", lambda chat: chat.rewind(turn, state=state))


def branches(
    chat_id: o.ChatId,
    switch: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="Go on from the end of this one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the branches that rewinds have left, or switch to one."""
    if switch is not None:
        _control(chat_id, "rewind", lambda chat: chat.switch_branch(switch))
    found = with_client(lambda wakeful: wakeful.chat(chat_id).branches())
    if as_json:
        emit_json(found)
        return
    rows = [(f"{b.number}{' *' * b.is_current}", b.after_turn, b.last_turn, b.preview[:60]) for b in found]
    table(("branch", "after turn", "last turn", "last reply"), rows)


def hand_off(chat_id: o.ChatId, agent: Annotated[str, typer.Argument(help="The new agent's name.")]) -> None:
    """Give a chat to another agent. It keeps its transcript, queue, alarms and jobs."""
    _control(chat_id, "hand_off", lambda chat: chat.hand_off(agent))


def configure(
    chat_id: o.ChatId,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Each value is JSON or text.")
    ] = None,
    model: o.ModelId = None,
    instructions: o.Instructions = None,
) -> None:
    """Change settings from the next turn on. The value `null` clears one."""
    change = o.chat_fields(pairs, model=model, instructions=instructions)
    if not change:
        fail("Give a setting to change, as in max_steps=20.", o.USAGE)
    _control(chat_id, "configure", lambda chat: chat.configure(**change))


def fork(
    chat_id: o.ChatId,
    new_id: Annotated[str, typer.Argument(metavar="NEW", help="The new chat's id.")],
    turn: Annotated[int | None, typer.Option(help="The last turn to take; by default all.")] = None,
    model: o.ModelId = None,
    instructions: o.Instructions = None,
    settings: o.Settings = None,
) -> None:
    """Start a new chat from this one's transcript."""
    from ...client import InvalidInput
    from ..delivery import deliver

    start = o.chat_fields(settings, model=model, instructions=instructions)
    start["fork_from"] = {"chat": chat_id, "turn": turn}

    async def body(wakeful: "Wakeful") -> None:
        new = wakeful.chat(new_id, **start)
        # Reading the turn refuses a source that is missing before a workflow is started for nothing.
        await wakeful.chat(chat_id).transcript(turn=turn, limit=1)
        if await new.exists():
            raise InvalidInput(f'There is a chat "{new_id}" already. Give the fork another id.')
        await deliver(wakeful, new, "configure", new.configure)

    with_client(body)


def close(chat_id: o.ChatId) -> None:
    """End the chat's turn, jobs, alarms and workflow. A later prompt resumes its transcript."""
    from ..delivery import close_chat, require_chat

    async def body(wakeful: "Wakeful") -> None:
        await require_chat(chat := wakeful.chat(chat_id))
        await close_chat(wakeful, chat)

    with_client(body)


def rm(
    chat_ids: Annotated[list[str], typer.Argument(metavar="CHAT...")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, on a terminal.")] = False,
) -> None:
    """Close chats and delete their content for good, but for what their forks still need."""
    from ..delivery import close_chat, require_chat

    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {len(chat_ids)} chat(s) for good?", abort=True)

    async def body(wakeful: "Wakeful") -> None:
        chats = [wakeful.chat(id) for id in dict.fromkeys(chat_ids)]
        for chat in chats:
            await require_chat(chat)
        for chat in chats:
            await close_chat(wakeful, chat)
            await chat.delete()

    with_client(body)


def register(app: typer.Typer) -> None:
    controls = (abort, pause, resume, decide, answer, withdraw, remind, set_alarm, cancel_alarm)
    for command in (*controls, rewind, branches, fork, hand_off, configure, close, rm):
        app.command(rich_help_panel=o.CONTROL)(command)
