"""Asks recorded turns again, each from its recorded past, and compares what comes of them."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from sqlalchemy import Connection
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from ..agents import Agent
from ..client import Wakeful
from ..client.errors import InvalidInput
from ..client.filters import store_for
from ..client.periods import Moment, to_moment
from ..protocol.errors import WakefulError
from ..protocol.prompts import Failure
from ..protocol.wire import clip
from ..store.chat import outcomes
from ..testing.harnesses import Harness
from .checks import Check, judge, same_calls, validate
from .guard import MAX_COST, Guard
from .past import InThePast
from .recordings import TurnResults
from .reports import ComparedTurn, Comparison, RehearsedTurn, Unfinished
from .selection import MOST_CHATS, MOST_TURNS, Selection, chats_in, latest_turns, to_selection
from .stage import OnProgress, Stage, begin
from .trials import Trial, trial_of
from .turns import to_turn, written_by

LAST = 100

_AT_ONCE = 4
# For those that turn out to have been aborted.
_SPARE_TURNS = 1_000
# Longer than a model's retries wait, which here they really do.
_PATIENCE = 120
_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def compare(
    agents: Agent | Sequence[Agent],
    wakeful: Wakeful,
    *,
    chats: str | Sequence[str],
    last: int = LAST,
    since: Moment | None = None,
    checks: Sequence[Check] = (same_calls,),
    stand_ins: Mapping[str, Any] | None = None,
    max_cost: float = MAX_COST,
    on_progress: OnProgress | None = None,
    stop: asyncio.Event | None = None,
    **options: Any,
) -> Comparison:
    """Have these agents play recorded turns again, on a copy, and compare. The live chats are only read.

    Args:
        wakeful: The client through which the live chats are read.
        chats: Which chats: "all", ids, patterns such as "team-*", or a filter such as "agent=clerk".
        last: How many of their turns to compare, from the newest.
        since: Leave out turns that ended before this: a time, a date, or how long ago, such as "30d".
        checks: Functions of a `ComparedTurn`, which fail by returning False or raising, and evaluators.
        stand_ins: Results to use in place of running tools, by the tool's name. Each is a value, or a
            function of any of the call's arguments and `ctx`.
        max_cost: The dollars to spend, after which no further request is made.
        on_progress: A function that is given how much is done, from 0 to 1, and the dollars spent.
        stop: An event that you can set to end the comparison early.
        options: Arguments for `harness`, such as `model`, `deps` and `settings`.

    Raises:
        Unfinished: It ended early. The error has the partial report.
    """
    if type(last) is not int or not 1 <= last <= MOST_TURNS:
        raise InvalidInput(f"last must be 1 to {MOST_TURNS:,}.")
    validate(checks)
    selection, live = to_selection(chats), wakeful._connection  # pyright: ignore[reportPrivateUsage]
    start = None if since is None else to_moment("since", since, datetime.now(UTC))
    stage = Stage(agents, Guard(stand_ins or {}, max_cost), options)
    store = await store_for(live, selection.filter)
    trials = await store.read(lambda connection: _trials(connection, stage, selection, start, last))
    run = _Run(stage, checks)
    async with stage.copy_of(live, list({trial.before.chat_id: None for trial in trials})):
        newest = max(trial.at for trial in trials)
        async with stage.running(newest, patience=_PATIENCE, interceptors=[run.past]) as h:

            async def done() -> float:
                return len(run.compared) / len(trials)

            stopped = await stage.supervise(run.ask_all(h, trials), done, on_progress, stop)
        report = Comparison(
            turns=sorted(run.compared, key=lambda each: (each.before.at, each.before.number)),
            usage=stage.guard.usage,
            notes=await stage.notes(),
            stopped=stopped and f"{stopped} {len(run.compared)} of {len(trials)} turns were compared.",
        )
    if stopped is not None:
        raise Unfinished(report)
    return report


def _trials(
    connection: Connection, stage: Stage, selection: Selection, since: datetime | None, last: int
) -> list[Trial]:
    found = chats_in(connection, selection)
    if len(found) > MOST_CHATS:
        stage.guard.note(f"Only the {MOST_CHATS:,} chats that were last active were looked at.")
    for chat in found:
        if chat.id in selection.names:
            stage.check_serves(chat.id, chat.agent)
        elif chat.agent not in stage.agents:
            stage.guard.note(f'The chats of "{chat.agent}" are left out, since that agent was not given.')
    ids = [chat.id for chat in found[:MOST_CHATS] if chat.agent in stage.agents]
    turns = latest_turns(connection, ids, list(stage.agents), since, last + _SPARE_TURNS)
    read = filter(None, (trial_of(connection, id, number) for id, number in turns))
    if not (trials := list(islice((each for each in read if since is None or each.at >= since), last))):
        raise InvalidInput(
            f"There is nothing to compare. {len(found)} chats match, {len(ids)} of them are of the agents "
            f"given, and those have no completed turn{' in that time' if since else ''}."
        )
    return trials


class _Run:
    def __init__(self, stage: Stage, checks: Sequence[Check]) -> None:
        self.past = InThePast()
        self.compared: list[ComparedTurn] = []
        self._stage = stage
        self._checks = checks
        self._results = stage.guard.turns = dict[str, TurnResults]()

    async def ask_all(self, h: Harness, trials: list[Trial]) -> None:
        """Skills' state can only be taken back, so turns that share any go from the newest to the oldest."""
        groups: dict[str, list[Trial]] = {}
        for trial in sorted(trials, key=lambda each: (each.at, each.before.number), reverse=True):
            groups.setdefault(trial.owner or trial.before.chat_id, []).append(trial)
        waiting = iter(groups.values())

        async def work_through() -> None:
            for group in waiting:
                for trial in group:
                    began = time.monotonic()
                    turn = ComparedTurn(before=trial.before, after=await self._ask(h, trial))
                    await judge(turn, self._checks, time.monotonic() - began)
                    self.compared.append(turn)

        tasks = [asyncio.create_task(work_through()) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _ask(self, h: Harness, trial: Trial) -> RehearsedTurn:
        store, before = self._stage.store, trial.before
        state, chat = trial.state(store.id), h.chat(before.chat_id)
        self.past.begin(trial)
        self._results[chat.id] = trial.results
        copied = await store.database.write(lambda connection: trial.set_up(connection, state))
        await begin(h, state)
        stall = None
        try:
            await chat.reply(trial.id)
        except WakefulError as error:
            stall = Failure(kind="unfinished", message=clip(str(error), 2_000))
        await _end(h, chat.id)

        def read(connection: Connection) -> RehearsedTurn:
            own = [trial.head, *written_by(connection, chat.id, copied)]
            return to_turn(own, outcomes.turn(connection, chat.id, before.number), self._stage.guard.sources)

        after = await store.read(read)
        same = {"at": before.at, "cause": before.cause, "input": before.input}
        return after.model_copy(update=same | {"error": after.error or stall})


async def _end(h: Harness, chat_id: str) -> None:
    """End the chat, and the jobs that its turn has left running."""
    for job in (await h.chat(chat_id).status()).jobs:
        with suppress(RPCError):  # It has ended, or is a question and has no workflow.
            await h.client.temporal.get_workflow_handle(job.id).signal("close")
    handle = h.client.temporal.get_workflow_handle(chat_id)
    while (await handle.describe()).status in _OPEN:
        with suppress(RPCError):  # It has just rolled over, or closed by itself.
            await handle.terminate()
