"""Learning what became of a decision or an answer, which goes as a signal and so needs no worker."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from pydantic import TypeAdapter
from temporalio.client import WorkflowQueryFailedError, WorkflowQueryRejectedError
from temporalio.service import RPCError

from ..protocol.controls import Answer, Decision
from ..protocol.events import Settlement
from ..protocol.jobs import STANDING
from ..protocol.receipts import Receipt
from ..protocol.status import Approval, id_of
from ..store.errors import StoreError
from .arguments import Seconds
from .changes import Changes
from .connection import Connection
from .errors import ChatNotFound, NoWorker

if TYPE_CHECKING:
    from ..store.store import Store

_STANDING: TypeAdapter[Settlement | bool] = TypeAdapter(Settlement | bool)


async def refusal_of(store: "Store", chat_id: str, decision: Decision) -> str | None:
    """Why the chat would reject a decision for who made it. No receipt would say."""
    from ..store.chat import settlements

    asked = await store.read(lambda connection: settlements.waiting(connection, chat_id, decision.call_id))
    return (
        asked.refusal(decision.by, decision.approver)
        if decision.approve and isinstance(asked, Approval)
        else None
    )


async def receipt_for(
    connection: Connection, chat_id: str, sent: Decision | Answer, sending: Awaitable[None], wait: Seconds
) -> Receipt:
    seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
    try:
        await sending
    except ChatNotFound:
        with suppress(StoreError):
            if seconds > 0 and (stands := await _stored(connection, chat_id, id_of(sent))):
                return Receipt.of(sent, stands)
        raise
    if seconds <= 0:
        return Receipt(kind="pending", message="Recorded. Give `wait` to learn what comes of it.")
    # Temporal has the signal, so nothing that goes wrong from here on may look like a failure to send.
    try:
        async with asyncio.timeout(seconds):
            return Receipt.of(sent, await _standing(connection, chat_id, id_of(sent)))
    except (TimeoutError, NoWorker, RPCError, WorkflowQueryFailedError, WorkflowQueryRejectedError):
        # A question's id is never used again, as a call's may be, so what the store has of it is final.
        with suppress(StoreError):
            if isinstance(sent, Answer) and (stands := await _stored(connection, chat_id, sent.id)):
                return Receipt.of(sent, stands)
        return Receipt(kind="pending", message="Recorded, waiting for a worker.")
    except StoreError:
        return Receipt(kind="pending", message="Recorded, but the store cannot be read to learn more.")


async def _standing(connection: Connection, chat_id: str, id: str) -> Settlement | None:
    """A query is answered after the signals before it. What the chat no longer holds, the store has."""
    chat, changes = connection.temporal.get_workflow_handle(chat_id), Changes(connection, chat_id)
    while True:
        found = _STANDING.validate_python(await connection.answered(chat.query(STANDING, id)))
        if found is not True:
            return found or await _stored(connection, chat_id, id)
        await changes.next()


async def _stored(connection: Connection, chat_id: str, id: str) -> Settlement | None:
    from ..store.chat import settlements

    store = await connection.store_of(chat_id)
    return await store.read(lambda connection: settlements.read(connection, chat_id, id))
