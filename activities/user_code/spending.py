"""Prices an activity's requests to models, and sees each one into the ledger."""

import secrets
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import quote

from pydantic import JsonValue
from temporalio import activity

from ...models import model_from_id
from ...models.interface import Model, ModelRequest, ModelResponse, OnDelta
from ...models.metering import metered
from ...protocol import work
from ...protocol.costs import Purpose
from ...protocol.prompts import Usage
from ...store.chat import ledger
from ...store.chat.ledger import Charge
from ...store.chat.transaction import ChatTransaction
from ..runtime.registry import LoadedAgent
from ..runtime.runtime import Runtime

_CTX_MODEL: dict[str, Purpose] = {work.CALL: "tool", work.DELIVER: "delivery"}


class Spending:
    def __init__(
        self, runtime: Runtime, loaded: LoadedAgent, chat: work.ChatRef, caller: JsonValue, turn: int
    ) -> None:
        self._runtime, self._loaded, self._chat, self._caller, self._turn = (
            runtime,
            loaded,
            chat,
            caller,
            turn,
        )
        info = activity.info()
        # Temporal's clock, which a test can skip. An attempt may start long after the workflow asked for it.
        self._began = max(chat.now, info.started_time) - timedelta(seconds=time.monotonic())
        self.in_step = info.activity_type == work.STEP
        self.of_ctx_model: Purpose = _CTX_MODEL.get(info.activity_type, "hook")
        self.step: int | None = None
        self.usage = Usage()
        """What the activity has yet to report to its turn."""
        self._unsaved: list[Charge] = []
        self._saving: list[Charge] = []

    @property
    def now(self) -> datetime:
        return self._began + timedelta(seconds=time.monotonic())

    @property
    def unsaved_tokens(self) -> int:
        return sum(charge.usage.total_tokens for charge in self._unsaved)

    async def request(
        self, purpose: Purpose, model: Model, request: ModelRequest, on_delta: OnDelta
    ) -> ModelResponse:
        """A step's own requests wait for its next transaction. Any other is written as it ends."""
        request = await self._runtime.oversight.before_request(request)
        if self._runtime.settings.tag_requests:
            request = replace(request, headers=self._tags(purpose))
        at, name, counted, response = self.now, request.model or model.name, list[Usage](), None
        try:
            response = await metered(model, request, on_delta, counted.append)
        finally:
            usage = self._charge(purpose, name, self._priced(model, name, counted[0], at), at, response)
            if purpose not in ("step", "trial"):
                await self.flush()
        assert response is not None
        return replace(response, usage=usage)

    def count(self, name: str, usage: Usage) -> Usage:
        """For what an engine has spent by itself."""
        if usage.cost is None:
            model = None
            with suppress(ValueError):
                model = model_from_id(name)
            usage = self._priced(model, name, usage, self.now)
        return self._charge("step", name, usage, self.now, ModelResponse(content=[], usage=usage))

    def _tags(self, purpose: Purpose) -> dict[str, str]:
        tags = {"Chat": self._chat.id, "Turn": self._turn, "Step": self.step, "Purpose": purpose}
        return {f"X-Wakeful-{name}": quote(str(value)) for name, value in tags.items() if value is not None}

    def _priced(self, model: Model | None, name: str, usage: Usage, at: datetime) -> Usage:
        cost = self._loaded.prices.cost(model, name, usage, at) if usage.total_tokens else 0.0
        return usage.model_copy(update={"cost": cost})

    def _charge(
        self, purpose: Purpose, name: str, usage: Usage, at: datetime, response: ModelResponse | None
    ) -> Usage:
        self.usage += usage
        charge = Charge(
            # Ids that grow with time keep the table's index compact.
            id=f"{int(at.timestamp()):09x}{secrets.token_hex(8)}",
            at=at,
            chat=self._chat.id,
            agent=self._loaded.agent.name,
            caller=self._caller,
            turn=self._turn,
            model=name,
            purpose=purpose,
            answered=response is not None,
            usage=usage,
        )
        self._unsaved.append(charge)
        self._runtime.on_charge(charge)
        self._runtime.oversight.after_request(charge, response)
        return usage

    def save(self, tx: ChatTransaction) -> None:
        self._saving = list(self._unsaved)
        ledger.add(tx, self._saving)

    def saved(self) -> None:
        """The transaction of `save` has succeeded."""
        self._unsaved = [charge for charge in self._unsaved if charge not in self._saving]
        self.usage = Usage()

    async def flush(self) -> None:
        """Write what no transaction is known to have saved, whether or not this attempt is still wanted."""
        charges, self._unsaved = self._unsaved, []
        if charges:
            await self._runtime.charges.write(charges)
