"""How the demo model picks a call: by the words that a prompt shares with a tool, and the values in it."""

import re
from collections.abc import Sequence
from typing import Any

from ..protocol.wire import Json

_COMMON = {
    "the",
    "and",
    "for",
    "you",
    "your",
    "are",
    "can",
    "how",
    "what",
    "that",
    "this",
    "with",
    "from",
    "has",
    "have",
    "one",
    "its",
    "not",
    "please",
    "will",
    "when",
    "about",
    "there",
    "any",
    "all",
    "now",
    "get",
}
_SYNONYMS = {"wake": "set alarm", "remind": "set alarm", "remember": "edit memory", "show": "list"}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(
    r"\b(?:(every) +(\d+(?:\.\d+)?)?|(\d+(?:\.\d+)?|an?(?= ))) *"
    r"(s|sec|second|m|min|minute|h|hour|day|week)s?\b",
    re.IGNORECASE,
)
_NAMED = re.compile(r'\b(\w+)=(?:"([^"]*)"|([^\s,]+))')
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|`([^`]+)`')
_CODE = re.compile(r"\S+@\w[\w.-]*\w|https?://\S+|\b[A-Za-z][A-Za-z_-]*\d[\w-]*")
_NUMBER = re.compile(r"(?<![\w.-])-?\d+(?:\.\d+)?\b")
_PROPER = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_PROSE = {
    "message",
    "text",
    "query",
    "task",
    "content",
    "question",
    "note",
    "reason",
    "prompt",
    "topic",
    "body",
    "summary",
}


def guess_call(prompt: str, tools: Sequence[Json]) -> tuple[str, Json] | None:
    """The best-matching tool whose required arguments are all in the prompt, with those arguments."""
    prompt = prompt[:2000]
    words = _words(prompt)
    best: tuple[str, Json] | None = None
    best_score = 1.0  # One shared word of a description is chance.
    for tool in tools:
        name = _words(tool["name"])
        score = 3 * len(words & name) + min(2, len(words & _words(tool.get("description", "")) - name))
        if not score or (arguments := _arguments(prompt, tool["input_schema"])) is None:
            continue
        score += 2 * sum(not isinstance(value, str) or value != prompt for value in arguments.values())
        score -= len(name - words) / 10
        if score > best_score:
            best, best_score = (tool["name"], arguments), score
    return best


def _words(text: str) -> set[str]:
    found: list[str] = re.findall("[a-z]{3,}", text.lower())
    words = (word.removesuffix("s") for word in found if word not in _COMMON)
    return {meaning for word in words for meaning in _SYNONYMS.get(word, word).split()}


def _arguments(prompt: str, schema: Json) -> Json | None:
    named = {match[1]: match[2] or match[3] or "" for match in _NAMED.finditer(prompt)}
    rest = _NAMED.sub("", prompt)
    properties: dict[str, Json] = schema.get("properties", {})
    required = schema.get("required", ())
    arguments: Json = {}
    if (duration := _DURATION.search(rest)) and (field := _duration_field(properties, bool(duration[1]))):
        count = _number(duration[2] or duration[3] or "") or 1
        arguments[field] = count * _SECONDS[duration[4][0].lower()]
        rest = rest.replace(duration[0], "")
    strings = (
        ["".join(groups) for groups in _QUOTED.findall(rest)] + _CODE.findall(rest) + _PROPER.findall(rest)
    )
    strings = list(dict.fromkeys(strings))
    numbers: list[str] = _NUMBER.findall(rest)
    for name in properties:
        field = _plain(properties[name], schema)
        numeric = field.get("type") in ("integer", "number")
        value: Any = None
        if name in named:
            value = _number(named[name]) if numeric else named[name]
        elif name in arguments:
            continue
        elif choices := field.get("enum") or ([field["const"]] if "const" in field else None):
            said = (one for one in choices if re.search(rf"\b{re.escape(str(one))}\b", rest, re.IGNORECASE))
            value = next(said, choices[0] if len(choices) == 1 and name in required else None)
        elif name in _PROSE and field.get("type") == "string":
            value = prompt
        elif name in required and numeric and numbers:
            value = _number(numbers.pop(0))
        elif name in required and field.get("type") == "string" and (strings or numbers):
            value = (strings or numbers).pop(0)
        elif name in required and field.get("type") == "array" and strings:
            value = [strings.pop(0)]
        if value is not None:
            arguments[name] = value
    return arguments if all(name in arguments for name in required) else None


def _duration_field(properties: Json, repeats: bool) -> str | None:
    if repeats and "every" in properties:
        return "every"
    return next((name for name in properties if name.endswith("seconds")), None)


def _plain(field: Any, root: Json) -> Json:
    """A property's schema, seen through `X | None` and a reference."""
    if isinstance(field, bool):
        return {}
    field = next((one for one in field.get("anyOf", ()) if one != {"type": "null"}), field)
    return root.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field)


def _number(text: str) -> float | None:
    if not _NUMBER.fullmatch(text):
        return None
    return float(text) if "." in text else int(text)
