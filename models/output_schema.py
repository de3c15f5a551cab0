"""Turns a JSON schema into the subset that the API's structured output takes."""

from anthropic import transform_schema

from ..protocol.wire import Json
from .interface import ModelError


def output_format(schema: Json) -> Json:
    """The request's `output_config.format`. Limits that the API cannot enforce move into descriptions."""
    try:
        strict = transform_schema(schema)
        _refuse_open_objects(strict, "output")
        _restore_order(strict)
    except (ValueError, TypeError, AttributeError) as error:
        message = f"The model cannot follow this output_schema. {error}"
        raise ModelError("invalid_request", message) from None
    return {"type": "json_schema", "schema": strict}


def _restore_order(schema: Json) -> None:
    """The model writes fields in order. Temporal sorts keys, but `required` keeps the author's order."""
    if properties := schema.get("properties"):
        first = {name: properties[name] for name in schema.get("required", ()) if name in properties}
        schema["properties"] = first | properties
    named = (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values())
    for child in (*named, *schema.get("anyOf", ()), *schema.get("allOf", ()), schema.get("items")):
        if child:
            _restore_order(child)


def _refuse_open_objects(schema: Json, name: str) -> None:
    # The API closes every object, so the answer for a `dict[str, int]` would always be `{}`.
    if schema.get("properties") == {}:
        raise ValueError(
            f'"{name}" is an object with no named properties. Name them, or use a list of pairs.'
        )
    for key, child in (*schema.get("properties", {}).items(), *schema.get("$defs", {}).items()):
        _refuse_open_objects(child, key)
    for child in (*schema.get("anyOf", ()), *schema.get("allOf", ()), schema.get("items")):
        if child:
            _refuse_open_objects(child, name)
