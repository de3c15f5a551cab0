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
_DELIVERY_HOOKS = ("on_reply", "on_approval", "on_attention")
_LIST_HOOKS = ("after_turn", "on_job_end", "on_idle", "on_compact", "on_close", "on_erase", "on_prune")


class Blocked(Exception):
    """Raise this in a gate to block the prompt. The message is the reason in its reply."""


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """A caller who is being erased. Their chats have ended, and can still be read."""

    caller: JsonValue
    """Their id."""
    chat_ids: list[str]
    delete_histories: Callable[[str], Awaitable[None]] = field(repr=False)
    """Given the id of a workflow of the skill's own. Ends it, and deletes its runs and their children."""


@dataclass(frozen=True, eq=False)
class Skill:
    name: str
    _: KW_ONLY
    instructions: str | Hook = ""
    """Added to the system prompt. A function is called as each turn begins."""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    enabled: bool = True
    """Whether it is on in a chat that does not list its `skills`."""

    gate: Hook | None = None
    """Given a `Prompt`. Returns None to let it pass or new content to rewrite it, or raises `Blocked`."""
    before_step: Hook | None = None
    """Text that it returns is shown to the model as a note."""
    add_tools: Hook | None = None
    """Returns further tools for this turn. It is called again for each call of one, and must agree."""
    allow_tools: Hook | None = None
    """Given the names of all tools as a turn begins. Returns those that the turn may use, or None for all."""
    after_turn: Hooks | None = None
    """Given the `Turn`, before the next begins."""
    on_job_end: Hooks | None = None
    """Given a `JobResult`, between turns."""
    on_idle: Hooks | None = None
    """Called when a turn leaves the chat with no queue and no jobs."""
    on_compact: Hooks | None = None
    """Given the entries that a summary displaces."""
    on_close: Hooks | None = None
    """Called when the chat is closed, to clean up."""
    on_reply: Hook | None = None
    """As an agent's, and so are the next two. They are called whether or not the skill is on."""
    on_approval: Hook | None = None
    on_attention: Hook | None = None
    on_erase: Hooks | None = None
    """Given an `Erasure`, and no `Context`. Text that it returns is reported as what remains."""
    on_prune: Hooks | None = None
    """Given the time before which closed chats are no longer kept, and no `Context`."""

    settings: Mapping[str, str] = field(default_factory=dict[str, str])
    """The environment variables that it needs, each with what it is for."""
    secrets: Mapping[str, str] = field(default_factory=dict[str, str])
    """The same, for values that are masked wherever they would be stored."""

    scope: Literal["chat", "caller"] = "chat"
    """Whose `ctx.state` is. A chat with no caller has its own either way."""
    version: int = 1
    migrate: Callable[[dict[str, Any], int], Any] | None = None
    """Given the whole state and its older version. Returns the state for this version."""

    directory: Path | None = None
    """Files of its own on the worker's disk, such as scripts. A workspace shows them to its commands."""
    lifespan: Callable[[], AbstractAsyncContextManager[object]] | None = None
    """Entered as a worker starts, and left as it stops. If it raises, the worker does not start."""

    workflows: Sequence[type] = ()
    """Temporal workflows of its own, which a worker that has the skill serves too."""
    activities: Sequence[Callable[..., Any]] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", self.name):
            raise ValueError(
                f"{self.name!r} cannot name a skill. Use 1 to 64 letters, digits, dots or hyphens."
            )
        if self.scope not in ("chat", "caller"):
            raise ValueError(f'The scope of skill "{self.name}" must be "chat" or "caller".')
        for name in (*_SINGLE_HOOKS, *_DELIVERY_HOOKS, *_LIST_HOOKS):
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
