"""Files as content blocks."""

import mimetypes
from base64 import b64encode
from pathlib import Path

from ..protocol import limits
from ..protocol.content import Block
from .errors import InvalidInput

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def attachment(
    source: str | Path | bytes, *, media_type: str | None = None, title: str | None = None
) -> Block:
    """An image, a PDF or a UTF-8 text, from a path or bytes, as a block for a prompt or a tool's result."""
    if isinstance(source, bytes):
        data = source
    else:
        path = Path(source).expanduser()
        media_type, title = media_type or mimetypes.guess_type(path)[0], title or path.name
        try:
            with path.open("rb") as file:
                data = file.read(limits.PROMPT_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    name = title or "The attachment"
    if not 0 < len(data) <= limits.PROMPT_BYTES:
        raise InvalidInput(f"{name} is {'over 30 MB; split it' if data else 'empty'}.")
    if media_type in _IMAGES or media_type == "application/pdf":
        content = {"type": "base64", "media_type": media_type, "data": b64encode(data).decode()}
    else:
        try:
            content = {"type": "text", "media_type": "text/plain", "data": data.decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise InvalidInput(
                f"{name} is not JPEG, PNG, GIF, WebP, PDF or UTF-8 text. Convert it."
            ) from None
    if media_type in _IMAGES:
        return {"type": "image", "source": content}
    return {"type": "document", "source": content} | ({"title": title} if title else {})
