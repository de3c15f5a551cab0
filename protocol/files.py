"""Files: how one is named in a reply or a transcript, and what is at a path of a chat's folder."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from . import limits
from .wire import Wire, clip, scrub

SHA256 = "[0-9a-f]{64}"

# Separators, controls, and the marks that reorder text, with which "a.exe" can be shown as "exe.a".
_NOT_IN_NAME = re.compile("[/\\\\\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NAME_BYTES = 200
_PART_BYTES = 255


class File(Wire):
    """A file that was attached to a prompt, or that a tool shared. `Chat.download` gives its bytes."""

    name: str
    media_type: str
    size: int
    """The size in bytes."""
    sha256: str
    """The hash of its bytes, in hex, by which it can be downloaded."""


Files = Annotated[list[File], Field(exclude_if=lambda files: not files)]
"""Left out of JSON when there are none, as there mostly are."""


class PathInfo(NamedTuple):
    """What is at one path of a chat's folder."""

    kind: Literal["file", "folder", "link"]
    size: int = 0
    """A file's size in bytes."""
    sha256: str = ""
    """The hash of a file's bytes, in hex."""
    mode: int = 0o644
    """The Unix permission bits."""
    modified_ns: int = 0
    """When it was last changed, in nanoseconds since the Unix epoch."""
    target: str = ""
    """The path that a link points to. Wakeful never follows it."""


def file_name(given: str) -> str:
    """Any text as one part of a path, which keeps its suffix if it has to be cut."""
    name = _NOT_IN_NAME.sub("_", scrub(given)).strip()
    if len(name.encode()) > _NAME_BYTES:
        suffix = PurePosixPath(name).suffix[:12]
        name = name.encode()[: _NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix
    return name if name.strip(".") else "file"


def checked_path(given: str) -> str:
    """The path in its one spelling. Raises ValueError unless it lies inside the folder."""
    path = PurePosixPath(given)
    if path.is_absolute() or not path.parts or ".." in path.parts:
        raise ValueError(f"{clip(given, 100)!r} is not a path inside the folder, such as 'data/sales.csv'")
    if "\0" in given or scrub(given) != given:
        raise ValueError(f"{clip(given, 100)!r} holds a NUL, or bytes that are not UTF-8")
    if len(given.encode()) > limits.PATH_BYTES or any(len(p.encode()) > _PART_BYTES for p in path.parts):
        raise ValueError(
            f"{clip(given, 100)!r} is over {limits.PATH_BYTES:,} bytes, or has a name of over {_PART_BYTES}"
        )
    return str(path)
