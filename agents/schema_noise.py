"""Strips a tool's schema of what tells a model nothing. Every request carries it, and small models mind.

Only what the model is shown changes: arguments are still checked against the whole schema.
"""

import copy
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

from ..protocol.wire import Json

_DEFINITION = re.compile(r"#/(\$defs|definitions)/([\w.-]+)")
_SPEAKS_OF_NULL = re.compile(r"\b(null|None)\b")
_ALWAYS_NOISE = {"$schema", "$comment", "$defs", "definitions", "discriminator"}
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated"}
# Generators write these for any integer: the ranges of JavaScript's numbers, and of 64 bits.
_ENDLESS = 2**53 - 1
# A definition this short costs little more than a reference to it.
_SHORT_CHARS = 120
_DEEPEST_INLINING = 12


def without_noise(schema: Json) -> Json:
    references = list(_references(schema))
    if not all(reference == "#" or _definition(schema, reference) is not None for reference in references):
        return copy.deepcopy(schema)  # Such a reference may point into a part that would move.
    stripper = _Stripper(schema, Counter(references))
    stripped = stripper.strip(schema, schema.get("title"), 0)
    pending = list(_references(stripped))
    while pending:
        if found := _DEFINITION.fullmatch(pending.pop()):
            section, name = found.groups()
            if name not in stripped.setdefault(section, {}):
                stripped[section][name] = stripper.strip(schema[section][name], name, 1)
                pending += _references(stripped[section][name])
    return copy.deepcopy(stripped)


class _Stripper:
    def __init__(self, root: Json, uses: Counter[str]) -> None:
        self._root = root
        self._inlined = {
            reference
            for reference, count in uses.items()
            if (target := _definition(root, reference)) is not None
            and (count == 1 or (len(json.dumps(target)) <= _SHORT_CHARS and not any(_references(target))))
        }

    def strip(self, schema: Any, name: object, depth: int) -> Any:
        """`name` is what the model knows the schema by. With None, its title is all that names it."""
        if not isinstance(schema, dict):
            return schema
        node = {key: value for key, value in cast(Json, schema).items() if not _is_noise(key, value)}
        if name is not None and _letters(node.get("title")) == _letters(name):
            node.pop("title", None)
        if node.get("properties") or (depth == 0 and "properties" in node):
            self._strip_object(node, depth)
        if node.get("type") == "array":
            node.setdefault("items", {})  # OpenAI and Gemini refuse an array without, such as a tuple.
        for key in node.keys() & {"items", "additionalProperties"}:
            node[key] = self.strip(node[key], "", depth + 1)
        for key in node.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
            node[key] = [self.strip(part, None, depth + 1) for part in node[key]]
        reference = node.get("$ref")
        alone = node.keys() - _ANNOTATIONS == {"$ref"}
        if alone and reference in self._inlined and depth < _DEEPEST_INLINING:
            own_name = name if name is None else node["$ref"].rpartition("/")[2]
            target = self.strip(_definition(self._root, node.pop("$ref")), own_name, depth + 1)
            return _merged(target, node)
        return node

    def _strip_object(self, node: Json, depth: int) -> None:
        if node.get("additionalProperties") is False and "patternProperties" not in node:
            del node["additionalProperties"]
        required = set(node.get("required", ()))
        node["properties"] = {
            name: self.strip(part if name in required else _without_null(part), name, depth + 1)
            for name, part in node.get("properties", {}).items()
        }


def _without_null(schema: Any) -> Any:
    """Where null is the default, leaving the property out says the same."""
    if not isinstance(schema, dict):
        return schema
    if cast(Json, schema).get("default", ...) is not None:
        return cast(Json, schema)
    node = {key: value for key, value in cast(Json, schema).items() if key != "default"}
    if _SPEAKS_OF_NULL.search(node.get("description", "")):
        return node
    if isinstance(node.get("type"), list) and (types := [each for each in node["type"] if each != "null"]):
        node["type"] = types if len(types) > 1 else types[0]
    if branches := [branch for branch in node.get("anyOf", ()) if branch != {"type": "null"}]:
        node["anyOf"] = branches
        if len(branches) == 1 and isinstance(branches[0], dict) and node.keys() - _ANNOTATIONS == {"anyOf"}:
            return _merged(node.pop("anyOf")[0], node)
    return node


def _merged(inner: Json, notes: Json) -> Json:
    """A schema with the annotations that stood beside the reference to it. Both descriptions are kept."""
    descriptions = dict.fromkeys(each["description"] for each in (notes, inner) if each.get("description"))
    return inner | notes | ({"description": "\n".join(descriptions)} if descriptions else {})


def _is_noise(key: str, value: Any) -> bool:
    if key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        return isinstance(value, int | float) and (-value if "inimum" in key else value) >= _ENDLESS
    if key in ("minLength", "minItems", "minProperties", "required", "description"):
        return not value
    return key in _ALWAYS_NOISE


def _letters(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()


def _definition(root: Json, reference: str) -> Json | None:
    found = _DEFINITION.fullmatch(reference)
    target = found and root.get(found[1], {}).get(found[2])
    return cast(Json, target) if isinstance(target, dict) else None


def objects_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield cast(Json, value)
        value = list(cast(Json, value).values())
    if isinstance(value, list):
        for item in cast(list[Any], value):
            yield from objects_in(item)


def _references(value: Any) -> Iterator[str]:
    found = (node.get(key) for node in objects_in(value) for key in ("$ref", "$dynamicRef"))
    return (each for each in found if isinstance(each, str))
