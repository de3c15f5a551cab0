"""Removing deals: those of a caller who is erased, and those that ended long ago."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import datetime

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from ...agents import Erasure
from ...client import Wakeful, activity_client
from . import archive
from .agreement_state import AgreementState
from .deal_workflows import nudge, workflow_id
from .deals import Deal
from .task_state import TaskState

_KINDS = (TaskState, AgreementState)
_END_SECONDS = 30


async def _deals(client: Wakeful, scope: str = "") -> AsyncGenerator[Deal]:
    """All of them, or with "/CHAT" those that the chat is or was a party to."""
    for kind in _KINDS:
        async for ids in archive.ids_in(client, f"{kind.noun}s{scope}"):
            for deal in await asyncio.gather(*(archive.find(client, kind, id) for id in ids.values())):
                if deal is not None:
                    yield deal


async def erase(erasure: Erasure) -> str:
    client = activity_client()
    deals = {deal.id: deal for id in erasure.chat_ids async for deal in _deals(client, f"/{id}")}
    ended = [await _ended(client, deal) for deal in deals.values()]
    for id in deals:
        await erasure.delete_histories(workflow_id(id))
    await _forget(client, ended)
    for id in erasure.chat_ids:
        await _unshare(client, id)
    return (
        "If they had tasks or agreements: what those told the other parties' chats. Also what cannot be "
        "traced to them: attachments of a refused act, and the tasks and agreements of a long-deleted chat."
    )


async def _unshare(client: Wakeful, chat: str) -> None:
    """Others' agreements go on. A later chat of this id must not follow them."""
    async for ids in archive.ids_in(client, shared := f"shared-agreements/{chat}"):
        for place, id in ids.items():
            await _without(client, id, chat)
            await client.records.write({(shared, place): None, (f"live-agreements/{chat}", place): None})


async def _without(client: Wakeful, id: str, chat: str) -> None:
    await nudge(client, id, "unshare", chat=chat)
    with suppress(TimeoutError):
        async with asyncio.timeout(_END_SECONDS):
            while (deal := await archive.find(client, AgreementState, id)) and chat in deal.shared_with:
                if deal.ended:
                    deal.unshare(chat)
                    await archive.amend(client, deal)
                await asyncio.sleep(0.05)


async def _ended(client: Wakeful, deal: Deal) -> Deal:
    """Cancel it, so that the other party is told, and does not wait for ever."""
    if deal.ended:
        return deal
    await nudge(client, deal.id, "cancel")
    with suppress(TimeoutError, WorkflowFailureError, RPCError):
        async with asyncio.timeout(_END_SECONDS):
            await client.temporal.get_workflow_handle(workflow_id(deal.id)).result()
    return await archive.find(client, type(deal), deal.id) or deal


async def prune(before: datetime) -> None:
    client = activity_client()
    await _forget(client, [deal async for deal in _deals(client) if deal.ended and deal.last_change < before])


async def _forget(client: Wakeful, deals: list[Deal]) -> None:
    """Content is stored once, by its digest, so what another deal has too must stay."""
    ids, contents = {deal.id for deal in deals}, {id for deal in deals for id in deal.contents}
    if contents:
        contents -= {id async for deal in _deals(client) if deal.id not in ids for id in deal.contents}
    for deal in deals:
        await archive.remove(client, deal, contents.intersection(deal.contents))
