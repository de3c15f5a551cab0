"""How a party, in a tool or in a script, begins deals, acts on them and reads them."""

import asyncio
import secrets
from collections.abc import Callable, Generator
from contextlib import aclosing, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ...agents import ToolContext, ToolError
from ...client import ChatNotFound, InvalidInput, Unavailable, Wakeful
from . import archive
from .agreement_state import AgreementState
from .deal_workflows import nudge, workflow_id
from .deals import PERSON, TEXT_CHARS, Act, Deal, Refused, digest
from .reach import check_exists, is_hidden

D = TypeVar("D", bound=Deal)
Duration = float | timedelta | str

_LONGEST = timedelta(days=365 * 50)
_MOST_LISTED = 1_000
_ANSWER_SECONDS = 30
_BUSY = (RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.FAILED_PRECONDITION, RPCStatusCode.ABORTED)
# The SDK retries these only in a call's first 10 s, which an update can spend waiting for a worker. And when
# Temporal refuses an eleventh update, it ends the ten that wait as `UNAVAILABLE`.
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.INTERNAL, RPCStatusCode.UNKNOWN)
_DURATION = TypeAdapter(timedelta)


def checked_text(what: str, text: str, most: int = TEXT_CHARS) -> str:
    if not (text := text.removeprefix("\ufeff")).strip():
        raise InvalidInput(f"The {what} must not be empty.")
    if len(text) > most:
        fix = "Put the rest in an attachment" if most == TEXT_CHARS else "Shorten it"
        raise InvalidInput(f"The {what} must be at most {most:,} characters. {fix}.")
    return text.encode(errors="replace").decode()


def checked_duration(what: str, value: Duration) -> timedelta:
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    with suppress(ValidationError):
        if timedelta(0) < (duration := _DURATION.validate_python(value)) <= _LONGEST:
            return duration
    raise InvalidInput(f"{what} is seconds or an ISO 8601 duration such as P30D, above 0 and under 50 years.")


@contextmanager
def as_error_result() -> Generator[None]:
    """What the model can correct goes to it at once, without the retries that an outage gets."""
    try:
        yield
    except (Refused, InvalidInput, ChatNotFound) as error:
        raise ToolError(str(error)) from None


