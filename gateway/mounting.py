"""The gateway as a part of another's ASGI application."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ..client import Wakeful, WakefulError, connect
from ..webhooks import Inbound
from .app import create_app
from .identities import HOST_SCOPE, Authenticate
from .settings import GatewaySettings, HostedSettings


class Gateway:
    """An ASGI application, to mount under any prefix. Its settings come from the environment.

    Args:
        authenticate: Sync or async. Given Starlette's `Request`, returns the caller's id, an `Identity`, or
            None for a 401. It takes the place of the gateway's own tokens.
        webhooks: The inbound ones to serve.
        client: In place of a connection of its own.
    """

    def __init__(
        self,
        *,
        authenticate: Authenticate | None = None,
        webhooks: Sequence[Inbound] = (),
        client: Wakeful | None = None,
    ) -> None:
        if authenticate is not None and not callable(authenticate):
            raise TypeError("authenticate must be a function of the request.")
        self._authenticate, self._webhooks, self._given = authenticate, webhooks, client
        self._running: tuple[Wakeful, ASGIApp] | None = None

    @property
    def client(self) -> Wakeful:
        """For your own routes, while the gateway runs."""
        return self._started()[0]

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncGenerator[None]:
        """Connects, and runs the gateway. Yours must enter it: a mounted app is not told of start-up."""
        settings = (HostedSettings if self._authenticate else GatewaySettings).load()
        async with AsyncExitStack() as stack:
            client = self._given or await stack.enter_async_context(
                connect(worker_timeout=settings.worker_timeout)
            )
            own = create_app(client, settings, webhooks=self._webhooks, authenticate=self._authenticate)
            await stack.enter_async_context(own.router.lifespan_context(own))
            self._running = client, own
            stack.callback(setattr, self, "_running", None)
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self.lifespan)(scope, receive, send)
        else:
            await self._started()[1]({**scope, HOST_SCOPE: scope}, receive, send)

    def _started(self) -> tuple[Wakeful, ASGIApp]:
        if self._running is None:
            raise WakefulError(
                "The gateway has not been started. Give your application lifespan=gateway.lifespan, or enter "
                "`async with gateway.lifespan():` in its own."
            )
        return self._running
