"""Deals in the store, where they can be listed, and read after Temporal has forgotten their workflows."""

import asyncio
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any, TypeVar

from ...client import Wakeful
from .deals import Deal, Refused, digest

D = TypeVar("D", bound=Deal)

DRAFT = "9" * 25
"""The version that is saved by whoever begins a deal. Any that its workflow saves goes before it."""

_PAGE = 50


def _countdown(moment: datetime | None) -> str:
    """Sorts the latest first."""
    assert moment is not None
    return f"{10**15 - round(moment.timestamp() * 1000):015}"


def place(deal: Deal) -> str:
    """Its key in every listing."""
    return f"{_countdown(deal.created_at)}{deal.id}"


def version(deal: Deal, now: datetime) -> str:
    """Each save has a key of its own, so that a late write of an old one hides nothing."""
    return f"{_countdown(now)}{10**9 - deal.revision:09}"


async def save(client: Wakeful, deal: Deal, key: str, replaces: str | None = None) -> None:
    folders = deal.folders() | ({f"under/{deal.parent}": not deal.ended} if deal.parent else {})
    changes: dict[tuple[str, str], Any] = {
        (folder, place(deal)): deal.id if listed else None
        for folder, listed in folders.items()
        if listed or key != DRAFT
    }
    changes[f"{deal.noun}/{deal.id}", replaces or DRAFT] = None
    changes[f"{deal.noun}/{deal.id}", key] = deal.model_dump(mode="json", exclude={"outbox"})
    await client.records.write(changes)


async def amend(client: Wakeful, deal: Deal) -> None:
    """Write over a deal that has ended, and so has no workflow to do it."""
    own = f"{deal.noun}/{deal.id}"
    body = deal.model_dump(mode="json", exclude={"outbox"})
    await client.records.write({(own, key): body for key in await client.records.read(own, limit=1_000)})


async def remove(client: Wakeful, deal: Deal, contents: set[str]) -> None:
    own = f"{deal.noun}/{deal.id}"
    keys = [(own, version) for version in await client.records.read(own, limit=1_000)]
    keys += [
        (folder, place(deal)) for folder in (*deal.folders(), *deal.past_folders(), f"under/{deal.parent}")
    ]
    await client.records.write(dict.fromkeys([*keys, *((f"content/{id}", "value") for id in contents)]))


async def find(client: Wakeful, kind: type[D], id: str) -> D | None:
    saved = await client.records.read(f"{kind.noun}/{id}", limit=1) if id.isprintable() else {}
    return next((kind.model_validate(each) for each in saved.values()), None)


def not_found(kind: type[Deal], id: str) -> Refused:
    return Refused(f'There is no {kind.noun} "{id[:200]}". List the {kind.noun}s to see their ids.')


async def load(client: Wakeful, kind: type[D], id: str) -> D:
    if (deal := await find(client, kind, id.strip())) is None:
        raise not_found(kind, id)
    return deal


async def ids_in(client: Wakeful, folder: str, after: str = "") -> AsyncGenerator[dict[str, str]]:
    """Pages of ids, by their places."""
    while page := await client.records.read(folder, after=after, limit=_PAGE):
        yield page
        if len(page) < _PAGE:
            return
        after = list(page)[-1]


async def listed(client: Wakeful, kind: type[D], folder: str, after: str = "") -> AsyncGenerator[D]:
    """Newest first. A listing can lag behind a deal, so each is asked whether it belongs."""
    async for ids in ids_in(client, folder, after):
        deals = await asyncio.gather(*(find(client, kind, id) for id in ids.values()))
        for key, deal in zip(ids, deals, strict=True):
            if deal and key == place(deal) and deal.folders().get(folder):
                yield deal


async def keep(client: Wakeful, content: Any) -> str:
    """Store what is too large for history. Returns its id."""
    await client.records.write({(f"content/{(id := digest(content))}", "value"): content})
    return id


async def kept(client: Wakeful, id: str) -> Any:
    if not (found := await client.records.read(f"content/{id}")):
        raise Refused(f'Content "{id}" is not in this store. Give workers and clients the same WAKEFUL_DB.')
    return found["value"]
