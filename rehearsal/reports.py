"""What a rehearsal and a comparison report."""

import json
from collections import Counter
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, computed_field

from ..protocol.errors import WakefulError
from ..protocol.prompts import Cause, Failure, Usage
from ..protocol.status import Attention
from ..protocol.wire import Json, Wire

Source = Literal["ran", "recorded", "stand_in", "missing", "not_run"]
Difference = Literal["outcome", "calls", "reply", "cost"]

_COST_TOLERANCE = 0.1


def identity_of_call(tool: str, arguments: Json) -> str:
    return json.dumps([tool, arguments], sort_keys=True)


class RehearsedCall(Wire):
    """One tool call in a report, with its result and where that came from."""

    tool: str
    arguments: Json
    source: Source
    """Where the result came from.

    The tool really `ran`, or the result was `recorded` earlier or given by a `stand_in`. `missing` means that
    there was none to be had, and `not_run` that the call was denied, was invalid or still waits.
    """
    result: str | None = None
    is_error: bool = False


class RehearsedTurn(Wire):
    """One turn in a report: what began it, what it called and how it ended."""

    chat_id: str
    number: int
    at: datetime
    cause: Cause
    input: str
    """The text that the turn began with."""
    outcome: Literal["completed", "failed", "aborted", "refused", "unfinished"]
    """How the turn ended, or `unfinished` if it still waits."""
    text: str = ""
    """The turn's last answer."""
    output: Any = None
    """The answer as JSON, if the turn had an `output_schema`."""
    error: Failure | None = None
    calls: list[RehearsedCall] = Field(default_factory=list[RehearsedCall])
    model: str | None = None
    usage: Usage = Field(default_factory=Usage)
    """What the turn's steps spent."""


class RaisedAttention(Attention):
    """An `Attention` that was raised in a rehearsal, with the id of the chat that raised it."""

    chat_id: str


class _Report(Wire):
    usage: Usage
    """What was spent on every model request that was made for this report."""
    notes: list[str]
    """Warnings, and the ways in which the copy was unlike the live chat."""
    stopped: str | None = None
    """Why the report is partial, if it is."""

    @computed_field
    @property
    def cost(self) -> float | None:
        """What the report cost in dollars, or None if a model had no price."""
        return self.usage.cost


class Rehearsal(_Report):
    """The report of `rehearse`: what a chat did over a span of simulated time."""

    chat_id: str
    start: datetime
    """When the rehearsal began, on its own clock."""
    end: datetime
    """The time that it reached, on its own clock."""
    turns: list[RehearsedTurn]
    """The turns of the chat and of its delegations, in order of time."""
    attention: list[RaisedAttention]
    """Each attention that was raised on the way, in order of time."""

    @property
    def calls(self) -> list[RehearsedCall]:
        """The calls of all the turns."""
        return [call for turn in self.turns for call in turn.calls]


class ComparedTurn(Wire):
    """A recorded turn, beside the same turn as it was asked again."""

    before: RehearsedTurn
    """The turn as it was recorded."""
    after: RehearsedTurn
    """The turn as the given agents played it."""
    failures: list[str] = Field(default_factory=list[str])
    """The name of each check that the turn failed, with any reason."""
    scores: dict[str, float | str] = Field(default_factory=dict[str, float | str])
    """The evaluators' results that are neither a pass nor a failure, by name."""

    @computed_field
    @property
    def differences(self) -> list[Difference]:
        """Which of `outcome`, `calls`, `reply` and `cost` have changed. A cost must change by over 10%."""
        before, after = self.before, self.after
        differs: dict[Difference, bool] = {
            "outcome": before.outcome != after.outcome,
            "calls": _calls(before) != _calls(after) or _no_longer_runs(before, after),
            "reply": (before.text.split(), before.output) != (after.text.split(), after.output),
            "cost": _cost_differs(before, after),
        }
        return [name for name, found in differs.items() if found]


def _calls(turn: RehearsedTurn) -> Counter[str]:
    return Counter(identity_of_call(call.tool, call.arguments) for call in turn.calls)


def _no_longer_runs(before: RehearsedTurn, after: RehearsedTurn) -> bool:
    """The model may repeat a call whose tool is gone, or now refuses its arguments."""
    worked = {identity_of_call(call.tool, call.arguments) for call in before.calls if not call.is_error}
    unrun = (call for call in after.calls if call.source == "not_run")
    return any(identity_of_call(call.tool, call.arguments) in worked for call in unrun)


def _cost_differs(before: RehearsedTurn, after: RehearsedTurn) -> bool:
    """For one model, tokens say more than dollars, since the prompt cache is warm on only one side."""
    old, new = before.usage.cost, after.usage.cost
    if before.model == after.model or old is None or new is None:
        old, new = before.usage.total_tokens, after.usage.total_tokens
    return abs(new - old) > _COST_TOLERANCE * old


class Comparison(_Report):
    """The report of `compare`: recorded turns, each beside the same turn as it was asked again."""

    turns: list[ComparedTurn]
    """The compared turns, in order of time."""

    @computed_field
    @property
    def passed(self) -> bool:
        """Whether the comparison ran to its end, and no turn failed a check."""
        return self.stopped is None and not any(turn.failures for turn in self.turns)


class Unfinished(WakefulError):
    """A rehearsal or comparison ended early: it spent its `max_cost`, was stopped or got no further."""

    def __init__(self, report: Rehearsal | Comparison) -> None:
        super().__init__(report.stopped)
        self.report = report
        """The partial report, with what was done by then."""
