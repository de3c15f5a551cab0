"""A worker's connections to MCP servers, and their tools as Wakeful tools."""

import asyncio
from collections.abc import Callable, Collection
from typing import Self

from ...protocol.content import text_block, text_of
from ...protocol.wire import Json, clip, scrub
from ..context import Context, ToolContext
from ..live_questions import Asker
from ..tools import Handler, Tool, ToolError
from .content import blocks_of
from .failures import Failure, Fate
from .forms import Caller
from .link import Link
from .names import by_name, tool_name
from .redaction import Redactor
from .servers import McpServer, require_sdk
from .sources import McpServers, resolve

IDLE_SECONDS = 600
IDLE_LINKS = 100
"""With a credential for each caller there may be thousands, each with a socket or a process."""
# How the Python SDK's servers refuse an answer that has taken too long.
_EXPIRED = "expired requestState"


class McpPool:
    """One for each worker, entered with `async with`. Chats that name the same server share a connection."""

    def __init__(self, *, idle_seconds: float = IDLE_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._links: dict[str, Link] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._timer:
            self._timer.cancel()
        for identity in list(self._links):
            self._drop(identity)
        await asyncio.gather(*self._closing)

    async def tools(
        self,
        servers: McpServers,
        ctx: Context,
        *,
        taken: Collection[str],
        warn: Callable[[str], None],
        refresh: bool,
        asks: bool = False,
    ) -> list[Tool]:
        """The servers' tools, in a stable order and under names that are not `taken`.

        `refresh` asks each server for its list; without it, a recent answer stands. A server that
        fails is a warning, at every call until it works. With `asks`, servers are told that they
        may elicit, which takes a connection apart from that of chats which cannot ask a person.
        """
        named = by_name(await resolve(servers, ctx, warn), warn)
        if not named:
            return []
        try:
            require_sdk()
        except ImportError as error:
            warn(str(error))
            return []
        listings = await asyncio.gather(
            *(self._link(server, asks).offers(refresh) for server in named.values())
        )
        tools: dict[str, Tool] = {}
        for (label, server), (offers, failure) in zip(named.items(), listings, strict=True):
            if failure:
                warn(f'MCP server "{label}" is unavailable: {failure}.')
            elif unknown := sorted(server.tools.keys() - {offer.name for offer in offers}):
                warn(
                    f'MCP server "{label}" has no tool {", ".join(unknown)}. Check the names in its `tools`.'
                )
            for offer in offers:
                name = tool_name(label, offer.name, taken)
                try:
                    if isinstance(offer.form, str):
                        raise ValueError(offer.form)
                    if name in tools or name in taken:
                        raise ValueError(f"another tool is named {name}")
                    tools[name] = Tool(
                        name=name,
                        description=offer.description,
                        input_schema=offer.form.schema,
                        parse=offer.form.parse,
                        handler=self._handler(label, server, offer.name, offer.form.renamed, asks),
                        **server.policy(offer.name),
                    )
                except (TypeError, ValueError) as error:
                    why = Redactor(server)(str(error)).rstrip(".")
                    warn(f'Tool {clip(offer.name, 100)!r} of MCP server "{label}" is left out: {why}.')
        return list(tools.values())

    def _handler(
        self, label: str, server: McpServer, tool: str, renamed: dict[str, str], asks: bool
    ) -> Handler:
        async def handler(ctx: ToolContext, arguments: Json) -> object:
            sent = {renamed.get(name, name): value for name, value in arguments.items()}
            link = self._link(server, asks)
            caller = _caller(ctx, label, link.redact) if asks else None
            try:
                result = await link.call(tool, sent, caller)
            except Failure as failure:
                raise _error_for(label, failure, server.policy(tool)["idempotent"]) from None
            blocks, redact = blocks_of(result), link.redact
            if result.get("isError"):
                message = scrub(redact(text_of(blocks, "\n"))).strip()
                raise ToolError(message or f'MCP server "{label}" reported an error, with no message.')
            return [
                text_block(redact.in_result(b["text"])) if b["type"] == "text" else b for b in blocks
            ] or None

        return handler

    def _link(self, server: McpServer, asks: bool) -> Link:
        identity = f"{asks} {server.identity()}"
        if identity not in self._links:
            self._links[identity] = Link(server, asks=asks)
            self._sweep()
        return self._links[identity]

    def _sweep(self) -> None:
        idle = sorted((link.idle_seconds, identity) for identity, link in self._links.items())
        # A link that was just made counts as idle until its first use, so the newest are spared.
        resting = [(seconds, identity) for seconds, identity in idle if seconds > min(5, self._idle_seconds)]
        for rank, (seconds, identity) in enumerate(resting):
            if seconds > self._idle_seconds or rank >= IDLE_LINKS:
                self._drop(identity)
        if self._timer:
            self._timer.cancel()
        if self._links:
            self._timer = asyncio.get_running_loop().call_later(self._idle_seconds / 10, self._sweep)

    def _drop(self, identity: str) -> None:
        task = asyncio.create_task(self._links.pop(identity).close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _caller(ctx: ToolContext, label: str, redactor: Redactor) -> Caller:
    asker, redact = Asker(ctx), redactor.in_result

    async def ask(question: str, options: list[str]) -> str | None:
        shown = {redact(option): option for option in options}
        answer = await asker.ask(redact(question), list(shown))
        return answer and shown.get(answer, answer)

    return Caller(ctx.chat_id, label, ask)


def _error_for(label: str, failure: Failure, idempotent: bool) -> Exception:
    message = {
        Fate.NOT_SENT: f'MCP server "{label}" is unavailable, so the tool did not run: {failure}.',
        Fate.REFUSED: f'MCP server "{label}" answered with an error: {failure}.',
        Fate.UNKNOWN: f'MCP server "{label}" failed during the call: {failure}. The outcome is unknown: '
        "the tool may or may not have taken effect.",
    }[failure.fate]
    # Any exception but a ToolError is retried, if the tool is idempotent.
    may_pass = failure.fate is not Fate.REFUSED or _EXPIRED in message
    return ConnectionError(message) if idempotent and may_pass else ToolError(message)
