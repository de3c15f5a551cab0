"""Files as content blocks."""

import codecs
import mimetypes
from base64 import b64encode
from pathlib import Path

from ..protocol import limits
from ..protocol.content import Block
from .errors import InvalidInput
from .media import PDF, SEEN_BY_MODELS, TEXT, checked_type


def attachment(
    source: str | Path | bytes | bytearray | memoryview,
    *,
    media_type: str | None = None,
    title: str | None = None,
) -> Block:
    """Make a content block of any file, from a path or bytes, for a prompt or a tool's result.

    `title` is the file's name, by default the path's. Its type is read from its bytes, and `media_type`
    counts only where they do not show an image or a PDF. Raises `InvalidInput` if the file cannot be read, is
    empty or is over 30 MB.
    """
    by_suffix = None
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    else:
        path = Path(source).expanduser()
        by_suffix, title = mimetypes.guess_type(path)[0], title or path.name
        try:
            with path.open("rb") as file:
                data = file.read(limits.PROMPT_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    name = title or "The attachment"
    if not 0 < len(data) <= limits.PROMPT_BYTES:
        raise InvalidInput(f"{name} is {'over 30 MB; split it' if data else 'empty'}.")
    try:
        found = checked_type(data)
    except ValueError as error:
        raise InvalidInput(f"{name} {error}") from None
    if found in (None, TEXT) and media_type in SEEN_BY_MODELS:
        found = media_type
    elif found is None and by_suffix == PDF:  # A PDF may have other bytes before its signature.
        found = PDF
    if data == codecs.BOM_UTF8:
        raise InvalidInput(f"{name} is empty.")
    if found == TEXT and data.startswith(codecs.BOM_UTF8):
        return named(file_block(data, TEXT) | {"encoding": "utf-8-sig"}, title)
    if found == TEXT or found in SEEN_BY_MODELS:
        return named(file_block(data, found), title)
    return named({"type": "file", "source": {"type": "base64", "data": b64encode(data).decode()}}, title)


def file_block(data: bytes, media_type: str) -> Block:
    """The block for a file whose type is TEXT or one of SEEN_BY_MODELS."""
    if media_type == TEXT:
        source = {"type": "text", "media_type": TEXT, "data": data.decode("utf-8-sig")}
    else:
        source = {"type": "base64", "media_type": media_type, "data": b64encode(data).decode()}
    return {"type": "image" if media_type.startswith("image/") else "document", "source": source}


def named(block: Block, name: str | None) -> Block:
    return block | {"title" if block["type"] == "document" else "name": name} if name else block
