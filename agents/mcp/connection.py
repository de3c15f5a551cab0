"""One open connection to a server. Importing this module imports the SDK."""

import asyncio
import os
import re
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import anyio
import httpx2
import structlog
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import ElicitationCapability, FormElicitationCapability

from ...protocol import limits
from ...protocol.wire import Json, clip, explain, scrub
from .elicitation import Elicitations
from .failures import Failure, Fate
from .forms import Caller
from .redaction import Redactor
from .servers import McpServer

# How the SDK reports an answer that is too large or cannot be parsed. Servers use its error codes too.
_GARBLED = ("SSE stream failed", "Failed to parse SSE message", "Failed to parse JSON response")
_MCP_CONTENT = ("application/json", "text/event-stream")

T = TypeVar("T")
log = structlog.get_logger("wakeful.mcp")


@dataclass
class _Http:
    """What HTTP said to one request. The SDK reports every HTTP error in the same words."""

    status: int = 0
    accepted: bool = False
    """The server took a message of this request, so the tool may have run."""
    unreadable: bool = False
    """It took the message, and answered with something other than MCP."""

    def note(self, response: httpx2.Response) -> None:
        if self.accepted and response.status_code == 202:
            return  # It acknowledges our answer to an elicitation, and says nothing of the call.
        self.status = response.status_code
        # The POST that refreshes an OAuth token is no MCP message.
        if response.is_success and "text/event-stream" in response.request.headers.get("accept", ""):
            kind = response.headers.get("content-type", "").lower()
            self.accepted = True
            self.unreadable = self.status == 202 or not kind.startswith(_MCP_CONTENT)


# Chats share a connection. The SDK sends each request in its caller's context, which keeps them apart.
_HTTP: ContextVar[_Http] = ContextVar("http")


class Connection:
    """Starts to connect when it is made. Every error is raised as a Failure, with no secret in it."""

    def __init__(self, server: McpServer, redact: Redactor, *, asks: bool = False) -> None:
        self._server = server
        self._redact = redact
        self.elicitations = Elicitations(self.retire) if asks else None
        self._client: Client | None = None
        self._error: BaseException | None = None
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self._requests = 0
        self._retired = False
        self._handshake = _Http()
        self._stderr: deque[str] = deque(maxlen=3)
        # The SDK's task groups cancel the task that entered them when the connection fails. So the
        # connection has a task of its own, and a failure never cancels an activity.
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
        bounds = self._server._most_tools, self._server._most_list_bytes  # pyright: ignore[reportPrivateUsage]
        return await self._request(partial(_all_tools, *bounds))

    async def call(self, name: str, arguments: Json, caller: Caller | None = None) -> Json:
        async def send(client: Client) -> Json:
            with self.elicitations.during(caller) if self.elicitations and caller else nullcontext():
                result = await client.call_tool(name, arguments)
            return result.model_dump(by_alias=True, exclude_none=True)

        return await self._request(send)

    async def opened(self) -> Client:
        await self._settled.wait()
        if self._client is None or self._ended.is_set():
            raise Failure(self._describe(self._error, self._handshake), Fate.NOT_SENT)
        return self._client

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        async def run() -> T:
            client = await self.opened()
            _HTTP.set(http := _Http())
            try:
                return await send(client)
            except Exception as error:
                if isinstance(error, SessionNotFoundError):
                    self._retired = True
                failure = Failure(self._describe(error, http), _fate(error, http))
            raise failure  # Outside `except`, so that it does not chain an error that may quote a secret.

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
        _HTTP.set(self._handshake)
        try:
            with self._scope:
                transport = self._http() if self._server.url else self._stdio()
                # The tool has run, so the model gets its result even if that misses the output schema.
                client = Client(
                    transport,
                    cache=None,
                    validate_tool_results=False,
                    middleware=[_mend_list],
                    elicitation_callback=self.elicitations,
                    elicitation_capabilities=ElicitationCapability(form=FormElicitationCapability()),
                )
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
            if response.request.method == "POST":
                _HTTP.get().note(response)

        async def note_token(request: httpx2.Request) -> None:
            self._redact.learn(request.headers.get("authorization", "").rpartition(" ")[2])

        server = self._server
        async with (
            httpx2.AsyncClient(
                headers=server.http_headers(),
                # A call may be silent for as long as its tool's timeout allows.
                timeout=httpx2.Timeout(None, connect=server.connect_seconds),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                event_hooks={"request": [note_token], "response": [note_status]},
                **server._http_options(),  # pyright: ignore[reportPrivateUsage]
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
            # The SDK does not report that the process has ended. Noticing lets the next call restart it.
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

    def _describe(self, error: BaseException | None, http: _Http) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = cast("BaseExceptionGroup[BaseException]", error).exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            return self._server._how_to_log_in  # pyright: ignore[reportPrivateUsage]
        if isinstance(error, MCPError) and http.status in (401, 403):
            return f"it answered HTTP {http.status}. Check its key or bearer, or set oauth and log in"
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
            if http.status >= 400:
                why = f"HTTP {http.status}: {why}"
        return _one_line(self._redact(why), 1000).rstrip(".")


async def _all_tools(most: int, most_bytes: int, client: Client) -> list[Json]:
    tools: dict[str, Json] = {}
    cursor = None
    followed: set[str] = set()
    size = 0
    while client.server_capabilities.tools is not None:
        # By the protocol, "" is a cursor like any other. But some servers mean "no more" by it, and
        # then refuse it or start again.
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and _fate(error, _HTTP.get()) is Fate.REFUSED:
                break
            raise
        known = len(tools)
        for tool in page.tools:
            tools.setdefault(tool.name, tool.model_dump(by_alias=True))
        if (size := size + len(page.model_dump_json())) > most_bytes:
            raise ValueError(f"its list of tools is over {most_bytes:,} bytes")
        if len(tools) > most:
            raise ValueError(f"it lists more than {most:,} tools")
        if page.next_cursor is None or (page.next_cursor in followed and len(tools) == known):
            break
        followed.add(cursor := page.next_cursor)
    return list(tools.values())


def _fate(error: Exception, http: _Http) -> Fate:
    unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    if unreached or isinstance(error, SessionNotFoundError) or http.status == 429:
        # After it was accepted, what failed is the attempt to resume its answer.
        return Fate.UNKNOWN if http.accepted else Fate.NOT_SENT
    garbled = isinstance(error, MCPError) and error.message.startswith(_GARBLED)
    if isinstance(error, ConnectionClosedError) or http.status >= 500 or http.unreadable or garbled:
        return Fate.UNKNOWN
    return Fate.REFUSED if isinstance(error, MCPError | AuthorizationRequiredError) else Fate.UNKNOWN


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
