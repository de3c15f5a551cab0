"""The commands that read what a chat has stored: `tail`, `show` and `export`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..options import LOOK, ChatId
from ..output import AsJson, console, emit_json, fail, one_line, say, warn
from ..running import with_client

if TYPE_CHECKING:
    from ...client import Wakeful

UpToTurn = Annotated[int | None, typer.Option(help="Up to the end of this turn, even one that was rewound.")]


class Format(StrEnum):
    markdown = "markdown"
    json = "json"


def tail(
    chat_id: ChatId,
    after: Annotated[int | None, typer.Option(help="Only events after this cursor.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Only events from now on.")] = False,
    follow: Annotated[bool, typer.Option(help="Go on with new events until stopped.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print a chat's events: those that are stored, then new ones as they come."""
    from contextlib import aclosing

    from ...protocol.events import Reset, StepEnded, StepStarted, TextDelta, ThinkingDelta
    from ..delivery import require_chat
    from ..wording import event_line

    async def body(wakeful: "Wakeful") -> None:
        chat, text = wakeful.chat(chat_id), ""
        if not follow:
            await require_chat(chat)
        elif not await chat.exists():
            warn(f'There is no chat "{chat_id}" yet. Waiting for it.')
        async with aclosing(chat.events(await chat.cursor() if new else after, live=follow)) as events:
            async for event in events:
                stamp = f"{event.cursor:>5} {event.at.astimezone():%H:%M:%S}" if event.at else ""
                if as_json:
                    emit_json(event)
                elif isinstance(event, TextDelta):
                    text += event.text
                elif isinstance(event, StepEnded | Reset):
                    if text.strip() and isinstance(event, StepEnded):
                        say(f"{stamp} agent: " + text.strip().replace("\n", "\n" + " " * (len(stamp) + 8)))
                    text = ""
                elif not isinstance(event, StepStarted | ThinkingDelta):
                    say(f"{stamp} {one_line(event_line(event))}")

    with_client(body)


def show(
    chat_id: ChatId,
    turn: UpToTurn = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=1, help="Only this many entries.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten calls and results.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a chat's transcript."""
    from ..transcripts import print_entries

    entries = with_client(lambda wakeful: wakeful.chat(chat_id).transcript(turn=turn, limit=last))
    if as_json:
        emit_json(entries)
    else:
        print_entries(console(), entries, full=full)


def export(
    chat_id: ChatId,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write.")] = None,
    format: Annotated[
        Format | None, typer.Option(help="By default JSON for a .json file, and Markdown otherwise.")
    ] = None,
    turn: UpToTurn = None,
    as_json: AsJson = False,
) -> None:
    """Write a chat's whole transcript as Markdown or JSON."""
    import json

    from ..transcripts import as_markdown

    entries = with_client(lambda wakeful: wakeful.chat(chat_id).transcript(turn=turn))
    if as_json or format is Format.json or (format is None and output and output.suffix.lower() == ".json"):
        whole = {"chat_id": chat_id, "entries": [entry.model_dump(mode="json") for entry in entries]}
        text = json.dumps(whole, indent=2) + "\n"
    else:
        text = as_markdown(chat_id, entries)
    if output is None:
        typer.echo(text, nl=False)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        fail(f"Cannot write {output}: {error.strerror}.")


def register(app: typer.Typer) -> None:
    for command in (show, tail, export):
        app.command(rich_help_panel=LOOK)(command)
