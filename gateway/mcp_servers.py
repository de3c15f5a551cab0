"""Routes by which a caller adds, switches off and signs in to MCP servers of their own."""

import asyncio
import secrets
from collections.abc import Coroutine, Generator
from contextlib import contextmanager
from hashlib import sha256
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, StrictBool, StringConstraints
from sqlalchemy import Connection
from yarl import URL

from ..agents.mcp.caller_access import Access, screen_of
from ..agents.mcp.redaction import Redactor
from ..agents.mcp.servers import require_sdk
from ..capabilities.caller_mcp import rows
from ..capabilities.caller_mcp.rows import Saved
from ..client import InvalidInput, WakefulError
from ..client.errors import checking
from ..client.screening import Forbidden
from ..client.settings import Settings
from ..protocol.wire import Typed, clip
from .addresses import base_url
from .backend import TheBackend, TheCaller, allow_longer, routes
from .problems import Refusal, unavailable

router = routes("mcp servers")
pages = APIRouter(include_in_schema=False)

T = TypeVar("T")

PER_CALLER = 10
CALLBACK = "/mcp-signed-in/"
_SIGN_IN_SECONDS = 900
_OAUTH_SECONDS = 30


class NewServer(Typed):
    name: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9][A-Za-z0-9-]{0,19}$")]
    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2_000)]
    bearer: Annotated[str, Field(max_length=8_000)] | None = None
    """For a server that takes a key, and has no sign-in."""


class Switch(Typed):
    enabled: StrictBool


class ShownServer(BaseModel):
    name: str
    origin: str
    """The rest of its address may hold a key."""
    enabled: bool
    has_bearer: bool
    signed_in: bool


class SignInAt(BaseModel):
    url: str


def check(settings: Settings) -> None:
    """A gateway that offers these routes does not start without what they need."""
    if settings.caller_mcp_hosts:
        screen_of(settings)
        try:
            require_sdk()
        except ImportError as error:
            raise WakefulError(str(error)) from None


async def _access(backend: TheBackend, caller: TheCaller) -> Access:
    if not backend.offers_mcp:
        raise Refusal(
            403, "forbidden", "Callers may not add MCP servers. WAKEFUL_CALLER_MCP_HOSTS allows it."
        )
    return await Access.of(backend.wakeful, caller.owner)


TheAccess = Annotated[Access, Depends(_access)]


async def _saved(name: str, access: TheAccess) -> Saved:
    if (saved := (await access.saved()).get(name)) is None:
        raise Refusal(404, "not_found", "You have no MCP server of that name.")
    return saved


TheServer = Annotated[Saved, Depends(_saved)]


@router.get("/mcp-servers")
async def mcp_servers(access: TheAccess) -> list[ShownServer]:
    """The caller's own."""
    return [
        ShownServer(
            name=each.name,
            origin=str(URL(each.url).origin()),
            enabled=each.enabled,
            has_bearer=each.bearer is not None,
            signed_in=not each.bearer and (await access.auth(each).status()).state == "authorized",
        )
        for each in (await access.saved()).values()
    ]


@router.post("/mcp-servers", status_code=204)
async def add_mcp_server(request: Request, access: TheAccess, body: NewServer) -> None:
    """Its tools count from the next turn, in each of the caller's chats whose agent allows it."""
    allow_longer(request, _OAUTH_SECONDS)
    new = Saved(name=body.name, url=body.url, bearer=(body.bearer or "").strip() or None)
    try:
        await access.screen.addresses(new.url)
    except (Forbidden, OSError) as error:
        why = error if isinstance(error, Forbidden) else "its host is not known"
        raise InvalidInput(f"The url is refused: {why}.") from None
    with checking("MCP server"):
        access.check(new)

    def add(connection: Connection) -> None:
        if (servers := rows.servers(connection, access.owner)).get(new.name) == new:
            return
        if len(servers) >= PER_CALLER:
            raise InvalidInput(f"You have {PER_CALLER} MCP servers, which is the most. Remove one.")
        if not rows.add(connection, access.owner, new):
            raise InvalidInput(f'You have an MCP server named "{new.name}". Remove it, or give another name.')

    await access.store.database.write(add)


