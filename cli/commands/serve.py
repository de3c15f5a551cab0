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
    webhooks: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file or module whose inbound webhooks to serve.")
    ] = None,
) -> None:
    """Serve the HTTP API, A2A and the console. It needs no agent file: workers run the agents."""
    run(_serve(host, port, webhooks))


async def _serve(host: str, port: int, file: str | None) -> None:
    import asyncio
    import signal

    from ...client import connect
    from ..loading import load_webhooks

    try:
        from ...gateway.server import check_host, serving
        from ...gateway.settings import GatewaySettings
    except ModuleNotFoundError as error:
        fail(f"The gateway needs Wakeful's `gateway` extra: {error.name} is missing. Install it.")

    settings = GatewaySettings.load()
    check_host(host, settings)
    webhooks = load_webhooks(file) if file else []
    async with (
        connect(worker_timeout=settings.worker_timeout) as wakeful,
        serving(wakeful, host=host, port=port, settings=settings, webhooks=webhooks) as url,
    ):
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        say(f"Console and API: {url}")
        await stop.wait()
