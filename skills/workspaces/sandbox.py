"""What a workspace asks of a sandbox. `wakeful.testing.check_sandbox` holds one to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

HOME = "/workspace"


@dataclass(frozen=True, kw_only=True)
class Command:
    """A script for a `Sandbox` to run, with what it may reach and use."""

    script: str
    """The text for a POSIX shell to run. It gets no standard input."""
    directory: Path
    """The chat's files, on the worker's disk.

    The script starts there, sees the directory as `/workspace`, and runs as its owner.
    """
    on_output: Callable[[bytes], None]
    """A function to call with what the script writes to its output and its errors, as it comes."""
    read_only: Mapping[str, Path] = field(default_factory=dict[str, Path])
    """More of the worker's directories for the script to read, by the path at which it sees each."""
    network: bool = False
    """Whether the script may use the network."""
    memory_bytes: int = 2_000_000_000
    """The most memory that all its processes may use together."""
    processes: int = 256
    """The most processes that it may have, counting threads."""
    file_bytes: int = 1_000_000_000
    """The most that one file may grow to. The workspace itself watches the size of `directory`."""


class Sandbox(Protocol):
    """What `workspace` runs its commands in. Test one of your own with `wakeful.testing.check_sandbox`."""

    async def run(self, command: Command) -> int:
        """Run the command, with none of the worker's other files or its variables, and return its exit code.

        When this returns, its changes are in `directory` and none of its processes is left. Cancelling
        this ends them too. Raise `ToolError` if a cap stopped the script, and `WakefulError`, naming the
        fix, if no script can be run.
        """
        ...
