"""The commands that say something to a chat: `chat`, `ask`, `send`, `steer` and `notify`."""

import secrets
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .. import options as o
from ..output import AsJson, console, emit_json, fail, say, warn
from ..running import first_of, with_client

if TYPE_CHECKING:
    from ...client import Chat, Wakeful
    from ...client.arguments import PromptFields
    from ...protocol import Reply

_TIMED_OUT = 124


def chat(
    chat_id: Annotated[str | None, typer.Argument(metavar="[CHAT]", help="By default a new one.")] = None,
    agent: o.AgentName = None,
    model: o.ModelId = None,
    instructions: o.Instructions = None,
    settings: o.Settings = None,
) -> None:
    """Chat on the terminal. Piped input is a prompt a line, each answered in its own turn."""
    from ..conversation import converse
    from ..delivery import require_answer, require_worker

    start = o.chat_fields(settings, agent=agent, model=model, instructions=instructions)

    async def body(wakeful: "Wakeful") -> int:
        handle = wakeful.chat(chat_id or f"chat-{secrets.token_hex(4)}", **start)
        await require_worker(wakeful)
        await require_answer(handle)
        if chat_id is None:
            warn(f"Chat {handle.id}")
        await _warn_if_unused(wakeful, handle, start)
        return await converse(handle)

    raise typer.Exit(with_client(body))


def ask(
    chat_id: o.ChatId,
    words: o.Words = None,
    attach: o.Attach = None,
    id: o.PromptId = None,
    sender: o.Sender = None,
    properties: o.Properties = None,
    output_schema: o.Schema = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop waiting after this. The turn goes on.")
    ] = None,
    as_json: AsJson = False,
    agent: o.AgentName = None,
    model: o.ModelId = None,
    instructions: o.Instructions = None,
    settings: o.Settings = None,
) -> None:
    """Send a prompt and print its reply. The exit code follows the outcome."""
    from ...client import NoWorker
    from ...client.errors import Unanswered

    start = o.chat_fields(settings, agent=agent, model=model, instructions=instructions)
    prompt_id = secrets.token_hex(10) if id is None else id
    fields = o.prompt_fields(prompt_id, sender, properties, output_schema)
    content, seconds = o.content(words, attach), o.duration(timeout)

    async def body(wakeful: "Wakeful") -> "Reply | None":
        handle = wakeful.chat(chat_id, **start)
        await _warn_if_unused(wakeful, handle, start)
        # An update that no worker has accepted is recorded nowhere, and an id never runs twice.
        try:
            reply = await first_of(handle.ask(content, **fields), _watch(handle, seconds))
        except Unanswered as error:
            await handle.send(content, **fields)
            raise NoWorker(f'{error} Prompt "{prompt_id}" is queued, and will run then.') from None
        if reply is None:
            await handle.send(content, **fields)
        return reply

    _report(with_client(body), chat_id, prompt_id, as_json)