class Actor:
    def __init__(self, source: Wakeful | ToolContext, party: str | None) -> None:
        self._ctx = source if isinstance(source, ToolContext) else None
        self.client = source.client if isinstance(source, ToolContext) else source
        if self._ctx is not None and (party is not None or self._ctx.chat_id == PERSON):
            raise InvalidInput(f'A tool acts only as its own chat, whose id cannot be "{PERSON}".')
        chat_id = self._ctx.chat_id if self._ctx else party
        self.party = PERSON if chat_id is None else self.client.chat(chat_id).id
        self._hidden: dict[str, bool] = {}

    async def make(self, name: str, key: str | None, *subject: object, **fields: Any) -> Act:
        """In a tool, the key is the same on each attempt, and differs between the acts of one call."""
        if self._ctx is not None:
            key = key or digest(self._ctx.idempotency_key, *subject)
        else:
            key = key or secrets.token_hex(10)
            if self.party != PERSON:
                await check_exists(self.client, self.party)
        key = digest(self.client.task_queue, self.party, name, key)
        return Act(name=name, by=self.party, key=key, in_chat=self._ctx is not None, **fields)

    async def check_other(self, chat_id: str) -> None:
        if chat_id == self.party:
            raise InvalidInput(f'"{chat_id}" cannot be both parties. Name another chat.')
        await check_exists(self.client, chat_id, self._ctx)

    async def load(self, kind: type[D], id: str) -> D:
        if await self._is_hidden(deal := await archive.load(self.client, kind, id)):
            raise archive.not_found(kind, id)
        return deal

    async def _is_hidden(self, deal: Deal) -> bool:
        """Another caller's deal looks like none, unless a person has made this chat a party to it."""
        invited = [*deal.invited, *deal.shared_with] if isinstance(deal, AgreementState) else []
        if self.party in (*deal.parties, *invited):
            return False
        for party in set(deal.parties) - self._hidden.keys():
            self._hidden[party] = await is_hidden(party, self._ctx)
        return any(self._hidden[party] for party in deal.parties)

    async def begin(self, deal: D) -> D:
        """Start its workflow, unless an earlier attempt has. This needs no worker."""
        if (found := await archive.find(self.client, type(deal), deal.id)) is None:
            found = await self._start(deal)
        # A parent saves its end and then looks for what is under it, so one of the two sees the other.
        if deal.parent and (await archive.load(self.client, AgreementState, deal.parent)).ended:
            await nudge(self.client, deal.id, "orphan")
        return found

    async def _start(self, deal: D) -> D:
        temporal = self.client.temporal
        try:
            with suppress(WorkflowAlreadyStartedError):
                await temporal.start_workflow(
                    f"wakeful.{deal.noun.title()}",
                    {"deal": deal.model_dump(mode="json")},
                    id=workflow_id(deal.id),
                    task_queue=self.client.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            started = (await temporal.get_workflow_handle(workflow_id(deal.id)).describe()).start_time
        except RPCError as error:
            raise Unavailable(f"Temporal did not take the request: {error.message}") from error
        deal.begin(started)
        await archive.save(self.client, deal, archive.DRAFT)
        return deal

    async def act(self, kind: type[D], id: str, act: Act) -> D:
        """The deal after the act."""
        advice = f'Check that a worker polls task queue "{self.client.task_queue}"'
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                while not (deal := await self.load(kind, id)).ignores(act):
                    # Most refusals are found here, and never reach the workflow's history.
                    deal.check(act.by, act.name)
                    try:
                        if await self._update(deal, act):
                            return await archive.load(self.client, kind, id)
                    except RPCError as error:
                        if error.status not in _PASSING:
                            raise Unavailable(f"Temporal refused the request: {error.message}") from error
                        advice = f'Temporal said "{error.message}". Check that it and a worker are running'
                    await asyncio.sleep(0.1)
                return deal
        except TimeoutError:
            raise Unavailable(
                f"{id} did not answer in {_ANSWER_SECONDS} s, so the act may or may not count. "
                f"{advice}, and repeat it."
            ) from None

    async def _update(self, deal: Deal, act: Act) -> bool:
        """False if it has to be tried again, which the act's key makes safe."""
        handle = self.client.temporal.get_workflow_handle(workflow_id(deal.id))
        try:
            refusal = await handle.execute_update("act", act.model_dump(mode="json"))  # pyright: ignore[reportUnknownMemberType]
        except WorkflowUpdateFailedError:
            return False
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            return False
        except RPCError as error:
            if error.status in _BUSY:
                return False
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if (await archive.load(self.client, type(deal), deal.id)).ended:
                return False
            raise Refused(f"The workflow of {deal.id} was terminated. Make a new {deal.noun}.") from None
        if refusal is not None:
            raise Refused(refusal)
        return True

    async def read(self, kind: type[D], id: str) -> D:
        if not (deal := await self.load(kind, id)).shown_to(self.party):
            raise Refused(f'"{self.party}" is not a party to {deal.id}. Allowed acts: none.')
        return deal

    def folder(self, kind: type[Deal], *, live: bool) -> str:
        return f"{'live-' * live}{kind.noun}s{'' if self.party == PERSON else f'/{self.party}'}"

    async def page(
        self,
        kind: type[D],
        folder: str,
        limit: int,
        before: str | None,
        wanted: Callable[[D], bool] = lambda _: True,
    ) -> list[D]:
        if not 1 <= limit <= _MOST_LISTED:
            raise InvalidInput(f"limit must be 1 to {_MOST_LISTED}. Page on with `before`.")
        after = archive.place(await archive.load(self.client, kind, before)) if before else ""
        found: list[D] = []
        async with aclosing(archive.listed(self.client, kind, folder, after)) as deals:
            async for deal in deals:
                if deal.shown_to(self.party) and wanted(deal) and not await self._is_hidden(deal):
                    found.append(deal)
                if len(found) == limit:
                    break
        return found
