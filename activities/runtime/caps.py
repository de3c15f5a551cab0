"""The caps on what a chat may spend: its settings as they are now, over this worker's `Limits`."""

from dataclasses import dataclass, replace
from datetime import datetime
from threading import Lock
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection

from ...agents.limits import Limits
from ...models.interface import Model
from ...protocol import zones
from ...protocol.prompts import Failure
from ...protocol.start import ChatSettings
from ...protocol.work import ChatRef, Hold
from ...store.chat import chats, ledger
from ...store.chat.transaction import ChatRow, read_row
from .cache import Profile, read_blob
from .registry import AgentRegistry, LoadedAgent

_CAPS = {"max_tokens", "max_cost_per_day", "tz"}


@dataclass(frozen=True)
class _Capped:
    row: ChatRow
    max_caller_cost_per_day: float | None
    max_tokens: int | None
    max_cost_per_day: float | None
    tz: str | None = None


@dataclass(frozen=True)
class Caps:
    """Those of a chat and, if it is a delegation, of its root."""

    chats: list[_Capped]
    owner: str | None

    @property
    def _for_caller(self) -> float | None:
        caps = (each.max_caller_cost_per_day for each in self.chats if self.owner)
        return min((cap for cap in caps if cap is not None), default=None)

    def out_of_tokens(self, unsaved: int = 0) -> Failure | None:
        for each in self.chats:
            if each.max_tokens and (used := each.row.tree_tokens + unsaved) >= each.max_tokens:
                message = (
                    f'Chat "{each.row.id}" and its delegations have used {used} tokens, of a '
                    f"max_tokens of {each.max_tokens}. Raise it with `configure`, then `resume`."
                )
                return Failure(kind="max_tokens", message=message)
        return None

    @property
    def any_on_money(self) -> bool:
        return self._for_caller is not None or any(each.max_cost_per_day is not None for each in self.chats)

    def unpriced(self, loaded: LoadedAgent, chosen: str | None, now: datetime) -> Failure | None:
        """A model with no price would spend freely under a cap on money."""
        if not self.any_on_money:
            return None
        models: list[tuple[Model, str | None]] = [loaded.model_for(chosen)]
        for model, id in models + ([(loaded.fallback, None)] if loaded.fallback else []):
            if fix := loaded.prices.lacks(model, id or model.name, now):
                return Failure(kind="no_price", message=fix)
        return None

    def hold(self, connection: Connection, now: datetime) -> Hold | None:
        """Until when nothing more may be spent, and why."""
        holds: list[Hold] = []
        for each in self.chats:
            if (cap := each.max_cost_per_day) is None:
                continue
            row, day = each.row, zones.day_of(now, each.tz)
            own = {"root": row.id} if row.root == row.id else {"root": row.root, "chat": row.id}
            if (spent := ledger.spent(connection, *day, **own)) >= cap:
                message = (
                    f'Chat "{row.id}" has spent {_dollars(spent)} today, of a max_cost_per_day of '
                    f"{_dollars(cap)}. It goes on at midnight, {each.tz or 'UTC'}, or once `configure` "
                    "raises the cap."
                )
                holds.append(Hold(until=day[1], message=message))
        if self.owner and (cap := self._for_caller) is not None:
            day = zones.day_of(now, None)
            if (spent := ledger.spent(connection, *day, owner=self.owner)) >= cap:
                message = (
                    f"The chat's caller has spent {_dollars(spent)} today, of a max_caller_cost_per_day of "
                    f"{_dollars(cap)}. It goes on at midnight, UTC, or once a deploy raises the cap."
                )
                holds.append(Hold(until=day[1], message=message))
        return max(holds, key=lambda hold: hold.until, default=None)


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


class CapReader:
    """It runs on the store's threads, and remembers settings so that a step need not read them."""

    def __init__(self) -> None:
        self._given = LRUCache[str, dict[str, Any]](10_000)
        self._lock = Lock()

    def read(
        self,
        connection: Connection,
        registry: AgentRegistry,
        row: ChatRow | None,
        chat: ChatRef,
        settings: ChatSettings,
    ) -> Caps:
        """`settings` are those that `chat` names, which a turn keeps though `configure` has changed them."""
        root = read_row(connection, row.root) if row and row.root != row.id else None
        capped: list[_Capped] = []
        for each in (each for each in (row, root) if each and each.settings):
            loaded = registry.agents.get(each.agent or "")
            limits = loaded.agent.limits if loaded else Limits()
            own = _Capped(each, limits.max_caller_cost_per_day, limits.max_tokens, limits.max_cost_per_day)
            given = _given_in(settings) if each.settings == chat.settings else self._stored(connection, each)
            capped.append(replace(own, **given))
        return Caps(capped, chats.owner_of(settings.caller))

    def _stored(self, connection: Connection, row: ChatRow) -> dict[str, Any]:
        with self._lock:
            given = self._given.get(row.settings)
        if given is None:
            given = _given_in(Profile.read(read_blob(connection, row.id, row.settings)).settings)
            with self._lock:
                self._given[row.settings] = given
        return given


def _given_in(settings: ChatSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in _CAPS & settings.model_fields_set}
