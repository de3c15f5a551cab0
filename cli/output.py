"""What commands print. Whatever a user, a model or a tool wrote reaches the terminal as plain text."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for a script.")]

# Controls but tab and newline, the marks that reorder text, and surrogates, which no encoder takes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """The text with its control characters spelt out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(safe(text).split())


def compact(value: Any) -> str:
    """JSON on one line, for a person to read."""
    return safe(json.dumps(value, ensure_ascii=False))


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def console() -> "Console":
    """A rich console on which strings are never read as markup."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    typer.echo(safe(text))


def warn(text: str) -> None:
    """Print to standard error, which a pipe does not take."""
    typer.echo(safe(text), err=True)


def fail(message: str, code: int = 1) -> NoReturn:
    warn(message)
    raise typer.Exit(code)


def emit_json(value: Any) -> None:
    """Print one line of JSON. The value may be, or hold, pydantic models."""
    from pydantic_core import to_jsonable_python

    typer.echo(json.dumps(to_jsonable_python(value)))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. No cell is cut or wrapped, so that an id can be copied or piped."""
    from rich.cells import cell_len

    lines = [[each.upper() for each in headings], *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        typer.echo("  ".join(cells).rstrip())
