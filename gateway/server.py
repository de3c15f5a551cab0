"""The gateway on a port."""

import asyncio
import socket
import time
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from ..client import Wakeful, WakefulError
from ..webhooks import Inbound
from .app import create_app
from .guard import is_loopback
from .settings import GatewaySettings


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, send_timeout: float) -> None:
        super().__init__(config)
        self.ready = asyncio.Event()
        self._send_timeout = send_timeout
        self._unsent: dict[asyncio.Transport, tuple[int, float]] = {}
        """How many bytes wait on a connection, and since when that number has not changed."""

    async def on_tick(self, counter: int) -> bool:
        """Hang up on whoever has stopped reading. A closed transport keeps its unsent bytes for ever."""
        before, self._unsent, now = self._unsent, {}, time.monotonic()
        for transport in [connection.transport for connection in self.server_state.connections]:
            if size := transport.get_write_buffer_size():
                was, since = before.get(transport, (0, now))
                self._unsent[transport] = (size, since if size == was else now)
                if size == was and now - since > self._send_timeout:
                    transport.abort()
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Signals belong to the program that the gateway is a part of."""
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.ready.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hang up at once: a stream never ends by itself, and every request is safe to repeat."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in self.server_state.tasks:
            task.get_loop().call_later(1, task.cancel)
        await super().shutdown(sockets)


def check_host(host: str, settings: GatewaySettings) -> None:
    if not settings.authenticates and not is_loopback(host):
        raise WakefulError(
            f"With no authentication, the gateway listens on loopback only, not on {host}. "
            "Set WAKEFUL_JWKS_URL or WAKEFUL_JWT_KEY, with WAKEFUL_JWT_ISSUER and WAKEFUL_JWT_AUDIENCE."
        )


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise WakefulError(
            f"Cannot listen on {host}:{port}: {error}. Give another --host or --port."
        ) from None


@asynccontextmanager
async def serving(
    wakeful: Wakeful,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    settings: GatewaySettings | None = None,
    webhooks: Sequence[Inbound] = (),
) -> AsyncGenerator[str]:
    """Serve in the background, and yield the gateway's URL. Port 0 takes a free one."""
    settings = settings or GatewaySettings.load()
    check_host(host, settings)
    with _listen(host, port) as listener:
        # asyncio does this only for sockets of its own making, and without it each reply waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
        app = create_app(wakeful, settings, webhooks=webhooks, listens_at=url)
        config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, ws="none")
        server = _Server(config, settings.send_timeout)
        running = asyncio.create_task(server.serve([listener]))
        ready = asyncio.create_task(server.ready.wait())
        try:
            await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                raise WakefulError("The gateway did not start. The log above says why.")
            yield url
        finally:
            ready.cancel()
            server.should_exit = True
            await running
