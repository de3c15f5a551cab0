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
    """The HTTP gateway as an ASGI application, to mount under any prefix of your own.

    Its settings come from the environment.

    Args:
        authenticate: A sync or async function of Starlette's `Request` that returns the caller's id, an
            `Identity`, or None for a 401. It takes the place of the gateway's own tokens.
        webhooks: The inbound webhooks to serve.
        client: A client to use, in place of a connection of its own.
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
        """The gateway's client, for your own routes. Raises `WakefulError` outside `lifespan`."""
        return self._started()[0]

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncGenerator[None]:
        """Connect, and run the gateway for as long as this context lasts.

        Your application must enter it, or take it as its own `lifespan`, since a mounted app is not told of
        start-up.
        """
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
