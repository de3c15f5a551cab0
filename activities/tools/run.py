"""The activity that runs one call. Its row says "started" before the tool runs, for a retry to find."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cache
from traceback import format_exception
from typing import Any, TypeVar

from temporalio import activity
from temporalio.common import RetryPolicy
from temporalio.service import RPCError

from ...agents.context import ToolContext
from ...agents.results import to_blocks
from ...agents.tools import Tool, ToolError, checked_arguments
from ...client.errors import Unavailable
from ...protocol import limits
from ...protocol.content import Block, text_block, text_of
from ...protocol.errors import WakefulError
from ...protocol.events import Event, ToolProgress, ToolStarted
from ...protocol.jobs import DETACH
from ...protocol.prompts import Usage
from ...protocol.transcript import ToolCall
from ...protocol.wire import Json, clip, scrub
from ...protocol.work import NOT_RUN, UNKNOWN, CallRequest, CallResult, SealRequest, Verdict, shown_arguments
from ...store.chat import chats, entries, work
from ...store.chat.transaction import ChatTransaction
from ...store.chat.work import Claim
from ...store.errors import StoreError, Superseded, WrongStore
from ..attempts import log, this_attempt, try_again
from ..files.readable import for_model
from ..runtime.runtime import Runtime
from ..runtime.streaming import Stream
from ..user_code.timeouts import TimedOut, run_within
from ..user_code.unit_of_work import UnitOfWork
from .long_results import excerpt, page_chars
from .results import SavedResult, edit_remark, ended_event
from .toolset import find_tool, timeout_of

T = TypeVar("T")

_DEFAULT_RETRY = RetryPolicy(maximum_attempts=3)
# A worker's death is not the tool's failure, so it does not use up the tool's own attempts.
_MOST_INTERRUPTIONS = 10
_SAVE_ATTEMPTS = 60


async def find_call(runtime: Runtime, chat_id: str, key: str) -> ToolCall:
    entry_id, index = key.split(".")
    answer = await runtime.cache.entry(chat_id, entry_id)
    if answer.kind != "answer":
        raise WrongStore(f'The calls of chat "{chat_id}" were lost when its store was restored.')
    return answer.calls[int(index)]


def _spent(claim: Claim) -> Usage:
    """What earlier attempts used through `ctx.model`. The call's result reports it to the turn."""
    return Usage.model_validate((claim.progress or {}).get("usage", {}))


def _check_approved(tool: Tool, verdict: Verdict | None) -> None:
    """A deploy may have made the tool stricter since the call was planned."""
    if tool.approval is True and verdict is None:
        raise ToolError("This tool now needs approval, so the call did not run. Call it again.")
    if tool.needs_approver and verdict and not verdict.by_approver:
        raise ToolError("This tool now needs an approver, so the call did not run. Call it again.")


