"""Turns the tools that a server lists into descriptions and schemas that the API takes."""

import copy
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from cachetools import LRUCache, cached

from ...protocol import limits
from ...protocol.wire import Json, clip, scrub
from ..bounded_validator import Work, faults_of
from ..schema_noise import objects_in
from ..schema_size import target_of
from ..schemas import checker
from ..signatures import ARGUMENT_NAME
from .names import digest

SCHEMA_BYTES = 200_000
DESCRIPTION_CHARS = 10_000

_COMBINERS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True)
class Form:
    """How the model is to give a tool's arguments."""

    schema: Json
    parse: Callable[[Json], Json]
    renamed: dict[str, str]
    """The server's name for each argument whose own name the API refuses."""
    note: str


@dataclass(frozen=True)
class Offer:
    name: str
    description: str
    form: Form | str
    """Or why the tool cannot be used."""


def offers_of(listed: list[Json]) -> list[Offer]:
    """Sorted by name: a server may shuffle its list, which would break the prompt cache."""
    offers: dict[str, Offer] = {}
    for tool in listed:
        description = clip(tool.get("description") or tool.get("title") or "", DESCRIPTION_CHARS)
        try:
            text = json.dumps(scrub(tool["inputSchema"]))
            if len(text) > SCHEMA_BYTES:
                raise ValueError(f"it is larger than {SCHEMA_BYTES:,} bytes")
            form = _form(text)
        except Exception as error:  # One odd schema must not cost the server's other tools.
            offer = Offer(tool["name"], description, f"its schema is unusable: {clip(str(error), 200)}")
        else:
            offer = Offer(tool["name"], f"{description}\n\n{form.note}".strip(), form)
        offers.setdefault(offer.name, offer)
    return [offers[name] for name in sorted(offers)]


# The same schemas come again at every turn.
@cached(
    LRUCache[Any, Form](20_000_000, lambda form: len(json.dumps(form.schema)) + 2_000), lock=threading.Lock()
)
def _form(text: str) -> Form:
    original: Json = json.loads(text, parse_constant=lambda _: None)
    _drop_invalid(original)
    work = Work(limits.SCHEMA_STEPS_AT_LEAST)
    properties, required = _members(original, original, frozenset({"#"}), work)
    safe = {name: _argument_name(name) for name in [*properties, *required]}

    schema: Json = {"type": "object", "properties": {safe[name]: properties[name] for name in properties}}
    if required:
        schema["required"] = [safe[name] for name in required]
    kept = ["$defs", "definitions", "description"]
    if not original.keys() & {*_COMBINERS, "$ref"}:
        kept += ["additionalProperties", "patternProperties"]
    schema |= {key: original[key] for key in kept if key in original}
    for node in objects_in(schema):
        if isinstance(node.get("$ref"), str) and target_of(schema, node["$ref"]) is None:
            del node["$ref"]

    choices = [
        "(" + ", ".join(map(_argument_name, _members(branch, original, frozenset(), work)[1])) + ")"
        for branch in [*original.get("anyOf", ()), *original.get("oneOf", ())]
    ]
    note = f"Give one of these sets of arguments: {' or '.join(choices)}." if set(choices) - {"()"} else ""
    renamed = {new: old for old, new in safe.items() if new != old}
    return Form(schema, checker(schema, "MCP"), renamed, note)


def _members(schema: Any, root: Json, seen: frozenset[str], work: Work) -> tuple[Json, list[str]]:
    """The properties and required names of one object that allows whatever the schema allows.

    The API takes no anyOf, oneOf or allOf at the root. The server still checks what this loses.
    """
    work.spend()
    if not isinstance(schema, dict):
        return {}, []
    schema = cast(Json, schema)
    properties: Json = copy.deepcopy(schema.get("properties", {}))
    required: list[str] = list(schema.get("required", ()))
    parts = [_members(part, root, seen, work) for part in schema.get("allOf", ())]
    if (ref := schema.get("$ref")) and ref not in seen and len(seen) < 8:
        parts.append(_members(target_of(root, ref), root, seen | {ref}, work))
    for combiner in ("anyOf", "oneOf"):
        if combiner in schema:
            branches = [_members(branch, root, seen, work) for branch in schema[combiner]]
            parts.append(_either(branches))
    for more, needed in parts:
        properties |= {name: value for name, value in more.items() if name not in properties}
        required = list(dict.fromkeys([*required, *needed]))
        work.spend()
    return properties, required


def _either(branches: list[tuple[Json, list[str]]]) -> tuple[Json, list[str]]:
    shapes: dict[str, list[Any]] = {}
    for properties, _ in branches:
        for name, shape in properties.items():
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}
    return merged, [name for name in branches[0][1] if all(name in needed for _, needed in branches)]


def _drop_invalid(schema: Json) -> None:
    """Removes each keyword that JSON Schema 2020-12 refuses, such as the forms of older drafts."""
    places: list[tuple[Json, str, bool]] = []
    for error in faults_of(schema):
        node: Any = schema
        place, parent = None, None
        for step in error.absolute_path:
            if isinstance(step, str):
                place = (node, step, parent == "properties")
            node, parent = node[step], step
        if place:
            places.append(place)
    for holder, key, is_property in places:
        if is_property:
            holder[key] = {}
        elif isinstance(value := holder.pop(key, None), list) and key == "items" and value:
            holder["prefixItems"] = value
    if places:
        _drop_invalid(schema)  # What a tuple's `items` held has not been looked at.


def _argument_name(name: str) -> str:
    if ARGUMENT_NAME.fullmatch(name):
        return name
    return f"{re.sub(r'[^a-zA-Z0-9_.-]', '', name)[:50]}_{digest(name)}"
