"""What every message shares: its base class, its JSON form and its common field types."""

import json
import re
from datetime import timedelta
from typing import Annotated, Any, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)
from pydantic_core import to_json

from . import limits

Json = dict[str, Any]

ENCRYPTED = b"binary/wakeful-encrypted"
"""The encoding of a payload that only a key opens."""

_SURROGATE = re.compile("[\ud800-\udfff]")
TOO_DEEP = f"JSON is nested more than {limits.JSON_DEPTH} levels deep; flatten it"
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Wire(BaseModel):
    """A message that we write. Unknown fields are ignored, so that a newer writer breaks no reader."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    def wire(self) -> Json:
        """The message as plain JSON, without the fields that are null."""
        return self.model_dump(mode="json", exclude_none=True)


def wire_name(name: str) -> Any:
    """For `Annotated`: the name that a field has in JSON, which histories hold and so cannot change."""
    return Field(validation_alias=name, serialization_alias=name)


class Typed(Wire):
    """A message that a person types. An unknown field is a misspelling, so it is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def one_line(value: str) -> str:
    if not value.strip() or _CONTROL.search(value):
        raise ValueError("must not be blank or hold control characters")
    return value


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be seconds or an ISO 8601 duration such as PT5M")
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(\.\d+)?\s*", value):
        return float(value)
    return value


def _numeral(value: object) -> object:
    return str(value) if type(value) is int else value


def _short(value: str) -> str:
    if json_size(value) > limits.NOTE_BYTES:
        raise ValueError(f"is over {limits.NOTE_BYTES} bytes; shorten it")
    return value


ShortText = Annotated[str, AfterValidator(_short)]
Name = Annotated[
    str, Field(max_length=limits.NAME_CHARS), BeforeValidator(_numeral), AfterValidator(one_line)
]
Duration = Annotated[
    timedelta,
    Field(gt=timedelta(0), le=limits.HORIZON),
    BeforeValidator(_seconds),
    PlainSerializer(timedelta.total_seconds, return_type=float, when_used="json"),
]


def scrub(value: Any, depth: int = 0) -> Any:
    """A copy of JSON-like data in which lone surrogates, which no encoder accepts, are replaced."""
    # Class patterns, because a workflow's sandbox replaces `isinstance` with a wrapper written in Python.
    match value:
        case str():
            return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
        case _ if depth > limits.JSON_DEPTH:
            raise ValueError(TOO_DEEP)
        case list():
            return [scrub(item, depth + 1) for item in value]  # pyright: ignore[reportUnknownVariableType]
        case dict():
            return {scrub(key): scrub(item, depth + 1) for key, item in value.items()}  # pyright: ignore[reportUnknownVariableType]
        case _:
            return value


def scrub_parsed(value: Any) -> Any:
    """`scrub` for JSON that has just been parsed, and so needs no copy. It is several times as fast."""
    level: list[Any] = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        filled = [each for each in level if each and each.__class__ in (dict, list)]
        level = [item for each in filled for item in (each.values() if each.__class__ is dict else each)]
    if any(type(each) is not str for each in level):
        raise ValueError(TOO_DEEP)
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(_SURROGATE.sub("\ufffd", text)) if _SURROGATE.search(text) else value


def count_marks(encoded: bytes) -> int:
    """The commas and opening brackets in JSON. There is at least one for each value but the outermost."""
    return sum(map(encoded.count, (b",", b"[", b"{")))


def check_width(encoded: bytes, most: int = limits.JSON_VALUES) -> None:
    """Refuse JSON of too many values before it is parsed. Parsing costs by the value, not by the byte."""
    if count_marks(encoded) <= most:
        return
    # The marks may be text. Without its escapes, every other piece between quotes is a string's content.
    plain = encoded.replace(b"\\\\", b"").replace(b'\\"', b"")
    too_many_strings = plain.count(b'"') > 4 * most
    if too_many_strings or count_marks(b"".join(plain.split(b'"')[::2])) > most:
        raise ValueError(f"JSON holds more than {most} values; send bulk data as text")


def check_signal_width(value: Any) -> None:
    """Refuse an input that would be costly for a workflow to validate."""
    check_width(to_json(_without_properties(value)), limits.SIGNAL_VALUES)


def _without_properties(value: Any) -> Any:
    """A prompt's `properties` are only stored, so they may be as wide as a payload allows."""
    if not isinstance(value, dict):
        return value
    fields = cast(Json, value)
    return fields | {"properties": None, "prompt": _without_properties(fields.get("prompt"))}


def json_size(value: Any) -> int:
    """Bytes that a value takes in a Temporal payload, which escapes all that is not ASCII."""
    return len(json.dumps(value, separators=(",", ":")))


def clip(text: str, chars: int) -> str:
    """The start of a text, with an ellipsis if there was more."""
    return text if len(text) <= chars else text[: chars - 1] + "…"


def fit(text: str, size: int) -> str:
    """A start of the text that takes at most `size` bytes in a payload."""
    text = text[:size]
    while (taken := json_size(text) - 2) > size:
        text = text[: len(text) * size // taken]
    return text


def explain(error: Exception) -> str:
    """Why a value was refused, on one line that names the fields and quotes none of the input."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems: list[str] = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        field = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "unknown field"
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
