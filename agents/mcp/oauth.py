"""OAuth for a server: a person logs in once, and workers refresh the saved tokens."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationHandler,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from .servers import McpServer, OAuth

TOKENS = Path(".wakeful/mcp")


def auth_for(server: McpServer, handler: AuthorizationHandler | None = None) -> UserAuth:
    """With no handler, as on a worker, a request that needs a login fails instead of opening a browser."""
    options = server.oauth if isinstance(server.oauth, dict) else OAuth()
    client = None
    if "client_id" in options:
        client = RegisteredClient(
            issuer=options.get("issuer", ""),
            client_id=options["client_id"],
            client_secret=options.get("client_secret"),
        )
    settings = ServerSettings(
        client=client,
        issuer=options.get("issuer"),
        scopes=options.get("scopes"),
        redirect_uri=options.get("redirect_uri"),
        # The author registered this very address with one named issuer.
        allow_fixed_redirect_uri=client is not None,
    )
    url = server.url or ""
    app = OAuthApp(
        "Wakeful",
        store=FileOAuthStore(TOKENS.resolve(), encryption_key=None),
        authorization_handler=handler,
        server_settings={url: settings},
    )
    return app.auth(url, user_id="worker")


async def login(server: McpServer, show: Callable[[str], None]) -> None:
    """Saves tokens, once a person has opened the address given to `show` and agreed."""

    async def open_url(url: str) -> None:
        show(url)

    _make_folder()
    await auth_for(server, partial(authorize_in_browser, open_url=open_url)).authorize()


async def logout(server: McpServer) -> bool:
    """Deletes the tokens and asks their issuer to revoke them. False if there were none."""
    _make_folder()
    auth = auth_for(server)
    if await auth.get_tokens() is None:
        return False
    await auth.delete_tokens()
    return True


def _make_folder() -> None:
    TOKENS.mkdir(mode=0o700, parents=True, exist_ok=True)
    (TOKENS / ".gitignore").write_text("*\n")
