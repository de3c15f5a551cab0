"""Reads a function's signature and docstring as a tool's description, schema and validator."""

import inspect
import json
import re
import typing
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema, PydanticJsonSchemaWarning

from ..protocol.wire import Json, clip
from .context import Context

# Matched as text, since `ToolContext[Deps]` may name what is imported only for the type checker.
_CONTEXT_AS_TEXT = re.compile(r"""['"]?(\w+\.)*ToolContext\b""")


class _Untitled(GenerateJsonSchema):
    """A field's title repeats its name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """What the model may pass to one function. Raises TypeError if the function cannot be a tool."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        source = _source_of(function)
        if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise self._refusal("it yields. Return one value, and report on the way with ctx.progress()")
        self._globals: dict[str, Any] = getattr(source, "__globals__", {})

        # What a partial has fixed is the author's choice: the model may neither see nor change it.
        declared = inspect.signature(function).parameters.values()
        fixed = function.keywords if isinstance(function, partial) else {}
        parameters = [p for p in declared if p.name not in fixed]
        self._all = parameters
        self._context = parameters[0].name if parameters and self._is_context(parameters[0]) else None
        self._shown = parameters[1:] if self._context else parameters

        self._model, self.schema = self._compile(self._shown)
        self.description, notes = _read_docstring(inspect.getdoc(source) or "")
        for argument, schema in self.schema["properties"].items():
            if note := notes.get(argument):
                schema.setdefault("description", note)

    def parse(self, arguments: Json) -> dict[str, Any]:
        """Keyword arguments of the declared types, with defaults filled in. Raises ValueError."""
        names = [parameter.name for parameter in self._shown]
        _refuse_unknown(arguments, names)
        # As JSON, so that a strict model takes a date or a tuple in the only form the model can send.
        parsed = self._model.model_validate_json(json.dumps(arguments))
        return {name: getattr(parsed, f"p{index}") for index, name in enumerate(names)}

    def bind(self, ctx: object, validated: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of one call."""
        keywords = {**validated, self._context: ctx} if self._context else dict(validated)
        return [keywords.pop(p.name) for p in self._all if p.kind is p.POSITIONAL_ONLY], keywords

    def _is_context(self, parameter: Parameter) -> bool:
        if isinstance(parameter.annotation, str) and _CONTEXT_AS_TEXT.match(parameter.annotation):
            return True
        return _names_context(self._type_of(parameter))

    def _type_of(self, parameter: Parameter) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        # One at a time, so that a return type that cannot be resolved does no harm.
        holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
        try:
            return typing.get_type_hints(holder, self._globals, include_extras=True)["value"]
        except (NameError, AttributeError) as error:
            raise self._refusal(
                f'the type of "{parameter.name}" cannot be found ({error}). Define or import it at the '
                "top of the module, before the tool and not under TYPE_CHECKING"
            ) from None

    def _field(self, parameter: Parameter) -> tuple[Any, Any]:
        name = parameter.name
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise self._refusal(f'"{parameter}" has no schema. Name each parameter, or take a list or a dict')
        if parameter.annotation is Parameter.empty and name in ("self", "cls"):
            raise self._refusal("it is a method with no instance. Use tool(instance.method)")
        if self._is_context(parameter) or (parameter.annotation is Parameter.empty and name == "ctx"):
            raise self._refusal(f'to get the context, put "{name}: ToolContext" first, and only there')
        default = ... if parameter.default is Parameter.empty else parameter.default
        return Annotated[self._type_of(parameter), Field(validation_alias=name)], default

    def _compile(self, parameters: list[Parameter]) -> tuple[type[BaseModel], Json]:
        # Fields are numbered, because pydantic reserves names such as `schema`, `copy` and `_id`.
        fields: dict[str, Any] = {f"p{index}": self._field(p) for index, p in enumerate(parameters)}
        try:
            model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
            with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):
                schema = model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            if len(parameters) > 1:
                for parameter in parameters:  # Alone, the one at fault raises with its name.
                    self._compile([parameter])
            raise self._refusal(
                f'the model cannot send "{parameters[0]}" as JSON. Use plain types, a dataclass or a '
                "pydantic model, and pass your own objects through ctx.deps"
            ) from error
        del schema["title"]
        return model, _portable(schema)

    def _refusal(self, why: str) -> TypeError:
        return TypeError(f'"{self._name}" cannot be a tool: {why}.')


def _refuse_unknown(arguments: Collection[str], names: Collection[str]) -> None:
    if unknown := [clip(name, 64) for name in arguments if name not in names]:
        known = ", ".join(names) or "no arguments"
        raise ValueError(f"unknown argument {', '.join(unknown[:5])}; this tool takes {known}")


def _source_of(function: Any) -> Any:
    """The function as its author wrote it, under any partials and decorators."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _source_of(typing.cast("partial[Any]", function).func)
    return function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__


def _names_context(annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    if isinstance(origin, type) and issubclass(origin, Context):
        return True
    return any(_names_context(part) for part in typing.get_args(annotation))


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    """The description, and a note for each parameter."""
    # The parser would take the indentation of a leading "Args:" section for a margin.
    parsed = docstring_parser.parse("\n" + text)
    notes = {parameter.arg_name: parameter.description for parameter in parsed.params}
    if not notes:
        return text, notes
    parts = [(parsed.description or "").strip()]
    parts += [
        f"{section.args[0].capitalize()}: {section.description}"
        for section in parsed.meta
        if section.description and not isinstance(section, docstring_parser.DocstringParam)
    ]
    return "\n\n".join(part for part in parts if part), notes


def _portable(schema: Json) -> Json:
    """The schema without defaults such as infinity, which JSON cannot carry."""

    def finite(members: Json) -> Json:
        return {key: value for key, value in members.items() if value is not ...}

    return json.loads(json.dumps(schema), parse_constant=lambda _: ..., object_hook=finite)