def wait(
    chat_id: o.ChatId,
    prompt_id: Annotated[str, typer.Argument(help="As `send` printed it.")],
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Stop waiting after this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the reply to a prompt that was sent earlier, once there is one."""
    seconds = o.duration(timeout)

    async def body(wakeful: "Wakeful") -> "Reply | None":
        handle = wakeful.chat(chat_id)
        return await first_of(handle.reply(prompt_id), _watch(handle, seconds))

    _report(with_client(body), chat_id, prompt_id, as_json)


async def _watch(chat: "Chat", seconds: float | None) -> None:
    """Say why a reply is slow, and return when the time is up. Raises if no worker ever answers."""
    import asyncio
    from contextlib import suppress
    from functools import partial

    from ...client import WakefulError
    from ...client.errors import Unanswered
    from ..wording import approval_line

    line, told = partial(approval_line, chat_id=chat.id), set[str]()
    pause, answered = 1, False
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                await asyncio.sleep(pause := min(pause * 1.5, 30))
                try:
                    status, answered = await chat.status(), True
                    reasons = [
                        f"Waiting for `wakeful decide {chat.id} {each.call_id}` on: {line(each)}"
                        for each in status.approvals
                    ] + [f"Waiting for `wakeful resume {chat.id}`."] * (status.state == "paused")
                except Unanswered as error:
                    if not answered:
                        raise
                    reasons = [f"{error} Still waiting."]
                except WakefulError:  # The wait itself reports what is wrong.
                    continue
                for reason in (each for each in reasons if each not in told):
                    told.add(reason)
                    warn(reason)


def _report(reply: "Reply | None", chat_id: str, prompt_id: str, as_json: bool) -> None:
    from ..screen import print_answer
    from ..wording import exit_code, file_line, outcome_line

    if reply is None:
        fail(f"No reply yet. Go on waiting with: wakeful wait {chat_id} {prompt_id}", _TIMED_OUT)
    if as_json:
        emit_json(reply)
    elif reply.output is not None:
        emit_json(reply.output)
    else:
        print_answer(console(), reply.text)
    for file in () if as_json else reply.files:
        warn(file_line(file, chat_id))
    if reply.outcome != "completed":
        fail(outcome_line(reply), exit_code(reply))


def send(
    chat_id: o.ChatId,
    words: o.Words = None,
    attach: o.Attach = None,
    id: o.PromptId = None,
    sender: o.Sender = None,
    properties: o.Properties = None,
    output_schema: o.Schema = None,
    as_json: AsJson = False,
    agent: o.AgentName = None,
    model: o.ModelId = None,
    instructions: o.Instructions = None,
    settings: o.Settings = None,
) -> None:
    """Queue a prompt, and print its id once Temporal has it."""
    start = o.chat_fields(settings, agent=agent, model=model, instructions=instructions)
    fields = o.prompt_fields(id, sender, properties, output_schema)
    _post("send", chat_id, start, o.content(words, attach), fields, as_json)


def steer(
    chat_id: o.ChatId,
    words: o.Words = None,
    attach: o.Attach = None,
    queued: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A queued prompt, in place of text. Can be repeated."),
    ] = None,
    id: o.PromptId = None,
    sender: o.Sender = None,
    properties: o.Properties = None,
    as_json: AsJson = False,
) -> None:
    """Join the running turn before its next step, or start a turn if none runs."""
    from ..delivery import deliver

    if not queued:
        _post(
            "steer", chat_id, {}, o.content(words, attach), o.prompt_fields(id, sender, properties), as_json
        )
        return
    if words or attach:
        fail("Give text or --queued, not both.", o.USAGE)

    async def body(wakeful: "Wakeful") -> None:
        handle = wakeful.chat(chat_id)
        await deliver(
            wakeful,
            handle,
            "steer",
            lambda: handle.steer(id=queued[0]) if len(queued) == 1 else handle.steer_queued(*queued),
        )

    with_client(body)
    for each in queued:
        _print_id(chat_id, each, as_json)


def notify(
    chat_id: o.ChatId,
    words: o.Words = None,
    attach: o.Attach = None,
    id: o.PromptId = None,
    sender: o.Sender = None,
    properties: o.Properties = None,
    as_json: AsJson = False,
) -> None:
    """Like `steer`, for news from a system and not from a person."""
    _post("notify", chat_id, {}, o.content(words, attach), o.prompt_fields(id, sender, properties), as_json)


def _post(
    how: Literal["send", "steer", "notify"],
    chat_id: str,
    start: dict[str, Any],
    content: list[Any],
    fields: "PromptFields",
    as_json: bool,
) -> None:
    from ...client import NoWorker
    from ..delivery import require_worker

    async def body(wakeful: "Wakeful") -> None:
        chat = wakeful.chat(chat_id, **start)
        await _warn_if_unused(wakeful, chat, start)
        post = {"send": chat.send, "steer": chat.steer, "notify": chat.notify}[how]
        _print_id(chat_id, await post(content, **fields), as_json)
        try:
            await require_worker(wakeful)
        except NoWorker as error:
            warn(f"{error} The prompt is queued, and will run then.")

    with_client(body)


def _print_id(chat_id: str, prompt_id: str, as_json: bool) -> None:
    if as_json:
        emit_json({"chat_id": chat_id, "prompt_id": prompt_id})
    else:
        say(prompt_id)


async def _warn_if_unused(wakeful: "Wakeful", chat: "Chat", start: dict[str, Any]) -> None:
    from contextlib import suppress

    from temporalio.service import RPCError

    with suppress(RPCError):
        if start and not (await wakeful.temporal.get_workflow_handle(chat.id).describe()).close_time:
            warn(f'Chat "{chat.id}" has begun, so it keeps its settings. `wakeful configure` changes them.')


def register(app: typer.Typer) -> None:
    for command in (chat, ask, send, wait, steer, notify):
        app.command(rich_help_panel=o.TALK)(command)
