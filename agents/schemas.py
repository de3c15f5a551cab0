"""Checks a call's arguments against a JSON Schema, for tools that have no Python signature."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from referencing import Registry

from ..protocol.wire import Json, clip


def checker(schema: Json, name: str) -> Callable[[Json], Json]:
    """A function that returns the arguments if they fit, and otherwise raises ValueError."""
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(
            f'The schema of tool "{name}" is not JSON Schema 2020-12: '
            f"at {error.json_path}, {clip(error.message, 200)}."
        ) from None
    # With no registry of our own, jsonschema would fetch any URL that a `$ref` names.
    validator: Any = Draft202012Validator(schema, registry=Registry[Any]())

    def check(arguments: Json) -> Json:
        problems: list[str] = []
        for problem in islice(validator.iter_errors(arguments), 5):
            where = ".".join(str(part) for part in problem.absolute_path)
            # The message starts with the value, which may be long, and ends with what is wrong.
            message = problem.message.replace(repr(problem.instance), clip(repr(problem.instance), 60), 1)
            problems.append(f"{where}: {message}" if where else message)
        if problems:
            raise ValueError("; ".join(problems))
        return arguments

    return check


def problem_with(value: Any, schema: Json) -> str | None:
    """Why a value does not fit a schema that came from outside, and may itself be anything."""
    try:
        validator: Any = Draft202012Validator(schema, registry=Registry[Any]())
        problem = next(validator.iter_errors(value), None)
    except Exception as error:
        return f"the schema cannot be applied ({type(error).__name__})"
    return problem and f"at {problem.json_path}, {problem.message}"
