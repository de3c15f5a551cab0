"""What became of a signal: Temporal takes any, with or without a worker, and the chat may reject it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError

from ..client import Chat, ChatNotFound, NoWorker, Unavailable, Wakeful, WakefulError
from ..client.changes import Changes
from ..client.connection import ANSWER_SECONDS, Connection
from ..client.errors import calling_temporal
from ..client.settings import Settings
from ..protocol import Receipt
from ..protocol.jobs import UNDECIDED
from ..protocol.status import Rejected
from .output import one_line, say, warn

T = TypeVar("T")


def _connection(wakeful: Wakeful) -> Connection:
    return Connection(wakeful.temporal, Settings.load(task_queue=wakeful.task_queue), ANSWER_SECONDS)


async def require_worker(wakeful: Wakeful) -> None:
    connection = _connection(wakeful)
    # One that has only just started may not have polled yet.
    for _ in range(10):
        if await connection.has_worker():
            return
        await asyncio.sleep(0.1)
    raise connection.no_worker()


async def require_chat(chat: Chat) -> None:
    if not await chat.exists():
        raise ChatNotFound(f'There is no chat "{chat.id}". `wakeful ls` lists the chats.')


async def require_answer(chat: Chat) -> None:
    with suppress(ChatNotFound):
        await chat.status()


async def close_chat(wakeful: Wakeful, chat: Chat) -> None:
    """Close a chat, without waiting long for a worker that has died."""
    handle = wakeful.temporal.get_workflow_handle(chat.id)
    with suppress(ChatNotFound), calling_temporal(chat.id):
        if (await handle.describe()).close_time:
            return
        try:
            await chat.status()
        except NoWorker as error:
            await handle.signal("close")
            raise NoWorker(f'{error} Chat "{chat.id}" will close then.') from None
        except Unavailable:  # A chat that cannot tell its status may still be able to close.
            pass
        await chat.close()


async def deliver(wakeful: Wakeful, chat: Chat, signal: str, send: Callable[[], Awaitable[T]]) -> T:
    """Send a control, and raise if the chat rejects it. With no worker it is still sent, with a warning."""
    connection, follows_another = _connection(wakeful), False
    try:
        await require_worker(wakeful)
        follows_another = await connection.answered(_is_undecided(connection, chat, signal))
        before = (await chat.status()).rejected
    except ChatNotFound:
        before = None
    except NoWorker as error:
        result = await send()
        warn(f"{error} Temporal has the {signal}, and the chat will take or reject it then.")
        return result
    result = await send()
    for rejected in await _rejected_once_decided(connection, chat, signal):
        if rejected.signal in (signal, "start") and rejected not in (before or ()):
            reason = rejected.reason.rstrip(".")
            if not follows_another:
                raise WakefulError(f"The chat rejected the {rejected.signal}: {reason}.")
            warn(f"The chat rejected this control, or one that waited before it: {one_line(reason)}.")
    if before is None:
        warn(f'Started chat "{chat.id}".')
    return result


async def _is_undecided(connection: Connection, chat: Chat, signal: str) -> bool:
    """A chat takes or rejects some controls only after a store operation."""
    # A worker of 0.1.0 has no such query. Any other failure is for `status` to explain.
    with suppress(WorkflowQueryFailedError, RPCError):
        return await connection.temporal.get_workflow_handle(chat.id).query(UNDECIDED, signal)
    return False


async def _rejected_once_decided(connection: Connection, chat: Chat, signal: str) -> Sequence[Rejected]:
    """What the chat has rejected, after a wait for its decision. Warns if that does not come."""
    changes = Changes(connection, chat.id)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            while await _is_undecided(connection, chat, signal):
                await changes.next()
    except (TimeoutError, NoWorker):
        warn(f"The chat has not answered, and may yet reject the {signal}. `wakeful status` will show that.")
    try:
        return (await chat.status()).rejected
    except NoWorker as error:
        warn(f"{error} Temporal has the {signal}.")
        return []


async def settle(wakeful: Wakeful, signal: str, send: Callable[[float], Awaitable[Receipt]]) -> None:
    """Send a decision or an answer, given how long to wait, and say which one stands."""
    wait, advice = ANSWER_SECONDS, ""
    try:
        await require_worker(wakeful)
    except NoWorker as error:
        # With any wait at all, the receipt has what the store already knows.
        wait, advice = 0.1, f" {error}"
    receipt = await send(wait)
    if receipt.kind in ("too_late", "unknown_id"):
        raise WakefulError(f"The chat rejected the {signal}. {one_line(receipt.message)}")
    if receipt.kind == "taken":
        say(one_line(receipt.message))
    else:
        warn(receipt.message + advice)
