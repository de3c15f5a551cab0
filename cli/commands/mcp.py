"""`wakeful mcp`: logs in to, and out of, MCP servers that use OAuth."""

import asyncio
import threading
import webbrowser
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..output import fail

if TYPE_CHECKING:
    from ...agents.mcp import McpServer

T = TypeVar("T")

app = typer.Typer(help="Log in to MCP servers that use OAuth.", no_args_is_help=True)

Server = Annotated[str, typer.Argument(help="The server's URL, as the agent has it; or its name in --file.")]
File = Annotated[Path | None, typer.Option(help="An mcpServers file that describes the server.")]


@app.command()
def login(
    server: Server,
    file: File = None,
    browser: Annotated[bool, typer.Option(help="Open a browser, besides printing the address.")] = True,
) -> None:
    """Log in, and save the tokens under .wakeful/ for workers started in this folder."""
    target = _find(server, file)
    from ...agents.mcp import oauth

    def show(url: str) -> None:
        typer.echo(f"To log in, open this address on this machine: {url}")
        if browser:  # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    _run("log in to", target, oauth.login(target, show))
    typer.echo(f"Logged in to {target.label}.")
    if not target.uses_oauth:
        typer.echo('Workers use this login if the server has oauth=True, or "oauth": true in a file.')


@app.command()
def logout(server: Server, file: File = None) -> None:
    """Delete the saved tokens, and ask the server to revoke them."""
    target = _find(server, file)
    from ...agents.mcp import oauth

    had_tokens = _run("log out of", target, oauth.logout(target))
    typer.echo(f"Logged out of {target.label}." if had_tokens else f"No login is saved for {target.label}.")


def _find(server: str, file: Path | None) -> "McpServer":
    from ...agents.mcp.files import read_servers
    from ...agents.mcp.servers import McpServer, require_sdk
    from ...protocol.wire import explain

    problems: list[str] = []
    try:
        require_sdk()
        if file is None and "://" not in server:
            fail("Give the server's URL, or its name together with --file.")
        if file is None:
            return McpServer(server)
        servers = [each for each in read_servers(file, problems.append) if each.url]
    except (ImportError, ValueError) as error:
        fail(explain(error))
    matches = [each for each in servers if server in (each.name, each.url)]
    if not matches:
        names = ", ".join(each.label for each in servers) or "none"
        fail("\n".join([*problems, f"{file} has no such server with a URL. It has: {names}."]))
    return matches[0]


def _run(action: str, server: "McpServer", work: Coroutine[Any, Any, T]) -> T:
    from ...agents.mcp.redaction import Redactor

    redact = Redactor(server)
    try:
        return redact.context().run(asyncio.run, work)
    except Exception as error:
        why = "".join(char for char in redact(str(error)) if char.isprintable())
        fail(f"Could not {action} {server.label}: {why}")


def register(root: typer.Typer) -> None:
    root.add_typer(app, name="mcp", rich_help_panel="Set up")