@router.post("/mcp-servers/{name}/switch", status_code=204)
async def switch_mcp_server(access: TheAccess, saved: TheServer, body: Switch) -> None:
    """Switch it on or off. Its sign-in is kept."""
    changed = saved.model_copy(update={"enabled": body.enabled})
    await access.store.database.write(lambda connection: rows.change(connection, access.owner, changed))


@router.delete("/mcp-servers/{name}", status_code=204)
async def remove_mcp_server(request: Request, access: TheAccess, saved: TheServer) -> None:
    """Forget it and its tokens, and ask their issuer to revoke them."""
    allow_longer(request, _OAUTH_SECONDS)
    if not saved.bearer:
        with _as_refusal():
            await _quietly(access, saved, access.auth(saved).delete_tokens())
    await access.store.database.write(lambda connection: rows.remove(connection, access.owner, saved.name))


@router.post("/mcp-servers/{name}/sign-in")
async def sign_in_to_mcp_server(
    request: Request, response: Response, access: TheAccess, saved: TheServer
) -> SignInAt:
    """The address at which to sign in. It works only in the browser that gets this answer's cookie."""
    allow_longer(request, _OAUTH_SECONDS)
    if saved.bearer:
        raise InvalidInput("This server has a bearer, and so no sign-in.")
    callback, session = base_url(request) + CALLBACK, secrets.token_urlsafe(32)
    with _as_refusal():
        begin = access.auth(saved, callback + "{issuer_hash}").start_authorization(session_id=session)
        begun = await _quietly(access, saved, begin)
    await access.store.database.write(
        lambda connection: rows.swap_login(
            connection, access.owner, session, None, f"{access.owner} {saved.name}", _SIGN_IN_SECONDS
        )
    )
    url = URL(callback)
    response.set_cookie(
        _cookie_for(begun.state),
        session,
        _SIGN_IN_SECONDS,
        path=url.raw_path,
        secure=url.scheme == "https",
        httponly=True,
    )
    return SignInAt(url=begun.url)


@pages.get(CALLBACK + "{issuer}")
async def signed_in(request: Request, issuer: str, backend: TheBackend, state: str = "") -> PlainTextResponse:
    """A browser comes back here with no token. Its cookie says whose sign-in it began."""
    store, session = await backend.connection.store(), request.cookies.get(_cookie_for(state), "")
    begun = (
        backend.offers_mcp
        and session.isascii()
        and " " not in session
        and await store.read(lambda c: rows.login(c, session))
    )
    owner, _, name = (begun or "").partition(" ")
    access = await Access.of(backend.wakeful, owner) if begun else None
    if access is None or (saved := (await access.saved()).get(name)) is None:
        return PlainTextResponse(
            "This browser has begun no sign-in in the last 15 minutes. Begin again.", 400
        )
    callback = base_url(request) + CALLBACK
    finish = access.oauth(callback + "{issuer_hash}").finish_authorization(
        f"{callback}{issuer}?{request.url.query}", user_id=access.user_id, session_id=session
    )
    try:
        with _as_refusal():
            await asyncio.wait_for(_quietly(access, saved, finish), _OAUTH_SECONDS)
    except Refusal as refusal:
        return PlainTextResponse(refusal.message, refusal.status)
    return PlainTextResponse(f"You are signed in to {name}. You can close this tab.")


def _cookie_for(state: str) -> str:
    """One for each sign-in, so that several can be under way."""
    return f"wakeful_mcp_{sha256(state.encode()).hexdigest()[:16]}"


def _quietly(access: Access, saved: Saved, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """The SDK's HTTP client logs each address, and a key may be part of one."""
    return asyncio.create_task(work, context=Redactor(access.server(saved, {})).context())


@contextmanager
def _as_refusal() -> Generator[None]:
    from mcp.client.oauth import OAuthError, OAuthUnavailableError

    try:
        yield
    except OAuthUnavailableError as error:
        raise unavailable("no_provider", f"The sign-in cannot go on now: {clip(str(error), 500)}") from None
    except (OAuthError, ValueError) as error:
        raise Refusal(400, "sign_in_failed", f"The sign-in failed: {clip(str(error), 500)}") from None
