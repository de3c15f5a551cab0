"""A skill: a named bundle of instructions, tools and hooks."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import JsonValue

from .tools import Tool, tool

Hook = Callable[..., Any]
"""Sync or async. It takes its subject, if it has one, and before that a `Context`, if it wants one."""

Hooks = Hook | Sequence[Hook]
"""Several run in order. If one fails, the others still run."""

# The chat uses what these return, so a skill has at most one of each.
_SINGLE_HOOKS = ("gate", "before_step", "add_tools", "allow_tools", "migrate")
# Each of these has a queue, from which a delivery goes once the hook has returned.
DELIVERY_HOOKS = ("on_reply", "on_approval", "on_attention")
_LIST_HOOKS = ("after_turn", "on_job_end", "on_idle", "on_compact", "on_close", "on_erase", "on_prune")


class Blocked(Exception):
    """Raise this in a gate to block the prompt. The message is the reason in its reply."""


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """What an `on_erase` hook is told of a caller who is being erased.

    The caller's chats have ended, and can still be read.
    """

    caller: JsonValue
    """The caller's id."""
    chat_ids: list[str]
    """The ids of the caller's chats."""
    delete_histories: Callable[[str], Awaitable[None]] = field(repr=False)
    """An async function that ends one of the skill's own workflows, by id, and deletes its history.

    It deletes every run, and their children too.
    """


@dataclass(frozen=True, eq=False)
class Skill:
    """A named bundle of instructions, tools and hooks, with durable state of its own.

    A hook is a sync or async function. It takes its subject, if it has one, and before that a `Context`, if
    it wants one. A field of the type `Hooks` also takes a list of them, which run in order.
    """

    name: str
    _: KW_ONLY
    instructions: str | Hook = ""
    """Text added to the system prompt, or a function that returns it as each turn begins."""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    enabled: bool = True
    """Whether the skill is on in a chat that does not list its `skills`."""

    gate: Hook | None = None
    """A hook that is given each `Prompt` before the model sees it.

    It returns None to let the prompt pass or new content to rewrite it, or raises `Blocked`.
    """
    before_step: Hook | None = None
    """A hook that runs before each step. Text that it returns is shown to the model as a note."""
    add_tools: Hook | None = None
    """A hook that returns further tools for this turn.

    It runs again for each call of one of them, and must return the same tools.
    """
    allow_tools: Hook | None = None
    """A hook that is given the names of all tools as a turn begins.

    It returns those that the turn may use, or None for all.
    """
    after_turn: Hooks | None = None
    """Hooks that are given each ended `Turn`, before the next begins."""
    on_job_end: Hooks | None = None
    """Hooks that are given each ended job's `JobResult`, between turns."""
    on_idle: Hooks | None = None
    """Hooks that run when a turn leaves the chat with no queue and no jobs."""
    on_compact: Hooks | None = None
    """Hooks that are given the entries that a summary displaces."""
    on_close: Hooks | None = None
    """Hooks that run when the chat is closed, to clean up."""
    on_reply: Hook | None = None
    """A hook like `Agent.on_reply`. It runs whether or not the skill is on."""
    on_approval: Hook | None = None
    """A hook like `Agent.on_approval`. It runs whether or not the skill is on."""
    on_attention: Hook | None = None
    """A hook like `Agent.on_attention`. It runs whether or not the skill is on."""
    on_erase: Hooks | None = None
    """Hooks that remove the skill's own data when a caller is erased.

    Each is given an `Erasure`, and no `Context`. Text that it returns is reported as what remains.
    """
    on_prune: Hooks | None = None
    """Hooks that remove the skill's own old data when the store is pruned.

    Each is given the time before which closed chats are no longer kept, and no `Context`.
    """

    settings: Mapping[str, str] = field(default_factory=dict[str, str])
    """The environment variables that the skill needs, each with what it is for.

    `ctx.settings` has their values.
    """
    secrets: Mapping[str, str] = field(default_factory=dict[str, str])
    """Environment variables like `settings`, whose values are masked wherever they would be stored."""

    scope: Literal["chat", "caller"] = "chat"
    """Whether each chat has its own `ctx.state`, or a caller's chats share one.

    A chat with no caller has its own either way.
    """
    version: int = 1
    """The version of the skill's state. Raise it when the state's shape changes, and give `migrate`."""
    migrate: Callable[[dict[str, Any], int], Any] | None = None
    """A function that is given the whole state and its older version, and returns the state for `version`."""

    directory: Path | None = None
    """A folder of the skill's own files on the worker's disk, such as scripts.

    A workspace shows them to its commands.
    """
    lifespan: Callable[[], AbstractAsyncContextManager[object]] | None = None
    """A function that returns an async context manager, which a worker enters as it starts.

    The worker leaves it as it stops. If it raises, the worker does not start.
    """

    workflows: Sequence[type] = ()
    """The skill's own Temporal workflows, which a worker that has the skill serves too."""
    activities: Sequence[Callable[..., Any]] = ()
    """The skill's own Temporal activities, which a worker that has the skill serves too."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", self.name):
            raise ValueError(
                f"{self.name!r} cannot name a skill. Use 1 to 64 letters, digits, dots or hyphens."
            )
        if self.scope not in ("chat", "caller"):
            raise ValueError(f'The scope of skill "{self.name}" must be "chat" or "caller".')
        for name in (*_SINGLE_HOOKS, *DELIVERY_HOOKS, *_LIST_HOOKS):
            if not all(map(callable, self.hooks(name))):
                raise TypeError(f'{name} of "{self.name}" must be a function.')
        if not (isinstance(self.instructions, str) or callable(self.instructions)):
            raise TypeError(f'instructions of "{self.name}" must be text or a function.')
        if type(self.version) is not int or self.version < 1:
            raise ValueError(f'The version of skill "{self.name}" must be a whole number from 1 up.')
        for name in ("settings", "secrets"):
            if not isinstance(getattr(self, name), Mapping):
                raise TypeError(f'{name} of "{self.name}" must look like {{"VARIABLE": "what it is for"}}.')
        object.__setattr__(
            self, "tools", tuple(each if isinstance(each, Tool) else tool(each) for each in self.tools)
        )

    def hooks(self, name: str) -> list[Hook]:
        given: Any = getattr(self, name)
        if name in _LIST_HOOKS and isinstance(given, list | tuple):
            return list(cast(Sequence[Hook], given))
        return [] if given is None else [given]

    def each_tool(self) -> list[Tool]:
        return [each for each in self.tools if isinstance(each, Tool)]
