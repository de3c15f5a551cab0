"""`wakeful serve`: the gateway."""

from typing import Annotated

import typer

from ..output import fail, say
from ..running import run


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs authentication.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API, A2A and the console. It needs no agent file: workers run the agents."""
    run(_serve(host, port))


async def _serve(host: str, port: int) -> None:
    import asyncio
    import signal

    from ...client import connect

    try:
        from ...gateway.server import check_host, serving
        from ...gateway.settings import GatewaySettings
    except ModuleNotFoundError as error:
        fail(f"The gateway needs Wakeful's `gateway` extra: {error.name} is missing. Install it.")

    settings = GatewaySettings.load()
    check_host(host, settings)
    # A caller should hear that no worker runs before the request's own time is up.
    async with (
        connect(worker_timeout=settings.backend_timeout / 3) as wakeful,
        serving(wakeful, host=host, port=port, settings=settings) as url,
    ):
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        say(f"Console and API: {url}")
        await stop.wait()
