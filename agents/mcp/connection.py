"""One open connection to a server. Importing this module imports the SDK."""

import asyncio
import os
import re
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar, cast

import anyio
import httpx2
import structlog
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ...protocol import limits
from ...protocol.wire import Json, clip, explain, scrub
from .failures import Failure, Fate
from .oauth import auth_for
from .redaction import Redactor
from .servers import McpServer

TOOLS_PER_SERVER = 2_000

T = TypeVar("T")
log = structlog.get_logger("wakeful.mcp")


class Connection:
    """Opens at once. All that goes wrong is raised as a Failure, with no secret in it."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._redact = Redactor(server)
        self._client: Client | None = None
        self._error: BaseException | None = None
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self._requests = 0
        self._retired = False
        self._status = 0
        self._stderr: deque[str] = deque(maxlen=3)
        # The SDK's task groups must be left by the task that entered them, and they cancel it on a
        # failure. So that task is ours, never an activity's.
        self._scope = anyio.CancelScope()
        self.task = self._spawn(self._hold())

    @property
    def usable(self) -> bool:
        return not (self._retired or self._ended.is_set())

    def retire(self) -> None:
        """Closes once the requests in flight, which may be other chats' calls, have ended."""
        self._retired = True
        if not self._requests:
            self.close()

    def close(self) -> None:
        self._ended.set()
        if self._client is None:
            self._scope.cancel()

    async def list_tools(self) -> list[Json]:
        async def pages(client: Client) -> list[Json]:
            tools: list[Json] = []
            cursor = None
            while client.server_capabilities.tools is not None:
                page = await client.list_tools(cursor=cursor)
                tools += [tool.model_dump(by_alias=True) for tool in page.tools]
                if len(tools) > TOOLS_PER_SERVER:
                    raise ValueError(f"it lists more than {TOOLS_PER_SERVER:,} tools")
                if not (cursor := page.next_cursor):
                    break
            return tools

        return await self._request(pages)

    async def call(self, name: str, arguments: Json) -> Json:
        result = await self._request(lambda client: client.call_tool(name, arguments))
        return result.model_dump(by_alias=True, exclude_none=True)

    async def opened(self) -> Client:
        await self._settled.wait()
        if self._client is None or self._ended.is_set():
            raise Failure(self._describe(self._error), Fate.NOT_SENT)
        return self._client

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        async def run() -> T:
            client = await self.opened()
            try:
                return await send(client)
            except Exception as error:
                if isinstance(error, SessionNotFoundError):
                    self._retired = True
                failure = Failure(self._describe(error), self._fate(error))
            raise failure  # Out here it has no link to the error, which may quote a secret.

        self._requests += 1
        try:
            return await self._spawn(run())
        finally:
            self._requests -= 1
            if self._retired:
                self.retire()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return asyncio.create_task(work, context=self._redact.context())

    async def _hold(self) -> None:
        try:
            with self._scope:
                transport = self._http() if self._server.url else self._stdio()
                # A result that misses its output schema is still news: the tool has run.
                client = Client(transport, cache=None, validate_tool_results=False, middleware=[_mend_list])
                async with client as self._client:
                    self._settled.set()
                    await self._ended.wait()
        except Exception as error:
            self._error = error
        finally:
            self._ended.set()
            self._settled.set()

    @asynccontextmanager
    async def _http(self) -> AsyncGenerator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            # The SDK reports every HTTP error in the same words.
            if response.request.method == "POST":
                self._status = response.status_code

        server = self._server
        async with (
            httpx2.AsyncClient(
                headers=server.http_headers(),
                auth=auth_for(server) if server.uses_oauth else None,
                # A call may be silent for as long as its tool's timeout allows.
                timeout=httpx2.Timeout(None, connect=server.connect_seconds),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                server.url or "",
                http_client=http,
                max_sse_event_size=limits.RESULT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncGenerator[Any]:
        server = self._server
        parameters = StdioServerParameters(
            command=server.command or "", args=list(server.args), env=dict(server.env), cwd=server.cwd
        )
        sender, receiver = anyio.create_memory_object_stream[Any]()

        source, sink = os.pipe()
        reader = threading.Thread(target=self._read_stderr, args=(source,), daemon=True)
        reader.start()

        async def relay(messages: Any) -> None:
            # The SDK tells nobody when the process ends, and the next call must not be lost on it.
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await sender.send(message)
                self._retired = True
                await asyncio.to_thread(reader.join, 1)  # Its last words usually say why it ended.
            self._ended.set()

        with os.fdopen(sink, "w") as stderr, sender, receiver:
            async with stdio_client(parameters, stderr) as (read, write), anyio.create_task_group() as tasks:
                stderr.close()  # Only the process holds the pipe now, so the reader ends when it does.
                tasks.start_soon(relay, read)
                yield receiver, write
                tasks.cancel_scope.cancel()

    def _read_stderr(self, descriptor: int) -> None:
        with os.fdopen(descriptor, errors="replace") as stream:
            while line := stream.readline(100_000):
                if line := _one_line(self._redact(line), 300):
                    self._stderr.append(line)
                    log.debug("mcp server wrote", server=self._server.label, line=line)

    def _fate(self, error: Exception) -> Fate:
        unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if unreached or isinstance(error, SessionNotFoundError):
            return Fate.NOT_SENT
        if isinstance(error, ConnectionClosedError) or self._status >= 500:
            return Fate.UNKNOWN
        if self._status == 429:
            return Fate.NOT_SENT
        return Fate.REFUSED if isinstance(error, MCPError | AuthorizationRequiredError) else Fate.UNKNOWN

    def _describe(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = cast("BaseExceptionGroup[BaseException]", error).exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            return "it needs a login. Run `wakeful mcp login` with its URL, in the worker's folder"
        if isinstance(error, MCPError) and self._status in (401, 403):
            return f"it answered HTTP {self._status}. Check its key or bearer, or set oauth and log in"
        if isinstance(error, OSError) and self._server.command:
            why = f"{error.filename or self._server.command} cannot be used: {error.strerror}"
        elif isinstance(error, ConnectionClosedError) and error.__cause__:
            why = f"{type(error.__cause__).__name__}: {error.__cause__}".rstrip(": ")
        elif isinstance(error, ConnectionClosedError) or not isinstance(error, Exception):
            why = "the connection closed"
            if self._stderr:
                why += "; its last output was: " + " | ".join(self._stderr.copy())
        else:
            why = explain(error) or type(error).__name__
            if self._status >= 400:
                why = f"HTTP {self._status}: {why}"
        return _one_line(self._redact(why), 1000).rstrip(".")


async def _mend_list(message: Any, call_next: Any) -> Any:
    """The SDK refuses a whole list if one schema, such as a bare `anyOf`, does not say it is an object."""
    result = await call_next(message)
    if message.method == "tools/list":
        for tool in result.get("tools", ()):
            schema: Json = tool.get("inputSchema") or {}
            tool["inputSchema"] = {key: value for key, value in schema.items() if value is not None}
            tool["inputSchema"]["type"] = "object"
            tool.pop("outputSchema", None)
    return result


def _one_line(text: str, chars: int) -> str:
    return clip(scrub(re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()), chars)
