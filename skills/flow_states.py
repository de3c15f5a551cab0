"""What a flow is declared with, the checks on a declaration, and its diagram."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar, cast

from ..protocol import Sender, ToolCall, ToolResult

ASSIGNED = "assigned"
"""The state to which the default route leads."""

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Wake:
    """One input that a turn begins with, as the `when` of an `on_wake` route is given it."""

    cause: str
    """The kind of input: `prompt`, `notify`, `message`, `task`, `hook`, `alarm`, `job` or `resume`."""
    text: str = ""
    sender: Sender | None = None
    properties: dict[str, Any] = field(default_factory=dict[str, Any])

    @property
    def _news(self) -> dict[str, Any]:
        """A gateway's caller can set properties, which must not open every tool. It cannot set its role."""
        return self.properties if self.sender and self.sender.role in ("agent", "system") else {}

    @property
    def is_task(self) -> bool:
        """Whether it assigns a task to the chat, or reminds the chat of one."""
        return bool(self._news.get("task"))

    @property
    def is_approved_agreement(self) -> bool:
        """Whether it is the news that an agreement has been approved."""
        agreement = self._news.get("agreement")
        return isinstance(agreement, dict) and cast(dict[str, Any], agreement).get("state") == "approved"


@dataclass(frozen=True, kw_only=True)
class TurnReport:
    """What a turn did, as the `when` of an `after_turn` route is given it."""

    outcome: str
    """How the turn ended: `completed`, `failed`, `aborted` or `refused`."""
    text: str = ""
    """The turn's last answer."""
    output: Any = None
    """The answer as JSON, if the turn had an `output_schema`."""
    calls: Sequence[ToolCall] = ()
    results: Sequence[ToolResult] = ()

    def called(self, tool: str) -> bool:
        """Whether the model called the tool with this name."""
        return any(call.name == tool for call in self.calls)

    def succeeded(self, tool: str) -> bool:
        """Whether a call of the tool had a result that is not an error."""
        return any(result.tool == tool and not result.is_error for result in self.results)


@dataclass(frozen=True)
class Route(Generic[T]):
    """A transition from one state of a flow to another. The first route that matches is taken."""

    to: str
    """The name of the state that it leads to."""
    when: Callable[[T], object | Awaitable[object]] | None = None
    """A sync or async function of the `Wake` or `TurnReport` that says whether the route matches.

    Without one, it always matches.
    """
    label: str = ""
    """The route's label in the diagram, in place of the name of `when`."""


@dataclass(frozen=True)
class FlowState:
    """One state of a `Flow`, with its own instructions, tools and routes to other states."""

    name: str
    _: KW_ONLY
    instructions: str = ""
    """Text added to the system prompt while the chat is in this state."""
    tools: Sequence[str] | None = None
    """The names of the agent's tools that it allows, with `*` as a wildcard. None allows all."""
    on_wake: Sequence[Route[Wake]] = ()
    """The routes to try as a turn begins. The turn then runs in the state that they lead to."""
    after_turn: Sequence[Route[TurnReport]] = ()
    """The routes to try when a turn in this state has ended."""
    park: bool = False
    """Whether a turn in this state ends at once, with no request to the model."""
    reply: str = ""
    """What a parked state answers."""

    @property
    def routes(self) -> list[Route[Any]]:
        return [*self.on_wake, *self.after_turn]


def check(states: Sequence[FlowState]) -> None:
    """Raises one error that names every fault."""
    if not states or not all(isinstance(state, FlowState) for state in states):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError('A flow takes its states, the first one first: Flow(FlowState("idle"), ...).')
    for state in states:
        if not all(
            isinstance(each, Route) and callable(each.when or bool)  # pyright: ignore[reportUnnecessaryIsInstance]
            for each in state.routes
        ):
            raise TypeError(f'Write each route of state "{state.name}" as Route("target", when=function).')
    names = [state.name for state in states]
    faults = [fault for state in states for fault in _faults(state, names)]
    reached, waiting = set[str](), [names[0]]
    while waiting:
        reached.add(name := waiting.pop())
        targets = [route.to for state in states if state.name == name for route in state.routes]
        waiting += [target for target in targets if target not in reached]
    faults += [f'No route leads from "{names[0]}" to "{name}".' for name in names if name not in reached]
    if faults:
        raise ValueError(" ".join(["The flow is invalid.", *dict.fromkeys(faults)]))


def _faults(state: FlowState, names: list[str]) -> list[str]:
    name, works = state.name, state.instructions or state.tools or state.after_turn
    shadowed = any(route.when is None for route in (*state.on_wake[:-1], *state.after_turn[:-1]))
    rules = [
        (not re.fullmatch(r"[\w-]{1,64}", name), "needs a name of 1 to 64 letters, digits or hyphens"),
        (name == ASSIGNED, "has the reserved name of the default route's state; rename it"),
        (names.count(name) > 1, "is declared twice"),
        (isinstance(state.tools, str), "needs a list of names as its tools"),
        (not all(isinstance(each, str) for each in state.tools or ()), "must give its tools by name"),  # pyright: ignore[reportUnnecessaryIsInstance]
        (state.park and works, "parks, so it can have no instructions, tools or after_turn"),
        (state.reply and not state.park, "has a reply, which needs park=True"),
        (shadowed, "has a route that always matches before another; put it last"),
        *(
            (route.to not in names, f'has a route to "{route.to}", which is not one of: {", ".join(names)}')
            for route in state.routes
        ),
    ]
    return [f'State "{name}" {fault}.' for broken, fault in rules if broken]


def diagram(states: Sequence[FlowState]) -> str:
    # Mermaid has keywords and takes no hyphen in an id, so names appear only as labels.
    ids = {state.name: f"s{index}" for index, state in enumerate(states)}
    lines = [f'state "{s.name}{" (parked)" if s.park else ""}" as {ids[s.name]}' for s in states]
    lines += [f'state "{ASSIGNED} (one turn, then back)" as {ASSIGNED}', "[*] --> s0"]
    for state in states:
        for moment, routes in (("wake", state.on_wake), ("turn", state.after_turn)):
            for rank, route in enumerate(routes, 1):
                lines.append(f"{ids[state.name]} --> {ids[route.to]}: {moment} {rank}, {_label(route)}")
        if all(route.when for route in state.on_wake):
            lines.append(f"{ids[state.name]} --> {ASSIGNED}: task or approved agreement")
    return "\n    ".join(["stateDiagram-v2", *lines])


def _label(route: Route[Any]) -> str:
    named = getattr(route.when, "__name__", "<lambda>").replace("<lambda>", "a condition")
    text = " ".join((route.label or (named if route.when else "always")).split())
    return re.sub(r"[^\w ,.?'-]", lambda match: f"#{ord(match[0])};", text)
