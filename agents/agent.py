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
    """When a long chat's older entries are replaced by a summary, and how many stay as they are."""

    threshold: int = 120_000
    """The size of a request, in tokens, past which a summary is made. A small context window lowers it."""
    keep: int = 20_000
    """How many tokens of the latest entries stay word for word.

    It is at most half of `threshold`, and a small context window lowers it too.
    """
    instructions: str = ""
    """Text added to what the model is told when it writes the summary."""

    def __post_init__(self) -> None:
        if not 0 <= self.keep <= self.threshold / 2 or self.threshold <= 0:
            raise ValueError("Compaction needs a threshold above 0, and a keep of at most half of it.")


@dataclass(frozen=True, eq=False)
class Agent:
    """What a chat's model is told, and what it can do. A worker serves it to any number of chats."""

    name: str
    """The name by which chats and other agents choose it."""
    _: KW_ONLY
    instructions: str | Hook = ""
    """The system prompt, or a function that returns it as each turn begins."""
    description: str = ""
    """What the agent is good for. Agents that can delegate to it read this."""
    model: str | Model | None = None
    """A model's id, or a `Model`. By default it comes from `WAKEFUL_MODEL`."""
    fallback_model: str | Model | None = None
    """The model that takes over for the rest of a turn in which `model` keeps failing."""
    allowed_models: Sequence[str] | None = None
    """The ids of the models that a chat may choose. None allows any of the providers that the agent uses."""
    prices: Mapping[str, Price] = field(default_factory=dict[str, Price])
    """Prices by a model's id, in place of the listed price, or for a model that has none."""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    """The tools that the model can call. A plain function is made into one with the default options."""
    skills: Sequence[Skill] = ()
    delegates: Sequence["Agent | RemoteAgent | str"] = ()
    """The agents, or their names, to which the model may give a task to do in a chat of their own."""
    handoffs: Sequence["Agent | str"] = ()
    """The agents, or their names, to which the model may give the whole chat."""
    mcp_servers: McpServers = ()
    """The MCP servers whose tools the model can call.

    Each is an `McpServer`, a URL, an `mcpServers` file, or a function that returns those, and may take the
    `Context`.
    """
    live_context: Mapping[str, Hook] = field(default_factory=dict[str, Hook])
    """Functions that keep a chat's `context` current, by the name of an item in it.

    Each is given the `Context` and what is bound under that name, and returns the value that the model sees.
    """
    engine: Engine | None = None
    """An async function of an `EngineContext` and a `TurnInput` that produces each turn.

    It takes the place of Wakeful's steps and calls, so the agent can have no `tools` or `mcp_servers`.
    """
    deps: AbstractAsyncContextManager[Any] | Callable[[], AbstractAsyncContextManager[Any]] | None = None
    """An async context manager, or a function that returns one, for what tools and hooks share.

    Each worker enters it once. Its value is `ctx.deps`.
    """

    gate: Hook | None = None
    """A hook that is given each `Prompt` before the model sees it.

    It returns None to let the prompt pass or new content to rewrite it, or raises `Blocked`.
    """
    on_reply: Hook | None = None
    """A hook that is given each ended `Turn`, in order and at least once. It is retried until it returns."""
    on_approval: Hook | None = None
    """A hook that is given each `Approval` that begins to wait, in order and at least once."""
    on_attention: Hook | None = None
    """A hook that is given each `Attention` that a chat raises, in order and at least once."""

    background: bool = False
    """The default for tools that do not set `background` themselves."""
    background_threshold: float = 1
    """Seconds that the chat waits for a background call before the model gets a job id."""
    server_tool_search: bool = False
    """Leave the search for deferred tools to Anthropic's API, which keeps the prompt cache as they load."""
    limits: Limits = field(default_factory=Limits)
    compaction: Compaction | None = field(default_factory=Compaction)
    """When a long chat is summarised. None turns compaction off."""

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
