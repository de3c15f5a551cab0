"""The `Chat` workflow: a thin shell around the chat's plain state."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, cast

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..protocol.controls import ById
from ..protocol.jobs import CHAT_WORKFLOW, Delegation
from ..protocol.prompts import Prompt, Reply
from ..protocol.wire import Json, explain, scrub
from .intake import Intake
from .payloads import decode, raw_input
from .performer import Performer
from .state import chores, plan, prompts, signals, view
from .state.chat import ChatState

_ROLLOVER_BYTES = 1_000_000
# Below this, a run that has only taken signals is too young for a rollover to gain anything.
_YOUNG_RUN_EVENTS = 200


@workflow.defn(name=CHAT_WORKFLOW)
class Chat:
    @workflow.init
    @raw_input
    def __init__(self, *args: Any) -> None:
        self._chat = _initial_state(args)
        self._performer = Performer(self._chat, self._wake)
        self._intake = Intake()
        self._woken = False
        self._ending = False
        self._timer: tuple[datetime, asyncio.Task[None]] | None = None
        self._timer_reached = workflow.now()
        self._first_size = (
            workflow.info().get_current_history_size() if workflow.info().continued_run_id else 0
        )

    @workflow.run
    @raw_input
    async def run(self, *_args: Any) -> Json:
        loop = asyncio.create_task(self._loop())
        while not loop.done():
            try:
                await asyncio.shield(loop)
            except asyncio.CancelledError:
                self._intake.add(lambda: signals.close(self._chat, self._now()))
                self._wake()
        self._ending = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        if loop.result() == "rollover":
            workflow.continue_as_new({"rollover": self._chat.wire()})
        return plan.report(self._chat).wire() if self._chat.parent else self.status()

    async def _loop(self) -> Literal["rollover", "closed"]:
        while True:
            self._performer.raise_any_bug()
            self._intake.catch_up()
            if not self._intake.is_behind and self._history_is_long() and await self._ready_to_roll_over():
                return "rollover"
            if self._intake.is_behind:
                action = chores.request(self._chat, chores.pending(self._chat), self._now())
            else:
                action = plan.next_action(self._chat, self._now())
            if isinstance(action, plan.Finish):
                return "closed"
            await (self._performer.perform(action) if action else self._until_there_is_work())

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._intake.add(lambda: self._receive(name, args))
        self._wake()

    def _receive(self, name: str, args: Sequence[RawValue]) -> None:
        try:
            signals.receive(self._chat, name, decode(args), self._now(), _new_id)
        except ValueError as error:
            self._chat.reject(name, str(error), self._now())

    @workflow.update(dynamic=True)
    async def update(self, name: str, args: Sequence[RawValue]) -> Json:
        asked, id = _parse_ask(name, args)
        self._intake.add(lambda: prompts.ask(self._chat, asked, id))
        self._wake()
        await workflow.wait_condition(lambda: self._ending or prompts.answer(self._chat, id) is not None)
        reply = prompts.answer(self._chat, id) or Reply(prompt_id=id, outcome="pending")
        return reply.model_dump(mode="json")

    @update.validator
    def _validate(self, name: str, args: Sequence[RawValue]) -> None:
        _parse_ask(name, args)

    @workflow.query(description="The chat's state, queue, alarms, jobs, approvals and usage.")
    def status(self) -> Json:
        return view.status(self._chat, self._now()).model_dump(mode="json")

    @workflow.query(name="wakeful.reply", description="A reply, if it was given in this run.")
    def reply(self, prompt_id: str) -> Json | None:
        reply = self._chat.replies.get(prompt_id)
        return reply and reply.wire()

    def _now(self) -> datetime:
        """Never before a timer that has fired, though Temporal rounds timers and its clocks may differ."""
        return max(workflow.now(), self._timer_reached)

    def _wake(self) -> None:
        self._woken = True

    async def _until_there_is_work(self) -> None:
        deadline = plan.next_deadline(self._chat, self._now())
        if self._timer is not None and self._timer[0] != deadline:
            self._timer[1].cancel()
            self._timer = None
        if self._timer is None and deadline is not None:
            self._timer = (deadline, asyncio.create_task(self._sleep_until(deadline)))
        self._woken = False
        await workflow.wait_condition(lambda: self._woken)

    async def _sleep_until(self, deadline: datetime) -> None:
        with suppress(asyncio.CancelledError):
            seconds = max((deadline - workflow.now()).total_seconds(), 0.001)
            await workflow.sleep(seconds, summary=f"until {deadline:%Y-%m-%d %H:%M:%S} UTC")
            self._timer, self._timer_reached = None, deadline
            self._wake()

    def _history_is_long(self) -> bool:
        chat, info = self._chat, workflow.info()
        if not plan.may_roll_over(chat, self._now()):
            return False
        events = info.get_current_history_length()
        if not chat.progressed and events < _YOUNG_RUN_EVENTS and not info.is_continue_as_new_suggested():
            return False
        # In mid-turn an `ask` would get `pending`, so the turn is given some room to end first.
        room = 1.5 if chat.turn is not None and not workflow.all_handlers_finished() else 1
        return (
            events >= chat.tuning.rollover_events * room
            or info.get_current_history_size() - self._first_size >= _ROLLOVER_BYTES * room
            or info.is_continue_as_new_suggested()
        )

    async def _ready_to_roll_over(self) -> bool:
        """Finish what cannot cross into the next run, and move what is too large for its input."""
        chat = self._chat
        if chat.delivering:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: not chat.delivering, timeout=plan.DELIVERY_GRACE)
        while True:
            await workflow.wait_condition(lambda: not chat.outbox.sending)
            if self._intake.is_behind:
                return False
            if (action := plan.before_rollover(chat, self._now())) is None:
                break
            await self._performer.perform(action)
        if not plan.fits_in_a_rollover(chat):
            return False
        chat.delivery_due, chat.delivering = chat.delivery_due or chat.delivering, False
        return True


def _initial_state(args: Sequence[Any]) -> ChatState:
    info, now = workflow.info(), workflow.now()
    chat = ChatState(id=info.workflow_id, life=info.first_execution_run_id)
    try:
        values = decode(args)
    except ValueError as error:
        chat.reject("start", str(error), now)
        values = []
    fields = cast(Json, values[0]) if values and isinstance(values[0], dict) else {}
    if info.continued_run_id and "rollover" in fields:
        return prompts.after_rollover(ChatState.model_validate(fields["rollover"]))
    if info.parent and "delegation" in fields:
        signals.start_delegated(chat, Delegation.model_validate(fields["delegation"]))
    else:
        signals.start(chat, values, now, _new_id)
    return chat


def _new_id() -> str:
    return workflow.uuid4().hex[:20]


def _parse_ask(name: str, args: Sequence[RawValue]) -> tuple[Prompt | ById, str]:
    info = workflow.current_update_info()
    assert info is not None
    try:
        if name != "ask":
            raise ValueError('unknown update; the only one is "ask"')
        asked = prompts.parse_ask(signals.one_argument(decode(args)))
        return asked, asked.id or ById(id=info.id).id
    except ValueError as error:
        raise ApplicationError(scrub(f"{name}: {explain(error)}"), type="invalid_input") from None
