"""Tools: what the model is told about one, and how a call is checked and run."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, overload

from temporalio.common import RetryPolicy

from ..protocol.wire import Json, clip, explain, scrub
from .context import ToolContext
from .marks import is_marked
from .policies import Approval, Policy, check_policy, policy_fields
from .schema_noise import without_noise
from .signatures import ARGUMENT_NAME, Signature
from .threads import call_user

P = ParamSpec("P")
R = TypeVar("R")

NAME_CHARS = 64
Handler = Callable[[Any, dict[str, Any]], Awaitable[object]]
"""Takes the ToolContext and the validated arguments."""


class ToolError(Exception):
    """Raise this in a tool to give the model your message as an error result. It is never retried."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Tool:
    """Something that the model can call. Make one with `@tool`, or with `Tool.from_schema`.

    The fields from `idempotent` to `safe_to_rehearse` hold the options of the same names that `tool`
    describes.
    """

    name: str
    description: str
    input_schema: Json = field(repr=False)
    """The JSON Schema of its arguments."""
    handler: Handler = field(repr=False)
    """The async function that runs a call. It takes the `ToolContext` and the validated arguments."""
    parse: Callable[[Json], dict[str, Any]] = field(repr=False)
    """A function that turns the model's arguments into the handler's, or raises `ValueError`."""
    idempotent: bool = False
    background: bool | None = None
    """Whether a slow call becomes a job. None leaves it to the agent's `background`."""
    background_threshold: timedelta | None = None
    in_order: bool = False
    approval: Approval = False
    approval_timeout: timedelta | None = None
    needs_approver: bool = False
    deferred: bool = False
    timeout: timedelta | None = None
    retry: RetryPolicy | None = None
    safe_to_rehearse: bool = False
    starts_jobs: bool = False
    """Whether it can leave a job running, so that its agent needs the tools that wait for and cancel jobs."""

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{NAME_CHARS}}}", self.name):
            raise ValueError(
                f"{self.name!r} cannot name a tool. Pass name= with 1 to {NAME_CHARS} ASCII letters, "
                "digits, underscores or hyphens."
            )
        self._check_schema()
        check_policy(self.name, vars(self))
        if callable(self.approval):
            self._approval_call(self.approval, dict.fromkeys(self._parameters()))

    @staticmethod
    def from_schema(
        name: str, description: str, input_schema: Json, handler: Handler, **policy: Unpack[Policy]
    ) -> "Tool":
        """Make a tool from a JSON Schema, with no Python signature.

        `handler(ctx, arguments)` gets arguments that fit the schema. The options are those of `@tool`.
        """
        from .schemas import checker  # jsonschema is slow to import, and most agents never need it.

        return Tool(
            name=name,
            description=description,
            input_schema=input_schema,
            handler=handler,
            parse=checker(input_schema, name),
            **policy_fields(name, policy),
        )

    def definition(self) -> Json:
        """The tool as the Messages API takes it, with a schema that is as short as it can be."""
        schema = self._shown_schema
        definition: Json = {"name": self.name, "description": self.description, "input_schema": schema}
        return scrub(definition | {"defer_loading": True} if self.deferred else definition)

    @cached_property
    def _shown_schema(self) -> Json:
        """Kept, since every turn lists its tools. `definition` hands out a copy."""
        return without_noise(self.input_schema)

    def validate(self, arguments: Json) -> dict[str, Any]:
        """Keyword arguments for `needs_approval` and `run`, or a ToolError that says what to correct."""
        try:
            if not isinstance(arguments, dict):  # pyright: ignore[reportUnnecessaryIsInstance]
                raise ValueError("they must be a JSON object")
            return self.parse(scrub(arguments))
        except Exception as error:  # A user's validator may raise anything.
            raise ToolError(
                f"{self.name} did not run, because its arguments are invalid: "
                f"{clip(explain(error), 2000)}. Correct them and call it again."
            ) from error

    async def needs_approval(self, validated: dict[str, Any]) -> bool:
        if not callable(self.approval):
            return self.approval
        args, keywords = self._approval_call(self.approval, validated)
        return bool(await call_user(self.approval, *args, **keywords))

    async def run(self, ctx: ToolContext, validated: dict[str, Any]) -> object:
        return await call_user(self.handler, ctx, validated)

    def _parameters(self) -> Collection[str]:
        """The keys of what `validate` returns. With an alias, a function's differ from its schema's."""
        signature = getattr(self.parse, "__self__", None)
        if isinstance(signature, Signature):
            return signature.parameters
        return self.input_schema.get("properties", {})

    def _check_schema(self) -> None:
        schema = self.input_schema
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            raise ValueError(
                f'The schema of tool "{self.name}" needs "type": "object" at its root, and no anyOf, '
                "oneOf or allOf there. Move the value into a property."
            )
        for argument in schema.get("properties", ()):
            if not ARGUMENT_NAME.fullmatch(argument):
                raise ValueError(
                    f'The API refuses {argument!r} as an argument of tool "{self.name}". Rename it, with '
                    "up to 64 ASCII letters, digits, underscores, dots or hyphens."
                )
        try:
            json.dumps(schema, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f'The schema of tool "{self.name}" must be plain JSON: {error}.') from None

    def _approval_call(
        self, predicate: Callable[..., Any], validated: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments that the predicate asks for."""
        names = self._parameters()
        parameters = list(inspect.signature(predicate).parameters.values())
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        values: dict[str, Any] = {}
        for p in named:
            if p.name in names or p.default is not p.empty:
                # A schema's optional argument may be absent from a call.
                values[p.name] = validated.get(p.name, None if p.default is p.empty else p.default)
            elif sum(other.default is p.empty for other in named) == 1:
                values[p.name] = dict(validated)
            else:
                raise TypeError(
                    f'The approval function of tool "{self.name}" takes "{p.name}", which is not an '
                    f"argument of the tool. It may take any of: {', '.join(names) or '(none)'}."
                )
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            values = validated | values
        return [values.pop(p.name) for p in named if p.kind is p.POSITIONAL_ONLY], values


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionTool(Tool, Generic[P, R]):
    """A tool made from a function. Calling it calls that function."""

    function: Callable[P, R] = field(repr=False)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


async def checked_arguments(tool: Tool, arguments: Json) -> dict[str, Any]:
    """`tool.validate`, with any check against a JSON Schema on a thread, since that can take a second."""
    signature = getattr(tool.parse, "__self__", None)
    if type(tool) is FunctionTool and isinstance(signature, Signature):
        with suppress(Exception):  # `validate` corrects what it can, and explains the rest.
            return signature.parse(scrub(arguments), correcting=False)
    return await asyncio.to_thread(tool.validate, arguments)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **policy: Unpack[Policy],
) -> FunctionTool[P, R]: ...


@overload
def tool(
    *, name: str | None = None, description: str | None = None, **policy: Unpack[Policy]
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **policy: Unpack[Policy],
) -> Any:
    """Make a tool of a sync or async function, whose signature and docstring give the schema.

    A parameter typed `ToolContext` is hidden from the model. Durations are seconds or a timedelta.

    - `name`: What the model calls it, if not the function's name.
    - `description`: What the model reads, if not the docstring.
    - `idempotent`: Running it twice is safe, so it is retried after a failure or a crash.
    - `background`: A slow call becomes a job, and the chat goes on.
    - `background_threshold`: How long the chat waits for a background call, in place of the agent's time.
    - `in_order`: A step's calls of such tools run one at a time, in the order that the model gave.
    - `approval`: A person must allow each call; or a function of any of the arguments, by name, that says
      whether this call needs it.
    - `approval_timeout`: How long an approval may stay unanswered before the call is denied.
    - `needs_approver`: Only an approver may allow it, and never the chat's own caller.
    - `deferred`: The model sees it only after searching for it.
    - `timeout`: How long one call may take. By default 10 minutes, or 24 hours in the background.
    - `retry`: Temporal's retry policy, for an idempotent tool. By default it has three attempts.
    - `safe_to_rehearse`: It changes nothing outside its chat, so a rehearsal really runs it.
    """

    def define(function: Callable[..., Any]) -> FunctionTool[..., Any]:
        if isinstance(function, Tool):
            raise TypeError(f'"{function.name}" is a tool already. Pass its .function to make another.')
        if not callable(function):
            raise TypeError('@tool takes a function. Give options by keyword, as in @tool(name="...").')
        called = name if name is not None else getattr(function, "__name__", None)
        if called is None:
            raise TypeError(f"A {type(function).__name__} has no name. Use tool(it, name=...).")
        signature = Signature(function, called)

        async def handler(ctx: object, validated: dict[str, Any]) -> object:
            args, keywords = signature.bind(ctx, validated)
            return await call_user(function, *args, **keywords)

        return FunctionTool(
            name=called,
            description=signature.description if description is None else description,
            input_schema=signature.schema,
            handler=handler,
            parse=signature.parse,
            function=function,
            **policy_fields(called, {"safe_to_rehearse": is_marked(function), **policy}),
        )

    return define if function is None else define(function)
