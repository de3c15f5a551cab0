"""An agent: what a chat's model is told, and what it can do."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from inspect import iscoroutinefunction
from typing import Any

from ..models.interface import Model
from ..protocol import limits
from ..protocol.costs import Price
from .engines import Engine
from .limits import Limits
from .mcp import McpServers
from .remote import RemoteAgent
from .skill import Hook, Skill
from .tools import Tool

OWN = "agent"
"""The name of the skill that holds an agent's own instructions, tools and gate."""


@dataclass(frozen=True, kw_only=True)
class Compaction:
    threshold: int = 120_000
    """Tokens in a request, past which older entries become a summary. A small context window lowers it."""
    keep: int = 20_000
    """Tokens of the latest entries that stay word for word. A small context window lowers it too."""
    instructions: str = ""
    """Added to what the model is told when it writes the summary."""

    def __post_init__(self) -> None:
        if not 0 <= self.keep <= self.threshold / 2 or self.threshold <= 0:
            raise ValueError("Compaction needs a threshold above 0, and a keep of at most half of it.")


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    _: KW_ONLY
    instructions: str | Hook = ""
    description: str = ""
    """What it is good for, as an agent that can delegate to it is told."""
    model: str | Model | None = None
    """By default, `WAKEFUL_MODEL`."""
    fallback_model: str | Model | None = None
    """Takes over for the rest of a turn in which `model` keeps failing."""
    allowed_models: Sequence[str] | None = None
    """The ids that a chat may choose. None allows any."""
    prices: Mapping[str, Price] = field(default_factory=dict[str, Price])
    """By a model's id, in place of the listed price, or for a model that has none."""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    skills: Sequence[Skill] = ()
    delegates: Sequence["Agent | RemoteAgent | str"] = ()
    handoffs: Sequence["Agent | str"] = ()
    """The agents that its model may give the chat to."""
    mcp_servers: McpServers = ()
    live_context: Mapping[str, Hook] = field(default_factory=dict[str, Hook])
    """By a name in a chat's `context`: a function that turns what is bound there into its current value."""
    engine: Engine | None = None
    """Produces each turn, in place of Wakeful's steps and calls."""
    deps: AbstractAsyncContextManager[Any] | Callable[[], AbstractAsyncContextManager[Any]] | None = None
    """Entered once for each worker. Tools and hooks get its value as `ctx.deps`."""

    gate: Hook | None = None
    on_reply: Hook | None = None
    """Given each ended `Turn`, in order and at least once. It is retried until it returns."""
    on_approval: Hook | None = None
    """Given each `Approval` that begins to wait, in the same way."""
    on_attention: Hook | None = None
    """Given each `Attention` that a chat raises, in the same way."""

    background: bool = False
    """Whether tools that do not say are background tools."""
    background_threshold: float = 1
    """Seconds that the chat waits for a background call before the model gets a job id."""
    server_tool_search: bool = False
    """Leave the search for deferred tools to Anthropic's API, which keeps the prompt cache as they load."""
    limits: Limits = field(default_factory=Limits)
    compaction: Compaction | None = field(default_factory=Compaction)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and 0 < len(self.name.strip()) <= limits.NAME_CHARS):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ValueError('An agent needs a name, as in Agent("clerk", instructions="...").')
        self._check_each(
            "skills", self.skills, (Skill,), "A built-in skill is called, as in skills=[alarms()]."
        )
        self._check_each(
            "delegates", self.delegates, (Agent, RemoteAgent, str), "Give agents, or their names."
        )
        self._check_each("handoffs", self.handoffs, (Agent, str), "Give agents, or their names.")
        self._check_own_code()
        if isinstance(self.allowed_models, str):
            raise TypeError(f'allowed_models of agent "{self.name}" must be a list of model ids.')
        if not (isinstance(self.prices, Mapping) and all(type(p) is Price for p in self.prices.values())):  # pyright: ignore[reportUnnecessaryIsInstance]
            example = '{"ollama:qwen3": Price(input=0, output=0)}'
            raise TypeError(f'prices of agent "{self.name}" must give a Price for each id, as in {example}.')
        if type(self.background_threshold) not in (int, float) or self.background_threshold < 0:
            raise ValueError("background_threshold is seconds, from 0 up.")

    def _check_own_code(self) -> None:
        for name in ("gate", "on_reply", "on_approval", "on_attention"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise TypeError(f'{name} of agent "{self.name}" must be a function.')
        if not (isinstance(self.live_context, Mapping) and all(map(callable, self.live_context.values()))):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError(f'live_context of agent "{self.name}" must look like {{"order": function}}.')
        if self.engine is not None and not iscoroutinefunction(self.engine):
            raise TypeError(
                f'engine of agent "{self.name}" must be an async function of (ctx, turn), with no yield.'
            )
        if self.engine is not None and (self.tools or self.mcp_servers):
            raise ValueError(
                f'Agent "{self.name}" has an engine, so Wakeful calls no tool. Give them to the engine.'
            )

    def _check_each(self, name: str, values: object, kinds: tuple[type, ...], fix: str) -> None:
        if not isinstance(values, list | tuple) or not all(isinstance(each, kinds) for each in values):  # pyright: ignore[reportUnknownVariableType, reportUnknownArgumentType]
            raise TypeError(f'{name} of agent "{self.name}" must be a list of {kinds[0].__name__}s. {fix}')
