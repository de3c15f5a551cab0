"""Content blocks, in the shape of Anthropic's Messages API."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, TypeAdapter

from .wire import Json, Wire

Block = Json
"""A piece of content, such as text, an image or a call, as JSON in the shape of Anthropic's Messages API.

The API adds kinds of block all the time, so a model's own are kept as they came.
"""


class _Base64Image(Wire):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str = Field(min_length=1)


class _Base64Pdf(Wire):
    type: Literal["base64"]
    media_type: Literal["application/pdf"]
    data: str = Field(min_length=1)


class _PlainText(Wire):
    type: Literal["text"]
    media_type: Literal["text/plain"] = "text/plain"
    data: str = Field(min_length=1)


class _Url(Wire):
    type: Literal["url"]
    url: str = Field(min_length=1)


class _File(Wire):
    type: Literal["file"]
    file_id: str = Field(min_length=1)


class _Citations(Wire):
    enabled: bool


class _Text(Wire):
    type: Literal["text"]
    text: str


class _Image(Wire):
    type: Literal["image"]
    source: Annotated[_Base64Image | _Url | _File, Field(discriminator="type")]
    name: str | None = None


class _Document(Wire):
    type: Literal["document"]
    source: Annotated[_Base64Pdf | _PlainText | _Url | _File, Field(discriminator="type")]
    title: str | None = None
    context: str | None = None
    citations: _Citations | None = None
    encoding: Literal["utf-8-sig"] | None = None
    """Says that the text's file begins with a BOM."""


class _Bytes(Wire):
    type: Literal["base64"]
    data: str = Field(min_length=1)


class _AnyFile(Wire):
    """A file of a kind that no model takes. A worker makes an image or a text of it."""

    type: Literal["file"]
    source: _Bytes
    name: str | None = None


class _Stored(Wire):
    """Stands for blocks that the client put in the store because they were too large for a signal."""

    type: Literal["stored"]
    id: str = Field(pattern=r"^[0-9a-f]{32}$")


_Known = _Text | _Image | _Document | _AnyFile | _Stored
_BLOCKS = TypeAdapter(list[Annotated[_Known, Field(discriminator="type")]])
OWN_FIELDS = ("name", "encoding")
"""What Wakeful adds to the API's blocks, to keep a file's name and its exact bytes."""


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def text_of(blocks: Iterable[Block], separator: str = "") -> str:
    """The text in some blocks, without images, documents, thinking or calls."""
    return separator.join(block["text"] for block in blocks if block["type"] == "text")


def is_text_file(block: Block) -> bool:
    return block["type"] == "document" and block.get("source", {}).get("type") == "text"


def text_in(block: Block) -> str:
    """A text's or a text file's."""
    if is_text_file(block):
        return block["source"].get("data", "")
    return block["text"] if block["type"] == "text" else ""


def is_blank(block: Block) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def holds_file(block: Block) -> bool:
    """Whether the block has a file's data in it, and not a URL or an id."""
    return block["type"] in ("image", "document", "file") and block["source"]["type"] in ("base64", "text")


def without_own_fields(block: Block) -> Block:
    return {key: value for key, value in block.items() if key not in OWN_FIELDS}


def checked_blocks(blocks: object) -> list[Block]:
    """Blocks from a person or a tool, without blank text or fields such as `cache_control`.

    Either would make the API refuse this request and every later one.
    """
    checked = (block.wire() for block in _BLOCKS.validate_python(blocks))
    return [block for block in checked if not is_blank(block)]


def _as_blocks(value: Any) -> Any:
    if isinstance(value, str):
        return [text_block(value)]
    if not isinstance(value, list):
        raise ValueError("must be a string or a list of content blocks")
    return value  # pyright: ignore[reportUnknownVariableType]


def _not_empty(blocks: list[Block]) -> list[Block]:
    if not (blocks := checked_blocks(blocks)):
        raise ValueError("is empty; give some text or a content block")
    return blocks


def _shortest(blocks: list[Block]) -> str | list[Block]:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0]["type"] == "text" else blocks


Content = Annotated[
    list[Block],
    BeforeValidator(_as_blocks, json_schema_input_type=str | list[Block]),
    AfterValidator(_not_empty),
    PlainSerializer(_shortest, when_used="json"),
]
