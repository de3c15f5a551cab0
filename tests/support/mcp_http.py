"""Real MCP servers over HTTP on loopback, one of them with its own OAuth issuer."""

import asyncio
import contextlib
import secrets
import socket
import time

import uvicorn
from mcp.server import Server
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from mcp_types import CallToolResult, ListToolsResult, TextContent, Tool

from tests.support.mcp_server import shop


class Host:
    """A port on which an app can be started, cut off and started again."""

    def __init__(self):
        self._socket = self._bind(0)
        self.port = self._socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        self._server = None

    @staticmethod
    def _bind(port):
        # Bound but not listening: connections are refused, and nobody else is given the port.
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def hang(self):
        self._socket.listen()

    async def serve(self, app):
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        self._server.capture_signals = contextlib.nullcontext
        self._task = asyncio.create_task(self._server.serve([self._socket]))
        await until(lambda: self._server.started)

    async def stop(self):
        """Drops every connection, as a crash would."""
        if server := self._server:
            for listener in server.servers:
                listener.close()
            self._socket = self._bind(self.port)
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            for task in server.server_state.tasks:
                task.cancel()
            server.should_exit = True
            await self._task
            self._server = None

    async def close(self):
        await self.stop()
        self._socket.close()


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (value := await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.01)
    return value


def listing(schemas):
    """An app that lists `schemas` as they are at each request, two to a page, and echoes any call."""

    async def list_tools(ctx, params):
        start = int(params.cursor) if params and params.cursor else 0
        tools = [Tool(name=name, input_schema=schema) for name, schema in schemas.items()]
        more = start + 2 < len(tools)
        return ListToolsResult(tools=tools[start : start + 2], next_cursor=str(start + 2) if more else None)

    async def call_tool(ctx, params):
        return CallToolResult(content=[TextContent(type="text", text=f"{params.name} {params.arguments}")])

    return Server("listing", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()


class Issuer:
    """An OAuth provider whose user always agrees. Each refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refreshes = 0

    def app(self, host):
        auth = AuthSettings(
            issuer_url=host.origin,
            resource_server_url=host.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        return shop(auth=auth, auth_server_provider=self).streamable_http_app()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=[],
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(client)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
