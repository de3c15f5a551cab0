"""Where the gateway is, which may be under a prefix in another's application."""

from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.types import Scope


def own_path(scope: Scope) -> str:
    """The request's path below the prefix."""
    return scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))


def undecoded_path(scope: Scope) -> str:
    """The whole path, with the part below the prefix as the client spelt it."""
    own, parts = own_path(scope), scope["raw_path"].decode("latin-1").split("/")
    prefix = scope["path"].removesuffix(own)
    tails = ("/".join(["", *parts[skipped + 1 :]]) for skipped in range(prefix.count("/") + 1))
    # A middleware may have rewritten the path, and left the raw one as it was.
    return prefix + next((tail for tail in tails if unquote(tail) == own), quote(own))


def base_url(request: Request) -> str:
    """The gateway's address, as the sender of this request reaches it."""
    prefix = quote(request.scope.get("root_path", "").rstrip("/"))
    return (
        request.app.state.backend.settings.public_url
        or f"{request.url.scheme}://{request.url.netloc}{prefix}"
    )
