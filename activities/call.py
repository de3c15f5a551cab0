"""The activity that runs one call. Its row says "started" before the tool runs, for a retry to find."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from traceback import format_exception

from temporalio import activity
from temporalio.common import RetryPolicy

from ..agents.agent import OWN
from ..agents.context import Context, ToolContext
from ..agents.results import to_blocks
from ..agents.threads import abandon
from ..agents.tools import Tool, ToolError
from ..client.errors import Unavailable
from ..protocol import limits
from ..protocol.content import Block, text_block, text_of
from ..protocol.errors import WakefulError
from ..protocol.events import Event, ToolProgress, ToolStarted
from ..protocol.transcript import ToolCall
from ..protocol.wire import Json, clip, scrub
from ..protocol.work import CallRequest, CallResult, SealRequest, shown_arguments
from ..store.errors import StoreError, WrongStore
from ..store.transaction import ChatTransaction
from ..store.work import Claim
from .attempts import log, this_attempt, try_again
from .call_results import NOT_RUN, UNKNOWN, edit_notice, ended_event
from .long_results import excerpt
from .runtime import Runtime
from .scope import Scope
from .streaming import Stream

_DEFAULT_RETRY = RetryPolicy(maximum_attempts=3)
# A worker's death is not the tool's failure, so it does not use up the tool's own attempts.
_MOST_INTERRUPTIONS = 10
_SAVE_ATTEMPTS = 60


def timeout_of(tool: Tool, background: bool) -> float:
    return (tool.timeout or (timedelta(hours=24) if background else timedelta(minutes=10))).total_seconds()


async def _find_call(runtime: Runtime, chat_id: str, key: str) -> ToolCall:
    entry_id, index = key.split(".")
    answer = await runtime.cache.entry(chat_id, entry_id)
    assert answer.kind == "answer"
    return answer.calls[int(index)]


async def find_tool(scope: Scope, name: str) -> tuple[Tool, str] | None:
    served = scope.served
    if name in served.tools:
        return served.tools[name]
    # This worker's list of a server's tools may be older than the one that the model was shown.
    for refresh in (False, True) if served.agent.mcp_servers else ():
        tools = await scope.runtime.mcp.tools(
            served.agent.mcp_servers,
            Context(scope, OWN),
            taken=served.tools,
            warn=lambda _: None,
            refresh=refresh,
        )
        if tool := next((tool for tool in tools if tool.name == name), None):
            return tool, OWN
    return None


class _Call:
    def __init__(self, runtime: Runtime, request: CallRequest, call: ToolCall, scope: Scope | None) -> None:
        self.runtime = runtime
        self.request = request
        self.call = call
        self.scope = scope
        self.attempt = this_attempt(request.key)
        self.stream = Stream(runtime.store, request.chat, self.attempt)

    async def run(self) -> CallResult:
        request, scope = self.request, self.scope
        arguments = self.call.arguments
        if request.verdict is not None and request.verdict.arguments is not None:
            arguments = await self.runtime.cache.blob(request.chat.id, request.verdict.arguments.ref)
        found = scope and await find_tool(scope, self.call.name)

        def begin(tx: ChatTransaction) -> Claim:
            claim = self.attempt.claim(tx)
            if claim.result is None and not claim.earlier_starts:
                shown, _ = shown_arguments(arguments, limits.ARGUMENTS_SHOWN_BYTES)
                tx.emit(ToolStarted(call_id=self.call.id, tool=self.call.name, arguments=shown))
            return claim

        claim = await self.runtime.store.write(request.chat, begin)
        if claim.result is not None:
            return CallResult.model_validate(claim.result)
        try:
            failures = (claim.progress or {}).get("failures", 0)
            interruptions = claim.earlier_starts - failures
            if interruptions and not (found and found[0].idempotent and interruptions <= _MOST_INTERRUPTIONS):
                raise ToolError(f"The worker stopped while this call ran. {UNKNOWN}")
            if not found or scope is None:
                raise ToolError(f'There is no tool "{self.call.name}" any more, so the call did not run.')
            if found[0].approval is True and request.verdict is None:
                raise ToolError("This tool now needs approval, so the call did not run. Call it again.")
            content, is_error = await self._run_tool(scope, *found, arguments, failures), False
        except ToolError as error:
            content, is_error = [text_block(scrub(str(error)).strip() or "The call failed.")], True
        finally:
            events = await self.stream.close()
        return await self._save(content, is_error, events)

    async def _run_tool(
        self, scope: Scope, tool: Tool, skill: str, arguments: Json, failures: int
    ) -> list[Block]:
        validated = tool.validate(arguments)
        loop, background = asyncio.get_running_loop(), bool(self.request.background)

        def report(message: str) -> None:
            event = ToolProgress(
                call_id=self.call.id, tool=tool.name, message=self.runtime.mask.text(message)
            )
            with suppress(RuntimeError):  # An abandoned thread can outlive the loop.
                loop.call_soon_threadsafe(self.stream.add, event)

        ctx = ToolContext(
            scope, skill, call_id=self.call.id, key=self.request.key, background=background, report=report
        )
        task = asyncio.create_task(tool.run(ctx, validated))
        try:
            value = await _outcome(task, ctx, timeout_of(tool, background))
            await scope.settle_state()
        except ToolError:
            raise
        except Exception as error:
            raise await self._after_exception(tool, error, failures + 1) from None
        finally:
            abandon(task)
        return (
            to_blocks(value)
            if isinstance(value, str | int | None)
            else await asyncio.to_thread(to_blocks, value)
        )

    async def _after_exception(self, tool: Tool, error: Exception, failures: int) -> Exception:
        if isinstance(error, StoreError) and tool.idempotent:
            return error
        if isinstance(error, WakefulError) and not isinstance(error, Unavailable):
            return ToolError(str(error))
        described = self.runtime.mask.error(error)
        log.warning(
            "tool raised", error=described, traceback=self.runtime.mask.text("".join(format_exception(error)))
        )
        policy = tool.retry or _DEFAULT_RETRY
        spent = policy.maximum_attempts and failures >= policy.maximum_attempts
        final = type(error).__name__ in (policy.non_retryable_error_types or ()) or getattr(
            error, "non_retryable", False
        )
        if not tool.idempotent or spent or final:
            return ToolError(described)
        await self.runtime.store.write(
            self.request.chat, lambda tx: self.attempt.save_progress(tx, {"failures": failures})
        )
        first = (
            policy.initial_interval.total_seconds() if tool.retry else self.runtime.settings.retry_delay / 4
        )
        longest = policy.maximum_interval.total_seconds() if policy.maximum_interval else first * 100
        return try_again(
            described,
            "tool_failed",
            min(first * policy.backoff_coefficient ** min(failures - 1, 50), longest),
        )

    async def _save(self, content: list[Block], is_error: bool, events: list[Event]) -> CallResult:
        request, scope = self.request, self.scope
        shown, blob = excerpt(request.chat.id, self.runtime.mask.blocks(content))
        if scope is not None and is_error:
            scope.discard()

        def save(tx: ChatTransaction) -> CallResult:
            result, content = CallResult(key=request.key, is_error=is_error or None), shown
            for event in events:
                tx.emit(event)
            if blob is not None:
                blob.put(tx.connection)
            if scope is not None:
                result.usage = scope.usage if scope.usage.total_tokens else None
                result.effects, refusal = scope.commit(tx)
                if refusal is not None:
                    result.is_error, content = True, [text_block(refusal)]
            tx.emit(ended_event(self.call, content, bool(result.is_error)))
            if request.background:
                result.preview = clip(text_of(content, "\n"), limits.PREVIEW_CHARS)
            if request.verdict is not None:
                content = [*content, *edit_notice(tx.connection, tx.row.id, request.verdict)]
            self.attempt.save_result(tx, result.wire(), content)
            return result

        result = await _patiently(lambda: self.runtime.store.write(request.chat, save))
        log.info("call ended", tool=self.call.name, is_error=bool(result.is_error))
        return result


async def _patiently(write: Callable[[], Awaitable[CallResult]]) -> CallResult:
    """The result exists only in this process, and a retry could not get it back, so an outage is sat out."""
    for _ in range(_SAVE_ATTEMPTS):
        try:
            return await write()
        except WrongStore:
            raise
        except StoreError:
            await asyncio.sleep(1)
    return await write()


async def _outcome(task: asyncio.Task[object], ctx: ToolContext, timeout: float) -> object:
    deadline = asyncio.get_running_loop().time() + timeout
    try:
        await asyncio.wait([task], timeout=timeout)
    except asyncio.CancelledError:
        ctx.cancelled.set()
        task.cancel()
        if activity.is_worker_shutdown():
            raise
        # The tool may finish all the same, and then what really happened is worth more than "unknown".
        await asyncio.wait([task], timeout=min(60, max(0, deadline - asyncio.get_running_loop().time())))
        if not task.done() or task.cancelled():
            raise
    if not task.done():
        ctx.cancelled.set()
        raise ToolError(f"The call timed out after {timeout:g} s. {UNKNOWN}")
    return task.result()


async def run_call(runtime: Runtime, request: CallRequest) -> CallResult:
    profile = await runtime.cache.profile(request.chat)
    call = await _find_call(runtime, request.chat.id, request.key)
    scope = None
    if served := runtime.roster.served.get(profile.settings.agent or ""):
        scope = Scope(runtime, served, request.chat, profile, request.turn)
        scope.head = request.key.split(".")[0]
        await scope.begun_by(request.lead)
    async with runtime.tool_slots.held():
        return await _Call(runtime, request, call, scope).run()


async def seal_call(runtime: Runtime, request: SealRequest) -> CallResult:
    runtime.store.expect(request.chat.store, request.chat.id)
    call = await _find_call(runtime, request.chat.id, request.key)
    attempt = this_attempt(request.key, sealing=True)
    happened = {"aborted": "was aborted", "timeout": "timed out", "failed": "was interrupted"}[request.why]

    def seal(tx: ChatTransaction) -> CallResult:
        claim = attempt.claim(tx)
        if claim.result is not None:
            return CallResult.model_validate(claim.result)
        text = f"The call {happened} while it ran. {UNKNOWN}" if claim.earlier_starts else NOT_RUN
        result = CallResult(key=request.key, is_error=True, preview=text)
        attempt.save_result(tx, result.wire(), [text_block(text)])
        tx.emit(ended_event(call, [text_block(text)], True))
        return result

    return await runtime.store.write(request.chat, seal)