class _Call:
    def __init__(
        self, runtime: Runtime, request: CallRequest, call: ToolCall, unit: UnitOfWork | None
    ) -> None:
        self.runtime = runtime
        self.request = request
        self.call = call
        self.unit = unit
        self.attempt = this_attempt(request.key)
        self.stream = Stream(runtime.streams, request.chat, self.attempt)

    async def run(self) -> CallResult:
        request, unit = self.request, self.unit
        arguments = self.call.arguments
        if edit := request.verdict and request.verdict.arguments:
            arguments = await self.runtime.cache.blob(request.chat.id, edit.ref)
        found = unit and await find_tool(unit, self.call.name)

        def begin(tx: ChatTransaction) -> Claim:
            claim = self.attempt.claim(tx)
            if claim.result is None and not claim.earlier_starts:
                shown, _ = shown_arguments(arguments, limits.ARGUMENTS_SHOWN_BYTES)
                tx.emit(ToolStarted(call_id=self.call.id, tool=self.call.name, arguments=shown))
                if edit:
                    work.note_edit(tx, request.key, edit.ref)
            return claim

        claim = await self.runtime.store.write(request.chat, begin)
        if claim.result is not None:
            return CallResult.model_validate(claim.result)
        failures = (claim.progress or {}).get("failures", 0)
        if unit is not None:
            unit.spending.usage += _spent(claim)
        try:
            interruptions = claim.earlier_starts - failures
            if interruptions and not (found and found[0].idempotent and interruptions <= _MOST_INTERRUPTIONS):
                raise ToolError(f"The worker stopped while this call ran. {UNKNOWN}")
            if not found or unit is None:
                raise ToolError(f'There is no tool "{self.call.name}" any more, so the call did not run.')
            _check_approved(found[0], request.verdict)
            content, is_error = await self._run_tool(unit, *found, arguments, failures), False
        except ToolError as error:
            content, is_error = [text_block(scrub(str(error)).strip() or "The call failed.")], True
        except asyncio.CancelledError:
            if unit is not None and unit.usage.total_tokens:
                with suppress(StoreError, Superseded):
                    await self._save_progress(failures)
            raise
        finally:
            events = await self.stream.close()
        return await self._save(content, is_error, events)

    async def _run_tool(
        self, unit: UnitOfWork, tool: Tool, skill: str, arguments: Json, failures: int
    ) -> list[Block]:
        validated = await checked_arguments(tool, arguments)
        loop, background = asyncio.get_running_loop(), bool(self.request.background)

        def report(message: str) -> None:
            event = ToolProgress(
                call_id=self.call.id, tool=tool.name, message=self.runtime.mask.text(message)
            )
            with suppress(RuntimeError):  # An abandoned thread can outlive the loop.
                loop.call_soon_threadsafe(self.stream.add, event)

        job_id = activity.info().workflow_id

        async def tell_chat() -> None:
            with suppress(RPCError):  # The threshold still ends the wait.
                await self.runtime.temporal.get_workflow_handle(unit.chat_id).signal(DETACH, job_id)

        timeout = timeout_of(tool, background)
        ctx = ToolContext(
            unit,
            skill,
            call_id=self.call.id,
            key=self.request.key,
            background=background,
            timeout=timeout,
            report=report,
            detach=cache(lambda: asyncio.run_coroutine_threadsafe(tell_chat(), loop)),
        )
        try:
            value = await _outcome(tool.run(ctx, validated), ctx, timeout)
            await unit.settle_state()
        except ToolError:
            raise
        except Exception as error:
            raise await self._after_exception(tool, error, failures + 1) from None
        if isinstance(value, str | int | None):
            return to_blocks(value)
        return await for_model(await asyncio.to_thread(to_blocks, value))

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
        await self._save_progress(failures)
        first = (
            policy.initial_interval.total_seconds() if tool.retry else self.runtime.settings.retry_delay / 4
        )
        longest = policy.maximum_interval.total_seconds() if policy.maximum_interval else first * 100
        return try_again(
            described,
            "tool_failed",
            min(first * policy.backoff_coefficient ** min(failures - 1, 50), longest),
        )

    async def _save_progress(self, failures: int) -> None:
        progress = {"failures": failures, "usage": self.unit.usage.wire() if self.unit else {}}
        await self.runtime.store.write(self.request.chat, lambda tx: self.attempt.save_progress(tx, progress))

    async def _save(self, content: list[Block], is_error: bool, events: list[Event]) -> CallResult:
        request, unit = self.request, self.unit
        masked = self.runtime.mask.blocks(content)
        page = page_chars(self.runtime, unit.settings) if unit else limits.RESULT_SHOWN_CHARS
        if unit is not None and is_error:
            unit.discard()

        def save(tx: ChatTransaction) -> CallResult:
            result = CallResult(key=request.key, is_error=is_error or None)
            content = excerpt(tx, masked, page)
            for event in events:
                tx.emit(event)
            if unit is not None:
                # A rewind cancels a job, which may end before it hears of that.
                if request.background and unit.folder.unsaved and not entries.is_on_path(tx, unit.head):
                    unit.folder.unsaved = {}
                result.usage = unit.usage if unit.usage.total_tokens else None
                result.effects, refusal = unit.commit(tx)
                result.chat_usage = result.usage and chats.usage_of(tx)
                if refusal is not None:
                    result.is_error, content = True, [text_block(refusal)]
            tx.emit(ended_event(self.call, content, bool(result.is_error)))
            if request.background:
                result.preview = clip(text_of(content, "\n"), limits.PREVIEW_CHARS)
            if request.verdict is not None:
                content = [*content, *edit_remark(tx.connection, tx.row.id, request.verdict)]
            shared = list(unit.folder.shared.values()) if unit else []
            self.attempt.save_result(tx, SavedResult(**dict(result), files=shared).wire(), content)
            return result

        if unit is not None:
            await _patiently(unit.folder.flush)
        result = await _patiently(lambda: self.runtime.store.write(request.chat, save))
        log.info("call ended", tool=self.call.name, is_error=bool(result.is_error))
        return result


async def _patiently(write: Callable[[], Awaitable[T]]) -> T:
    """The result exists only in this process, and a retry could not get it back, so an outage is sat out."""
    for _ in range(_SAVE_ATTEMPTS):
        try:
            return await write()
        except WrongStore:
            raise
        except StoreError:
            await asyncio.sleep(1)
    return await write()


async def _outcome(running: Coroutine[Any, Any, object], ctx: ToolContext, timeout: float) -> object:
    def on_cancel() -> float:
        ctx.cancelled.set()
        # The tool may finish all the same, and then what really happened is worth more than "unknown".
        return 0 if activity.is_worker_shutdown() else 60

    try:
        return await run_within(timeout, running, on_cancel)
    except TimedOut:
        ctx.cancelled.set()
        raise ToolError(f"The call timed out after {timeout:g} s. {UNKNOWN}") from None


async def run_call(runtime: Runtime, request: CallRequest) -> CallResult:
    profile = await runtime.cache.profile(request.chat)
    call = await find_call(runtime, request.chat.id, request.key)
    unit = None
    if loaded := runtime.registry.agents.get(profile.settings.agent or ""):
        unit = UnitOfWork(runtime, loaded, request.chat, profile, request.turn)
        unit.head = request.key.split(".")[0]
        await unit.begun_by(request.lead)
    async with runtime.tool_slots.held(chats.owner_of(profile.settings.caller)):
        return await _Call(runtime, request, call, unit).run()


async def seal_call(runtime: Runtime, request: SealRequest) -> CallResult:
    runtime.store.expect(request.chat.store, request.chat.id)
    call = await find_call(runtime, request.chat.id, request.key)
    attempt = this_attempt(request.key, sealing=True)
    happened = {"aborted": "was aborted", "timeout": "timed out", "failed": "was interrupted"}[request.why]

    def seal(tx: ChatTransaction) -> CallResult:
        claim = attempt.claim(tx)
        if claim.result is not None:
            return CallResult.model_validate(claim.result)
        text = f"The call {happened} while it ran. {UNKNOWN}" if claim.earlier_starts else NOT_RUN
        result = CallResult(key=request.key, is_error=True, preview=text)
        if (spent := _spent(claim)).total_tokens:
            result.usage, result.chat_usage = spent, chats.usage_of(tx)
        attempt.save_result(tx, result.wire(), [text_block(text)])
        tx.emit(ended_event(call, [text_block(text)], True))
        return result

    return await runtime.store.write(request.chat, seal)
