"""The limits on every event stream, A2A's too: how many, how slow, and for how long."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .callers import Caller
from .problems import Refusal
from .settings import GatewaySettings


class StreamLimits:
    """ASGI middleware, inside the guard. It ends a stream by cancelling the route that feeds it."""

    def __init__(self, app: ASGIApp, settings: GatewaySettings) -> None:
        self._app = app
        self._settings = settings
        self._open = Counter[str | None]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller: Caller = scope.get("wakeful.caller", Caller())
        now, most = asyncio.get_running_loop().time, self._settings.max_streams
        deadline, held = asyncio.timeout(None), ExitStack()
        streaming = cut = False

        async def limited(message: Message) -> None:
            nonlocal streaming, cut
            if _begins_stream(message):
                if self._open[caller.id] >= most:
                    why = f"Over {most} open streams. Close one."
                    await Refusal(429, "too_many_streams", why).response()(scope, receive, send)
                    cut = True
                else:
                    streaming = True
                    self._open[caller.id] += 1
                    held.callback(self._release, caller)
                    deadline.reschedule(caller.expires and now() + caller.expires - time.time())
            if not cut:
                try:
                    async with asyncio.timeout(self._settings.send_timeout if streaming else None):
                        await send(message)
                except TimeoutError:
                    cut = True
            if cut and not deadline.expired():
                deadline.reschedule(now())

        try:
            with held:
                async with deadline:
                    await self._app(scope, receive, limited)
        except TimeoutError:
            if not deadline.expired():
                raise
            await limited({"type": "http.response.body", "body": b""})

    def _release(self, caller: Caller) -> None:
        self._open[caller.id] -= 1
        if not self._open[caller.id]:
            del self._open[caller.id]


def _begins_stream(message: Message) -> bool:
    return message["type"] == "http.response.start" and (
        Headers(raw=message.get("headers", [])).get("content-type", "").startswith("text/event-stream")
    )
