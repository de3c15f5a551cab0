"""The `Chat` workflow: a thin shell around the chat's plain state."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, cast

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..protocol import patches
from ..protocol.controls import ById
from ..protocol.jobs import CHAT_WORKFLOW, LIVE_ANSWER, STANDING, UNDECIDED, Delegation
from ..protocol.prompts import Prompt, Reply
from ..protocol.store_ops import StoreRequest
from ..protocol.wire import Json, explain, scrub
from .executor import Executor
from .history import History
from .intake import Intake, cost_of
from .payloads import decode, raw_input
from .state import closing, live_questions, plan, prompts, relay, rollover, signals, store_ops, view
from .state.actions import Finish
from .state.chat import ChatState

# Ten updates can come in one workflow task, and their validators cannot be put off.
_COST_TO_VALIDATE = 5_000


# The sandbox would guard nothing, since all of Wakeful is passed through it, and would slow every task.
@workflow.defn(name=CHAT_WORKFLOW, sandboxed=False)
class Chat:
    @workflow.init
    @raw_input
    def __init__(self, *args: Any) -> None:
        self._chat = _initial_state(args)
        self._executor = Executor(self._chat, self._wake)
        self._intake = Intake(
            self._chat, cost_of("start", [arg for arg in args if isinstance(arg, RawValue)])
        )
        self._history = History()
        self._woken = False
        self._ending = False
        self._timer: tuple[datetime, asyncio.Task[None]] | None = None
        self._timer_reached = workflow.now()

    @workflow.run
    @raw_input
    async def run(self, *_args: Any) -> Json:
        loop = asyncio.create_task(self._loop())
        while not loop.done():
            try:
                await asyncio.shield(loop)
            except asyncio.CancelledError:
                self._take_in(lambda: signals.close(self._chat, self._now()))
        self._ending = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        if loop.result() == "rollover":
            workflow.continue_as_new({"rollover": rollover.dump(self._chat)}, memo=_memo(self._chat))
        return closing.report(self._chat).wire() if self._chat.parent else self.status()

    async def _loop(self) -> Literal["rollover", "closed"]:
        chat = self._chat
        while True:
            self._executor.raise_any_bug()
            _adopt_rules(chat)
            self._intake.catch_up()
            if self._wants_rollover() and await self._prepare_rollover():
                return "rollover"
            if self._intake.is_behind:
                # The SDK must get control before the next batch. A store operation gives it that.
                action = store_ops.next_request(chat, self._now())
            else:
                action = plan.next_action(chat, self._now())
            if isinstance(action, Finish):
                return "closed"
            if action is None and self._rolls_over_to_rest():
                return "rollover"
            if action is None or isinstance(action, StoreRequest):
                self._intake.yielding()
            await (self._executor.execute(action) if action else self._until_there_is_work())

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._take_in(lambda: self._receive(name, args), cost_of(name, args))

    def _take_in(self, apply: Callable[[], None], cost: int = 0) -> None:
        _adopt_rules(self._chat)
        self._intake.add(apply, cost)
        self._wake()

    def _receive(self, name: str, args: Sequence[RawValue]) -> None:
        try:
            signals.receive(self._chat, name, decode(args), self._now(), _new_id)
        except ValueError as error:
            self._chat.reject(name, str(error), self._now())

    @workflow.update(dynamic=True)
    async def update(self, name: str, args: Sequence[RawValue]) -> Json:
        update_id, taken = _update_id(), list[str | ApplicationError]()

        def take() -> None:
            try:
                asked, id = _parse_ask(self._chat, name, args, update_id)
            except ApplicationError as refusal:
                taken.append(refusal)
            else:
                prompts.ask(self._chat, asked, id, self._now())
                taken.append(id)

        def answer() -> Reply | ApplicationError | None:
            id = taken[0] if taken else None
            return prompts.answer(self._chat, id) if isinstance(id, str) else id

        # Let this task's signals go first. After a reset the SDK may hand an update over before a signal,
        # and then replay the two the other way round.
        await asyncio.sleep(0)
        self._take_in(take, cost_of(name, args))
        await workflow.wait_condition(lambda: self._ending or answer() is not None)
        id = taken[0] if taken else _parse_ask(self._chat, name, args, update_id)[1]
        reply = answer() or Reply(prompt_id=str(id), outcome="pending")
        if isinstance(reply, ApplicationError):
            raise reply
        return reply.model_dump(mode="json")

    @update.validator
    def _validate(self, name: str, args: Sequence[RawValue]) -> None:
        if name != "ask" or cost_of(name, args) <= _COST_TO_VALIDATE:
            _parse_ask(self._chat, name, args, _update_id())

    @workflow.query(description="The chat's state, queue, alarms, jobs, approvals and usage.")
    def status(self) -> Json:
        return view.status(self._chat, self._now()).model_dump(mode="json")

    @workflow.query(name="wakeful.reply", description="A reply, if this run has it.")
    def reply(self, prompt_id: str) -> Json | None:
        reply = self._chat.replies.known.get(prompt_id)
        return reply and reply.wire()

    @workflow.query(
        name=STANDING, description="Whether an approval or question waits, or how it has just ended."
    )
    def standing(self, id: str) -> Json | bool:
        found = self._intake.is_behind or relay.standing(self._chat, id)
        return found if isinstance(found, bool) else found.wire()

    @workflow.query(name=LIVE_ANSWER, description="The answer to a question that a running call has asked.")
    def live_answer(self, id: str) -> Json | bool:
        found = self._intake.is_behind or live_questions.answer_to(self._chat, id)
        return found if isinstance(found, bool) else found.wire()

    @workflow.query(
        name=UNDECIDED, description="Whether a signal of this name is yet to be taken or rejected."
    )
    def undecided(self, signal: str) -> bool:
        return self._intake.is_behind or store_ops.will_decide(self._chat, signal)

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

    def _wants_rollover(self) -> bool:
        if self._intake.is_behind or not rollover.is_possible(self._chat, self._now()):
            return False
        return self._history.calls_for_rollover(self._chat)

    def _rolls_over_to_rest(self) -> bool:
        chat = self._chat
        is_due = rollover.is_at_rest(chat) and self._history.is_slow_to_replay(chat)
        return is_due and rollover.is_possible(chat, self._now()) and rollover.fits(chat)

    async def _prepare_rollover(self) -> bool:
        """Finish what cannot cross into the next run, and move what is too large for its input."""
        chat = self._chat
        if chat.delivery.is_under_way:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: not chat.delivery.is_under_way, timeout=closing.DELIVERY_GRACE
                )
        while True:
            await workflow.wait_condition(lambda: not chat.outbox.sending)
            if self._intake.is_behind:
                return False
            if (action := rollover.next_preparation(chat, self._now())) is None:
                return rollover.fits(chat)
            await self._executor.execute(action)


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
        return rollover.load(fields["rollover"], info.continued_run_id)
    _adopt_rules(chat)
    if info.parent and "delegation" in fields:
        signals.start_delegated(chat, Delegation.model_validate(fields["delegation"]))
    else:
        signals.start(chat, values, now, _new_id)
    return chat


def _memo(chat: ChatState) -> Json:
    """By itself, a rollover would keep only the memo that the workflow started with."""
    memo: Json = {key: RawValue(value) for key, value in workflow.info().raw_memo.items()}
    return memo | {"store": chat.store} if chat.store else memo


def _adopt_rules(chat: ChatState) -> None:
    if chat.rules < patches.RULES and workflow.patched(
        patches.adoption(workflow.info().get_current_history_length())
    ):
        chat.rules = patches.RULES


def _new_id() -> str:
    return workflow.uuid4().hex[:20]


def _update_id() -> str:
    info = workflow.current_update_info()
    assert info is not None
    return info.id


def _parse_ask(
    chat: ChatState, name: str, args: Sequence[RawValue], update_id: str
) -> tuple[Prompt | ById, str]:
    try:
        if name != "ask":
            raise ValueError('unknown update; the only one is "ask"')
        asked = prompts.parse_ask(signals.one_argument(chat, decode(args)))
        return asked, asked.id or ById(id=update_id).id
    except ValueError as error:
        raise ApplicationError(scrub(f"{name}: {explain(error)}"), type="invalid_input") from None
