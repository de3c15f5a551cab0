"""`wakeful agreements`: make agreements and links, act on them and read them."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ..output import AsJson, emit_json, local_time, one_line, say, table, warn
from ..running import with_client
from .tasks import Party

if TYPE_CHECKING:
    from ...protocol import Block
    from ...skills import Agreement, Agreements
    from ...skills.peers.agreement_calls import Options

T = TypeVar("T")

Claim = Annotated[int | None, typer.Option(min=1, help="Refuse if the agreement is no longer at this claim.")]
Id = Annotated[str, typer.Argument(metavar="AGREEMENT")]
Files = Annotated[list[Path] | None, typer.Option("--attach", metavar="FILE", help="May be repeated.")]
Standing = Annotated[bool, typer.Option("--standing", help="It carries tasks, and is not one piece of work.")]
Lifetime = Annotated[str | None, typer.Option(help="Seconds, or an ISO 8601 duration such as P90D.")]
Audience = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="The chats that may claim it.")]

group = typer.Typer(no_args_is_help=True, help="Make agreements and links between chats, and act on them.")


def _call(party: str | None, body: Callable[["Agreements"], Awaitable[T]]) -> T:
    from ...skills import Agreements

    return with_client(lambda wakeful: body(Agreements(wakeful, party=party)))


def _act(party: str | None, as_json: bool, body: Callable[["Agreements"], Awaitable["Agreement"]]) -> None:
    agreement = _call(party, body)
    if as_json:
        emit_json(agreement)
    else:
        waits = f", and waits for {agreement.awaiting}" if agreement.awaiting else ""
        say(f"{agreement.id} is {agreement.state}{waits}.")


def _read(files: list[Path] | None) -> list["Block"]:
    from ...client import attachment

    return [attachment(file) for file in files or []]


def _options(standing: bool, expires_in: str | None, files: list[Path] | None) -> "Options":
    return {"standing": standing, "expires_in": expires_in, "attachments": _read(files)}


@group.command()
def propose(
    chat: str,
    terms: str,
    provide: Annotated[bool, typer.Option("--provide", help="As the provider, not the buyer.")] = False,
    standing: Standing = False,
    expires_in: Lifetime = None,
    files: Files = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """Propose terms to one chat."""
    role = "provider" if provide else "buyer"
    _act(party, as_json, lambda a: a.propose(chat, terms, role=role, **_options(standing, expires_in, files)))


@group.command()
def broadcast(
    terms: str,
    to: Annotated[list[str] | None, typer.Option(metavar="CHAT", help="Wake it. May be repeated.")] = None,
    audience: Audience = None,
    standing: Standing = False,
    expires_in: Lifetime = None,
    files: Files = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """Ask for a provider. The first claim wins."""
    _act(
        party,
        as_json,
        lambda a: a.broadcast(
            terms, to=to or [], audience=audience or [], **_options(standing, expires_in, files)
        ),
    )


@group.command()
def offer(
    terms: str,
    audience: Audience = None,
    standing: Standing = False,
    expires_in: Lifetime = None,
    files: Files = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """Publish a chat's offer of work, by default to every chat."""
    _act(
        party,
        as_json,
        lambda a: a.offer(terms, audience=audience or ["*"], **_options(standing, expires_in, files)),
    )


