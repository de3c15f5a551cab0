"""`wakeful dev`: a Temporal server, a worker and the console in one process."""

import os
import sys
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from ..options import RUN, JsonLogs, Level, LogLevel, Target
from ..output import fail, warn
from ..running import first_of, run

if TYPE_CHECKING:
    from ...client import Wakeful
    from ..loading import AgentFile

_FOLDER = Path(".wakeful")
_TEMPORAL_PORT = 7233
_CONSOLE_PORT = 8000
_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0", "::1", None)
_GATEWAY_NEEDS = ("a2a", "ag_ui", "fastapi", "jwt", "sse_starlette", "uvicorn")


def _port(help: str) -> object:
    return typer.Option(min=0, max=65535, help=f"{help} 0 takes any free one.")


def dev(
    target: Target,
    chat: Annotated[bool, typer.Option("--chat", help="Chat here too, and stop when input ends.")] = False,
    chat_id: Annotated[
        str | None, typer.Option(help="The chat for --chat. By default `dev-` and the agent's name.")
    ] = None,
    port: Annotated[int | None, _port("The console's port; by default 8000, if it is free.")] = None,
    temporal_port: Annotated[int | None, _port("By default that of TEMPORAL_ADDRESS, or 7233.")] = None,
    ui_port: Annotated[int | None, _port("Of Temporal's web UI; by default 1000 above Temporal's.")] = None,
    console: Annotated[bool, typer.Option(help="Serve the gateway and its console, if installed.")] = True,
    log_level: Level = LogLevel.info,
    log_json: JsonLogs = False,
) -> None:
    """Run agents with a Temporal server of their own, whose data stays in .wakeful/."""
    from ...testing.binaries import ServerError
    from ..logs import configure_logs

    chat = chat or chat_id is not None
    if temporal_port is None:
        temporal_port = _port_of(os.environ.get("TEMPORAL_ADDRESS", "").strip())
    try:
        _FOLDER.mkdir(exist_ok=True)
        logs = (_FOLDER / "dev.log").open("a", encoding="utf-8") if chat else sys.stderr
    except OSError as error:
        fail(f"Cannot write to {_FOLDER.absolute()}: {error.strerror}. Run this in a folder of your own.")
    configure_logs(log_level, log_json, logs)
    try:
        code = run(_serve(target, chat, chat_id, temporal_port, ui_port, console, port))
    except ServerError as error:
        fail(str(error))
    raise typer.Exit(code)


async def _serve(
    target: str,
    chat: bool,
    chat_id: str | None,
    temporal_port: int,
    ui_port: int | None,
    console: bool,
    port: int | None,
) -> int:
    from ...activities.runtime.runtime import Runtime
    from ...client.connection import connect_to_temporal
    from ...client.settings import Settings
    from ...testing.processes import HOST, free_port
    from ...testing.servers import start_dev_server
    from ..conversation import converse
    from ..demo import demo_notice, with_demo_model
    from ..loading import load
    from ..serving import stop_on_signal, working

    file = load(target)
    settings = Settings.load()
    agents, on_demo = with_demo_model(file.agents)
    async with AsyncExitStack() as stack:
        _claim_folder(stack)
        temporal_port = free_port(temporal_port)
        ui_port = _choose_port(ui_port, temporal_port + 1000)
        stop = stop_on_signal()
        server = await start_dev_server(port=temporal_port, ui_port=ui_port, database=_FOLDER / "temporal.db")
        stack.push_async_callback(server.shutdown)
        # In the environment, so that a tool's own `connect()` finds this server too.
        os.environ["TEMPORAL_ADDRESS"] = server.address
        runtime = Runtime(await connect_to_temporal(settings, for_worker=True), agents, settings)
        await stack.enter_async_context(working(runtime, file, stop))
        facts = {
            "Agents": ", ".join(runtime.registry.agents),
            "Temporal": f'{server.address}, task queue "{settings.task_queue}"',
            "Temporal UI": f"http://{HOST}:{ui_port}",
        }
        if console:
            facts["Console"] = await _open_console(stack, runtime.client, port, facts["Temporal UI"], file)
        chat_id = chat_id or f"dev-{runtime.registry.default}"
        if chat:
            facts |= {"Chat": chat_id, "Logs": str(_FOLDER / "dev.log")}
        warn("\n".join(f"{name:<13}{fact}" for name, fact in facts.items()))
        if on_demo:
            warn(demo_notice(on_demo))

        async def stopped() -> int:
            await stop.wait()
            return 0

        if not chat:
            warn("Ready. Ctrl-C stops.")
            return await stopped()
        try:
            return await first_of(converse(runtime.client.chat(chat_id)), stopped())
        finally:
            stop.set()  # So that one Ctrl-C cuts the drain short.


async def _open_console(
    stack: AsyncExitStack, wakeful: "Wakeful", port: int | None, ui_url: str, file: "AgentFile"
) -> str:
    if not all(find_spec(name) for name in _GATEWAY_NEEDS):
        return "not installed; it comes with the extra wakeful[gateway]"
    from ...gateway.server import serving
    from ...gateway.settings import GatewaySettings
    from ...testing.processes import HOST

    settings = GatewaySettings.load(temporal_ui_url=ui_url)
    return await stack.enter_async_context(
        serving(
            wakeful,
            host=HOST,
            port=_choose_port(port, _CONSOLE_PORT),
            settings=settings,
            webhooks=file.webhooks,
        )
    )


def _claim_folder(stack: AsyncExitStack) -> None:
    """Two servers on one database file would take its shards from each other."""
    import fcntl

    lock = stack.enter_context((_FOLDER / "dev.lock").open("w"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        fail("Another `wakeful dev` is running in this folder. Stop it, or join it with `wakeful chat`.")


def _choose_port(asked: int | None, usual: int) -> int:
    from ...testing.binaries import ServerError
    from ...testing.processes import free_port

    if asked is None:
        with suppress(ServerError):
            return free_port(usual)
    return free_port(asked or 0)


def _port_of(address: str) -> int:
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        fail(f'TEMPORAL_ADDRESS is "{address}". Give a host and a port, as in localhost:7233.')
    if host not in _THIS_MACHINE:
        fail(
            f"TEMPORAL_ADDRESS names {host}, but `wakeful dev` starts a server on this machine. "
            "Unset it, or use that server with `wakeful worker`."
        )
    return port or _TEMPORAL_PORT


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(dev)
