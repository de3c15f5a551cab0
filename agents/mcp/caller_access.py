"""How a caller's own MCP servers are reached: only at screened addresses, and with logins from the store."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import httpx2

from ...capabilities.caller_mcp import rows
from ...capabilities.caller_mcp.rows import Saved
from ...client.screening import Forbidden, Screen, ScreenedTransport
from ...client.settings import Settings
from ...client.wakeful import Wakeful
from ...protocol.errors import WakefulError
from ...store.store import Store
from .servers import McpServer

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthApp, StoreKey, UserAuth

ANSWER_BYTES = 5_000_000
"""The caller chose the server, and what it sends is parsed on an event loop that all chats share."""


def screen_of(settings: Settings) -> Screen:
    """Raises unless callers may have servers."""
    if not settings.caller_mcp_hosts:
        raise WakefulError("Set WAKEFUL_CALLER_MCP_HOSTS to the hosts that callers may add, or to * for any.")
    if settings.encryption_keys is None:
        raise WakefulError(
            "Set WAKEFUL_ENCRYPTION_KEYS too: callers' MCP tokens are only ever stored encrypted."
        )
    return Screen(settings.caller_mcp_hosts, settings.caller_mcp_networks, "WAKEFUL_CALLER_MCP_")


@dataclass(frozen=True)
class Access:
    """One caller's. It is also the store that the MCP SDK keeps that caller's logins in."""

    store: Store
    screen: Screen
    owner: str

    @classmethod
    async def of(cls, client: Wakeful, owner: str | None) -> Self:
        connection = client._connection  # pyright: ignore[reportPrivateUsage]
        return cls(await connection.store(), screen_of(connection.settings), owner or "")

    async def saved(self) -> dict[str, Saved]:
        return await self.store.read(lambda connection: rows.servers(connection, self.owner))

    def server(self, saved: Saved, policy: dict[str, Any]) -> McpServer:
        # The prefix keeps a caller from taking the name of one of the author's.
        server = _CallersServer(saved.url, name=f"my_{saved.name}", bearer=saved.bearer, **policy)
        vars(server).update(access=self, saved=saved)
        return server

    def check(self, saved: Saved) -> None:
        """Raises ValueError if no worker could use it."""
        if not self.server(saved, {}).bearer:
            self.auth(saved)

    def oauth(self, redirect_uri: str | None = None) -> "OAuthApp":
        from mcp.client.oauth import OAuthApp

        def client() -> httpx2.AsyncClient:
            return httpx2.AsyncClient(transport=_Bounded(self.screen), trust_env=False)

        return OAuthApp("Wakeful", store=self, redirect_uri=redirect_uri, http_client_factory=client)

    @property
    def user_id(self) -> str:
        return self.owner or "nobody"

    def auth(self, saved: Saved, redirect_uri: str | None = None) -> "UserAuth":
        return self.oauth(redirect_uri).auth(saved.url, user_id=self.user_id, account=saved.name)

    async def get(self, key: "StoreKey", /) -> str | None:
        return await self.store.read(lambda connection: rows.login(connection, f"{self.owner} {key}"))

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self.store.database.write(
            lambda connection: rows.swap_login(
                connection, self.owner, f"{self.owner} {key}", expected, value, ttl
            )
        )


class _CallersServer(McpServer):
    if TYPE_CHECKING:
        access: Access
        saved: Saved

    _most_tools = 200
    _most_list_bytes = 1_000_000
    _how_to_log_in = "it needs a sign-in. Sign in to it in the chat's settings"

    def identity(self) -> str:
        return f"{super().identity()} {self.access.owner} {self.name}"

    def _http_options(self) -> dict[str, Any]:
        auth = None if self.bearer else self.access.auth(self.saved)
        return {"auth": auth, "transport": _Bounded(self.access.screen), "trust_env": False}


class _Bounded(ScreenedTransport):
    """Answers are limited in size, and so may not be compressed."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.headers["Accept-Encoding"] = "identity"
        try:
            response = await super().handle_async_request(request)
        except (Forbidden, OSError) as error:
            why = error if isinstance(error, Forbidden) else "its host is not known"
            raise httpx2.ConnectError(f"The address is refused: {why}.") from None
        if response.headers.get("content-encoding", "identity") != "identity":
            await response.aclose()
            raise httpx2.ReadError("The answer is compressed, which was not asked for.")
        response.stream = _Limited(cast(httpx2.AsyncByteStream, response.stream))
        return response


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for part in self._stream:
            if (size := size + len(part)) > ANSWER_BYTES:
                raise httpx2.ReadError(f"The answer is over {ANSWER_BYTES:,} bytes.")
            yield part

    async def aclose(self) -> None:
        await self._stream.aclose()
