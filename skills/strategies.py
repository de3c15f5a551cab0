"""Delegation by policy: an author's code, and not the model, decides which delegations should exist."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.service import RPCError, RPCStatusCode

from ..agents import Context, Skill, Tool, safe_to_rehearse
from ..protocol import JobResult, Turn

_ACTIVE = "active/"
_MOST_ACTIVE = 50


@dataclass(frozen=True)
class Delegation:
    """A piece of work that a `Strategy` wants to have running."""

    id: str
    """The strategy's own name for this piece of work."""
    agent: str
    """The name of the agent that is to do it."""
    task: str
    """The prompt that the agent is given."""


class Strategy(ABC):
    """The base class for code that decides, in place of the model, which delegations a chat should have.

    Pass an instance to `delegating`. That one object serves every chat, so keep what it knows in `ctx.state`.
    """

    safe_to_rehearse: bool = False
    """Whether its methods change nothing outside the chat, so that a rehearsal calls them."""

    @abstractmethod
    async def delegations(self, ctx: Context, active: frozenset[str]) -> Iterable[Delegation]:
        """Return all the delegations that should be running now.

        `active` has the ids of those that are. A new id is started, and an active one that is left out is
        cancelled.
        """

    async def on_result(self, ctx: Context, id: str, result: JobResult) -> None:  # noqa: B027
        """Called when a delegation has ended.

        Its id is no longer active, so naming it again runs it again.
        """

    async def on_failed_turn(self, ctx: Context, turn: Turn) -> None:  # noqa: B027
        """Called when a turn of the chat itself has failed, but not when one is aborted."""


def delegating(
    strategy: Strategy,
    *,
    name: str = "delegating",
    instructions: str | Callable[..., Any] = "",
    tools: Sequence[Tool | Callable[..., Any]] = (),
    max_active: int = 20,
) -> Skill:
    """A skill that asks the strategy after each turn and each job's end, and does as it says.

    Args:
        tools: Tools that share the strategy's `ctx.state`, so that the model can hand it work.
        max_active: The most delegations at once, up to 50. Others wait until the strategy is next asked.
    """
    if not isinstance(strategy, Strategy):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError("delegating() takes an instance of a subclass of Strategy.")
    if not 1 <= max_active <= _MOST_ACTIVE:
        raise ValueError(f"max_active must be 1 to {_MOST_ACTIVE}.")

    async def tell_failure(ctx: Context, turn: Turn) -> None:
        if turn.outcome == "failed":
            await strategy.on_failed_turn(ctx, turn)

    async def tell_result(ctx: Context, result: JobResult) -> None:
        if started := await ctx.state.get(_ACTIVE + result.job.id):
            await strategy.on_result(ctx, started["id"], result)

    async def reconcile(ctx: Context, _ended: object) -> None:
        active = await _active(ctx)
        wanted = {each.id: each for each in await strategy.delegations(ctx, frozenset(active))}
        for id in [id for id in active if id not in wanted]:
            ctx.cancel_job(active[id])
            ctx.state.set(_ACTIVE + active.pop(id), None)
        new = [each for each in wanted.values() if each.id not in active]
        for each in new[: max(0, max_active - len(active))]:
            job = ctx.delegate(each.agent, each.task)
            ctx.state.set(_ACTIVE + job, {"id": each.id, "at": ctx.now.isoformat()})

    if strategy.safe_to_rehearse:
        for hook in (tell_failure, tell_result, reconcile):
            safe_to_rehearse(hook)
    # As hooks of their own, a strategy that raises in one does not undo what the others have recorded.
    return Skill(
        name,
        instructions=instructions,
        tools=tools,
        after_turn=[tell_failure, reconcile],
        on_job_end=[tell_result, _forget, reconcile],
        on_close=_forget_all,
    )


@safe_to_rehearse
async def _forget(ctx: Context, result: JobResult) -> None:
    ctx.state.set(_ACTIVE + result.job.id, None)


@safe_to_rehearse
async def _forget_all(ctx: Context) -> None:
    for key in await ctx.state.items(_ACTIVE):
        ctx.state.set(key, None)


async def _was_started(ctx: Context, job: str) -> bool:
    try:
        await ctx.client.temporal.get_workflow_handle(job).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def _active(ctx: Context) -> dict[str, str]:
    """Job ids by the strategy's ids. A job that a limit kept from starting is dropped, to be tried again."""
    started = {key.removeprefix(_ACTIVE): value for key, value in (await ctx.state.items(_ACTIVE)).items()}
    # What this run of hooks has asked for has had no chance to start.
    if earlier := [job for job, value in started.items() if value["at"] != ctx.now.isoformat()]:
        running = {job.id for job in (await ctx.status()).jobs}
        for job in earlier:
            if job not in running and not await _was_started(ctx, job):
                ctx.state.set(_ACTIVE + job, None)
                del started[job]
    return {value["id"]: job for job, value in started.items()}
