"""Runs an agent as declared states, each with its own instructions and tools."""

import inspect
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from ..agents import Context, Skill, safe_to_rehearse
from ..client import Chat
from ..protocol import JobResult, Turn
from .flow_states import ASSIGNED, FlowState, Route, TurnReport, Wake, check, diagram

T = TypeVar("T")

_STATE = "state"
_VISIT = "visit"
"""During a turn in `assigned`: the state to go back to, and the alarms and jobs that were there before."""
_FOLLOW_UPS = "follow_ups"
"""What turns in `assigned` left pending. Its wakes take the default route too, or the work would stall."""
_MOST_FOLLOW_UPS = 300
_RESUME = "resume:"

_ASSIGNED = FlowState(
    ASSIGNED, instructions="You have been assigned a task, or an agreement has been approved. See to it now."
)


class Flow(Skill):
    """A skill made of states. A chat begins in the first. Printing a flow gives its Mermaid diagram."""

    _states: dict[str, FlowState]

    def __init__(self, *states: FlowState, name: str = "flow") -> None:
        check(states)
        object.__setattr__(self, "_states", {state.name: state for state in states})
        super().__init__(
            name,
            instructions=self._instructions,
            before_step=self._route_wakes,
            allow_tools=self._allow_tools,
            after_turn=self._route_turn,
            on_job_end=self._note_job,
        )

    def __str__(self) -> str:
        return diagram(list(self._states.values()))

    def __repr__(self) -> str:
        return f"Flow({', '.join(self._states)})"

    async def current(self, chat: Chat) -> str:
        """Return the name of the state that a chat is in."""
        return self._named((await chat.skill_state(self.name)).get(_STATE)).name

    def _named(self, name: str | None) -> FlowState:
        first = next(iter(self._states.values()))
        return _ASSIGNED if name == ASSIGNED else self._states.get(name or "", first)

    async def _instructions(self, ctx: Context) -> str:
        return self._named(await ctx.state.get(_STATE)).instructions

    async def _allow_tools(self, ctx: Context, names: list[str]) -> list[str] | None:
        state = self._named(await ctx.state.get(_STATE))
        if state.tools is None:
            return [] if state.park else None
        for pattern in state.tools:
            if not any(fnmatchcase(name, pattern) for name in names):
                ctx.warn(f'State "{state.name}" allows "{pattern}", but the agent has no such tool.')
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in state.tools)]

    async def _route_wakes(self, ctx: Context) -> None:
        entries = await ctx.entries()
        if any(entry.kind == "answer" for entry in entries):
            return
        wakes = [
            Wake(cause=entry.cause, text=entry.text, sender=entry.sender, properties=entry.properties)
            for entry in entries
            if entry.kind == "prompt" and entry.cause not in ("reminder", "note")
        ]
        saved = await ctx.state.items()
        name = saved[_VISIT]["from"] if _VISIT in saved else saved.get(_STATE)
        state = self._named(name)
        if name not in (None, state.name):
            ctx.warn(f'The flow has no state "{name}" any more, so the chat goes on from "{state.name}".')
        route, routed = await _first_match(ctx, state.on_wake, wakes)
        state = self._states[route.to] if route else state
        follow_ups = saved.get(_FOLLOW_UPS, [])
        owed = [w for w in wakes if w.is_task or w.is_approved_agreement or _source(w) in follow_ups]
        if any(state.park or wake not in routed for wake in owed):
            ctx.state.set(_VISIT, {"from": state.name, "before": await _pending(ctx, but=follow_ups)})
            state = _ASSIGNED
        else:
            ctx.state.set(_VISIT, None)
        # A repeating alarm is noted again as the turn ends.
        if spent := {_source(wake) for wake in owed if state is _ASSIGNED} & set(follow_ups):
            ctx.state.set(_FOLLOW_UPS, [each for each in follow_ups if each not in spent])
        ctx.state.set(_STATE, state.name)
        if state.park:
            ctx.end_turn(state.reply)

    @safe_to_rehearse
    async def _note_job(self, ctx: Context, result: JobResult) -> None:
        """A job that ends within its turn is in no later status, but its result may yet wake the chat."""
        if (visit := await ctx.state.get(_VISIT)) and f"job:{result.job.id}" not in visit["before"]:
            await _follow_up(ctx, [f"job:{result.job.id}"])

    @safe_to_rehearse
    async def _route_turn(self, ctx: Context, turn: Turn) -> None:
        if visit := await ctx.state.get(_VISIT):
            unfinished = [_RESUME] if turn.outcome in ("failed", "aborted") else []
            await _follow_up(ctx, [*await _pending(ctx, but=visit["before"]), *unfinished])
            ctx.state.set(_VISIT, None)
            ctx.state.set(_STATE, visit["from"])
            return
        if _RESUME in (follow_ups := await ctx.state.get(_FOLLOW_UPS, [])):
            ctx.state.set(_FOLLOW_UPS, [each for each in follow_ups if each != _RESUME])
        if not (routes := self._named(await ctx.state.get(_STATE)).after_turn):
            return
        entries = await ctx.entries()
        report = TurnReport(
            outcome=turn.outcome,
            text=turn.text,
            output=turn.output,
            calls=[call for entry in entries if entry.kind == "answer" for call in entry.calls],
            results=[result for entry in entries if entry.kind == "results" for result in entry.results],
        )
        if route := (await _first_match(ctx, routes, [report]))[0]:
            ctx.state.set(_STATE, route.to)


async def _first_match(
    ctx: Context, routes: Sequence[Route[T]], subjects: list[T]
) -> tuple[Route[T] | None, list[T]]:
    """The first route that matches any of the subjects, and those that it matches."""
    for route in routes:
        if matched := [subject for subject in subjects if await _matches(ctx, route, subject)]:
            return route, matched
    return None, []


async def _matches(ctx: Context, route: Route[T], subject: T) -> bool:
    try:
        verdict = route.when is None or route.when(subject)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)
    except Exception as error:
        ctx.warn(f'The route to "{route.to}" is passed over: its `when` raised {error!r}.')
        return False


def _source(wake: Wake) -> str:
    return f"{wake.cause}:{wake.properties.get(f'{wake.cause}_id', '')}"


async def _pending(ctx: Context, *, but: list[str]) -> list[str]:
    status = await ctx.status()
    pending = [*(f"alarm:{alarm.id}" for alarm in status.alarms), *(f"job:{job.id}" for job in status.jobs)]
    return [each for each in pending if each not in but]


async def _follow_up(ctx: Context, sources: list[str]) -> None:
    known = dict.fromkeys([*await ctx.state.get(_FOLLOW_UPS, []), *sources])
    ctx.state.set(_FOLLOW_UPS, list(known)[-_MOST_FOLLOW_UPS:] or None)