@group.command("pass-on")
def pass_on(
    id: Id,
    chat: str,
    terms: str,
    standing: Standing = False,
    expires_in: Lifetime = None,
    files: Files = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """For the provider, propose part of the work to another chat."""
    _act(party, as_json, lambda a: a.pass_on(id, chat, terms, **_options(standing, expires_in, files)))


@group.command()
def link(
    one: str,
    other: str,
    reason: str = "A person linked them.",
    expires_in: Lifetime = None,
    as_json: AsJson = False,
) -> None:
    """Let two chats message each other."""
    _act(one, as_json, lambda a: a.link(other, reason, expires_in=expires_in))


@group.command("open-link")
def open_link(
    chat: str,
    audience: Annotated[list[str], typer.Argument(help="Patterns for the chats that may claim it.")],
    reason: str = "A person has opened a link.",
    expires_in: Lifetime = None,
    as_json: AsJson = False,
) -> None:
    """Let another chat claim a link with this one."""
    _act(chat, as_json, lambda a: a.open_link(reason, audience=audience, expires_in=expires_in))


@group.command()
def share(id: Id, chat: str, party: Party = None, as_json: AsJson = False) -> None:
    """For a party, let a further chat read an agreement and follow it."""
    _act(party, as_json, lambda a: a.share(id, chat))


@group.command()
def claim(id: Id, terms: str | None = None, party: Party = None, as_json: AsJson = False) -> None:
    """Take up a request or an offer."""
    _act(party, as_json, lambda a: a.claim(id, terms))


@group.command()
def approve(id: Id, claim: Claim = None, party: Party = None, as_json: AsJson = False) -> None:
    """Accept proposed terms, or allow a link."""
    _act(party, as_json, lambda a: a.approve(id, claim=claim))


@group.command()
def reject(
    id: Id, reason: str | None = None, claim: Claim = None, party: Party = None, as_json: AsJson = False
) -> None:
    """Turn down proposed terms, or a link."""
    _act(party, as_json, lambda a: a.reject(id, reason, claim=claim))


@group.command()
def counter(id: Id, terms: str, files: Files = None, party: Party = None, as_json: AsJson = False) -> None:
    """Answer proposed terms with others."""
    _act(party, as_json, lambda a: a.counter(id, terms, attachments=_read(files)))


@group.command()
def attach(id: Id, files: list[Path], party: Party = None, as_json: AsJson = False) -> None:
    """Add files to an agreement."""
    _act(party, as_json, lambda a: a.attach(id, _read(files)))


@group.command()
def revoke(id: Id, reason: str | None = None, party: Party = None, as_json: AsJson = False) -> None:
    """End an agreement or a link. Its open tasks fail."""
    _act(party, as_json, lambda a: a.revoke(id, reason))


@group.command()
def fulfil(
    id: Id, deliverable: str, files: Files = None, party: Party = None, as_json: AsJson = False
) -> None:
    """For the provider, end an agreement as done."""
    _act(party, as_json, lambda a: a.fulfil(id, deliverable, attachments=_read(files)))


@group.command()
def show(id: Id, as_json: AsJson = False) -> None:
    """Print an agreement, with its attachments and latest changes."""
    agreement = _call(None, lambda a: a.get(id))
    if as_json:
        emit_json(agreement)
        return
    for name, value in agreement.model_dump(mode="json", exclude={"attachments", "changes"}).items():
        if value:
            say(f"{name}: {value}".replace("\n", "\n    "))
    for each in agreement.attachments:
        say(f"attachment: {each.id} {one_line(each.title)}")
    for change in agreement.changes:
        say(f"change: {local_time(change.at)} {change.act} {change.by or ''}".rstrip())


@group.command()
def ls(
    ended: Annotated[bool, typer.Option("--all", "-a", help="With those that have ended.")] = False,
    board: Annotated[bool, typer.Option("--board", help="Only open requests and offers.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=1000)] = 50,
    before: Annotated[str | None, typer.Option(metavar="AGREEMENT", help="The page after this one.")] = None,
    party: Party = None,
    as_json: AsJson = False,
) -> None:
    """List live agreements, newest first."""
    found = _call(
        party,
        lambda a: (
            a.board(limit=limit, before=before) if board else a.list(ended=ended, limit=limit, before=before)
        ),
    )
    if as_json:
        emit_json(found)
        return
    table(
        ["agreement", "kind", "state", "buyer", "provider", "awaiting", "terms"],
        [
            (
                a.id,
                a.kind,
                a.state,
                a.buyer or "-",
                a.provider or "-",
                a.awaiting or "-",
                one_line(a.terms)[:60],
            )
            for a in found
        ],
    )
    if len(found) == limit:
        warn(f"For older agreements, add: --before {found[-1].id}")


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="agreements", rich_help_panel="Work between chats")
