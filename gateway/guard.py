"""What every request passes before any route sees it: origin, token, rate, size and cost."""

import asyncio
from collections import Counter
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .addresses import own_path, undecoded_path
from .callers import Caller
from .costs import Body, check_url
from .identities import Authenticate, caller_by
from .mcp_servers import CALLBACK
from .problems import Refusal
from .rates import Rates
from .settings import GatewaySettings
from .tokens import Verifier

_PUBLIC = ("/", "/healthz", "/readyz", "/openapi.json", "/sign-in")
_PUBLIC_FOLDERS = ("/console/", "/.well-known/", CALLBACK)
_WEBHOOKS = "/v1/hooks/"
_FOREIGN = "This Origin is not allowed. Add it to WAKEFUL_ALLOWED_ORIGINS."
_BODIES_AT_ONCE = 4
_SIGN_IN_BYTES = 40_000
_DELIVERY_BYTES = 5_000_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """ASGI middleware. A route is private unless it is listed here, so a new one cannot be left open."""

    def __init__(
        self,
        app: ASGIApp,
        settings: GatewaySettings,
        verifier: Verifier,
        authenticate: Authenticate | None = None,
    ) -> None:
        self._app = app
        self._settings = settings
        self._verifier = verifier
        self._authenticate = authenticate
        self._rates = Rates(settings.requests_per_minute)
        self._body_bytes = Counter[str | None]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        with ExitStack() as held:
            try:
                receive = await self._admit(scope, receive, held)
            except Refusal as refusal:
                await refusal.response()(scope, receive, send_with_headers)
                return
            if own_path(scope).startswith("/v1/"):
                # Routes decode their own parameters, so that an id may hold a slash.
                scope["path"] = undecoded_path(scope)
            await self._app(scope, receive, send_with_headers)

    async def _admit(self, scope: Scope, receive: Receive, held: ExitStack) -> Receive:
        headers, path = Headers(scope=scope), own_path(scope)
        check_url(scope)
        if scope["method"] == "POST" and path.startswith(_WEBHOOKS):
            return _replaying(await self._read_delivery(scope, path, receive, held), receive)
        if not self._settings.authenticates:
            self._check_local(scope, headers)
        if scope["method"] in ("GET", "HEAD") and (path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS)):
            return receive
        if (scope["method"], path) == ("POST", "/sign-in"):
            # It is not counted, or whoever has no token could keep everybody from getting one.
            message = await self._read_body(None, headers, receive, held, _SIGN_IN_BYTES)
            Body(path, headers.get("content-type", ""), message.get("body", b"")).check()
        else:
            caller = scope["wakeful.caller"] = await self._caller(scope, headers)
            self._rates.require(caller.id, 1)
            self._rates.spend(caller.id, 1)
            message = await self._read_body(caller.id, headers, receive, held, self._settings.max_body_bytes)
            if data := message.get("body"):
                self._check_cost(caller, Body(path, headers.get("content-type", ""), data))
        return _replaying(message, receive)

    async def _read_delivery(self, scope: Scope, path: str, receive: Receive, held: ExitStack) -> Message:
        """Anybody may send one, so it has less room and time than a caller's. Its route verifies it."""
        if path.removeprefix(_WEBHOOKS) not in scope["app"].state.webhooks:
            raise Refusal(404, "not_found", "There is no such webhook. Is the gateway given its file?")
        most, seconds = min(_DELIVERY_BYTES, self._settings.max_body_bytes), self._settings.send_timeout
        try:
            async with asyncio.timeout(seconds):
                # Each webhook has its own allowance. No caller's id has a line break.
                return await self._read_body(f"\n{path}", Headers(scope=scope), receive, held, most)
        except TimeoutError:
            raise Refusal(
                408, "timeout", f"The body took over {seconds:g} s.", {"Connection": "close"}
            ) from None

    async def _caller(self, scope: Scope, headers: Headers) -> Caller:
        if self._authenticate is None:
            return await self._verifier.caller(headers.get("authorization", ""))
        # The application's sign-in is most likely a cookie, which a browser sends for any page that asks.
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        is_own = (
            site in ("same-origin", "none")
            if site
            else origin is None or origin.partition("://")[2] == headers.get("host")
        )
        if (
            scope["method"] not in ("GET", "HEAD")
            and not is_own
            and origin not in self._settings.allowed_origins
        ):
            raise Refusal(403, "forbidden", _FOREIGN)
        return await caller_by(self._authenticate, scope)

    def _check_local(self, scope: Scope, headers: Headers) -> None:
        """With no token to ask for, this is all that keeps out the other pages in the user's browser."""
        # Whoever is not a browser can write any Host, and a proxy writes its own.
        peer = scope.get("client")
        if (peer and not is_loopback(peer[0])) or "forwarded" in headers or "x-forwarded-for" in headers:
            why = "With no authentication, only this machine is served, and through no proxy."
            raise Refusal(403, "forbidden", f"{why} Set WAKEFUL_JWKS_URL or WAKEFUL_JWT_KEY.")
        host, name = headers.get("host", ""), ""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
        if not is_loopback(name):
            raise Refusal(403, "forbidden", "With no authentication, Host must be localhost or 127.0.0.1.")
        if headers.get("origin") not in (None, f"http://{host}", *self._settings.allowed_origins):
            raise Refusal(403, "forbidden", _FOREIGN)
        # An image or a script that another page loads comes with no Origin.
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign and headers.get("sec-fetch-mode") == "no-cors" and "origin" not in headers:
            raise Refusal(403, "forbidden", "With no authentication, another page may not embed this.")

    def _check_cost(self, caller: Caller, body: Body) -> None:
        # Requests that began together were all let in before any of their bodies was counted.
        self._rates.require(caller.id, 0)
        try:
            body.check()
        finally:
            self._rates.spend(caller.id, body.extra_requests)

    async def _read_body(
        self, sender: str | None, headers: Headers, receive: Receive, held: ExitStack, most: int
    ) -> Message:
        """Read the body here, since a route would turn an error in mid-read into one of its own."""
        at_once = _BODIES_AT_ONCE * self._settings.max_body_bytes
        too_large = Refusal(413, "too_large", f"The body is over {most} bytes. Send less at a time.")
        if int(headers.get("content-length", 0)) > most:
            raise too_large
        body, size = bytearray(), 0
        held.callback(lambda: self._release(sender, size))
        while (message := await self._next_part(receive))["type"] == "http.request":
            body += (part := message.get("body", b""))
            size += len(part)
            self._body_bytes[sender] += len(part)
            if size > most:
                raise too_large
            if part and self._body_bytes[sender] > at_once:
                why = f"Your open requests hold over {at_once} bytes. Let one end first."
                raise Refusal(429, "rate_limited", why, {"Retry-After": "2"})
            if not message.get("more_body"):
                return {"type": "http.request", "body": bytes(body)}
        return message

    async def _next_part(self, receive: Receive) -> Message:
        try:
            async with asyncio.timeout(self._settings.send_timeout):
                return await receive()
        except TimeoutError:
            why = f"No more of the body came for {self._settings.send_timeout:g} s. Send the request again."
            raise Refusal(408, "timeout", why, {"Connection": "close"}) from None

    def _release(self, sender: str | None, size: int) -> None:
        self._body_bytes[sender] -= size
        if not self._body_bytes[sender]:
            del self._body_bytes[sender]


def _replaying(message: Message, receive: Receive) -> Receive:
    unread = [message]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
