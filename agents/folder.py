"""A chat's folder, as tools and hooks see it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ..protocol.files import PathInfo


class Folder(Protocol):
    """The chat's files, by paths such as `data/sales.csv`. Each attachment is put here under its name.

    A change is saved with the call's result, and not at all if the tool raises. Forks and rewinds take
    the folder with them.
    """

    async def list(self) -> Mapping[str, PathInfo]:
        """List every file, folder and link by its path, with this call's own changes."""
        ...

    async def read(self, path: str) -> bytes:
        """Return a file's bytes. Raises `WakefulError` if there is no file at that path."""
        ...

    async def write(self, path: str, data: bytes | str) -> None:
        """Make or replace a file, with any folders that it needs. Text is written as UTF-8."""
        ...

    async def remove(self, path: str) -> None:
        """Remove a file, or a folder with all that is in it."""
        ...

    async def copy_to(self, directory: Path, paths: Mapping[str, PathInfo | None]) -> None:
        """Write the given paths into a directory on disk.

        `paths` has each one's `PathInfo`, as `list` gave it, or None to remove that path from the directory.
        """
        ...

    async def copy_from(
        self, directory: Path, paths: Mapping[str, PathInfo | None]
    ) -> dict[str, PathInfo | None]:
        """Take into the folder the changes that were made in a directory on disk, and return them.

        `paths` names the paths to look at, each with how it was before, or None if it was missing. A link is
        kept as a link. A pipe, a socket or a device is never opened, and counts as missing.
        """
        ...
