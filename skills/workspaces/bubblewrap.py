"""A sandbox made with bubblewrap: Linux's namespaces, with no daemon and no image."""

import asyncio
import json
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from ...agents import ToolError
from ...client import WakefulError
from .sandbox import HOME, Command
from .system import NETWORK_MOUNTS, made_up_files, system_mounts
from .usage import can_watch_other_users, usage_of

_ENVIRONMENT = {
    "EMAIL": "agent@workspace",  # git commits nothing without one.
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "PYTHONUNBUFFERED": "1",
    "USER": "agent",
}
_STARTED = b"\1"
# This shell is process 1, so all others end with it. Its first byte tells a script's failure from bwrap's.
_FIRST = r"""printf '\1'; shell=$(command -v bash || echo sh); setsid nice "$shell" -c "$0"; exit $?"""
_LOOK_SECONDS = 0.2
_UNHURRIED_BYTES = 1_000_000


class Bubblewrap:
    """The default `Sandbox`, which runs a script under bubblewrap with this machine's own programs from /usr.

    Args:
        read_only: More of the worker's directories, at their own paths: a virtual environment, say.
        environment: Variables to add or replace, such as PATH. The model can read them.
    """

    def __init__(
        self, *, read_only: Sequence[str | Path] = (), environment: Mapping[str, str] | None = None
    ) -> None:
        if isinstance(read_only, str | Path):
            raise TypeError('read_only is a list of directories, such as ["/opt/tools"].')
        self._read_only = {
            str(path): path for path in (Path(each).expanduser().absolute() for each in read_only)
        }
        self._environment = _ENVIRONMENT | dict(environment or {})
        self._system = system_mounts(Path.cwd())

    async def run(self, command: Command) -> int:
        """Run the command in a fresh sandbox and return its exit code, as `Sandbox.run` specifies."""
        owner = command.directory.stat()
        programs = [*_as_user(owner.st_uid, owner.st_gid), _program("bwrap")]
        with ExitStack() as ours:
            with ExitStack() as theirs:
                (info, to_info), (output, to_output) = _pipe(ours, theirs), _pipe(ours, theirs)
                os.fchown(to_output, owner.st_uid, -1)  # Or the script could not open /dev/stderr.
                made_up = _as_pipes(theirs, made_up_files(owner.st_uid, owner.st_gid, command.network))
                # With a session of its own it has no terminal to type into, and is a process group.
                process = await asyncio.create_subprocess_exec(
                    *(*programs, *self._options(command, made_up), "--info-fd", str(to_info), "--"),
                    *(*_capped(command), "sh", "-c", _FIRST, command.script),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=to_output,
                    stderr=to_output,
                    pass_fds=[to_info, *made_up.values()],
                    start_new_session=True,
                    cwd="/",
                    env=self._environment,
                )
            pid = None
            try:
                stream = await _stream_of(output, ours)
                if (first := await stream.read(1)) != _STARTED:
                    raise _cannot_start(first + await stream.read(), owner.st_uid)
                pid = int(json.loads(info.read(4096))["child-pid"])
                return await _follow(process, stream, pid, command)
            finally:
                if process.returncode is None:
                    # If only process 1 is killed, bwrap ends once all the others have.
                    with suppress(ProcessLookupError):
                        os.kill(pid or -process.pid, signal.SIGKILL)
                await process.wait()

    def _options(self, command: Command, made_up: dict[str, int]) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--as-pid-1"]
        options += ["--hostname", "workspace", "--proc", "/proc", "--dev", "/dev", *self._system]
        for path in ("/tmp", "/dev/shm"):
            options += ["--size", str(min(command.file_bytes, command.memory_bytes) // 2), "--tmpfs", path]
        for path, descriptor in made_up.items():
            options += ["--file", str(descriptor), path]
        if command.network:
            options += ["--share-net", *NETWORK_MOUNTS]
        for inside, outside in {**self._read_only, **command.read_only}.items():
            options += ["--ro-bind", str(outside), inside]
        options += ["--bind", str(command.directory), HOME, "--chdir", HOME]
        return [*options, "--remount-ro", "/dev", "--remount-ro", "/"]


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[BinaryIO, int]:
    reading, writing = os.pipe()
    theirs.callback(os.close, writing)
    return ours.enter_context(os.fdopen(reading, "rb", buffering=0)), writing


def _as_pipes(stack: ExitStack, texts: dict[str, str]) -> dict[str, int]:
    """For each short text, a descriptor from which it can be read."""
    descriptors: dict[str, int] = {}
    for path, text in texts.items():
        descriptors[path], writing = os.pipe()
        stack.callback(os.close, descriptors[path])
        os.write(writing, text.encode())
        os.close(writing)
    return descriptors


async def _stream_of(pipe: BinaryIO, stack: ExitStack) -> asyncio.StreamReader:
    protocol = asyncio.StreamReaderProtocol(stream := asyncio.StreamReader())
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    stack.callback(transport.close)
    return stream


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    package = "bubblewrap" if name == "bwrap" else "util-linux"
    raise WakefulError(
        f"A workspace needs {name}, which is not on PATH, and never runs without a sandbox. On Linux, "
        f"install {package} (`apt install {package}`). Elsewhere, give workspace() a `sandbox` of your own."
    )


def _as_user(user: int, group: int) -> list[str]:
    if user == 0:
        raise WakefulError("A command never runs as root. Give its directory to another user.")
    if user == os.geteuid():
        return []
    if not can_watch_other_users():
        raise WakefulError(
            "A worker that is root needs CAP_SYS_PTRACE to watch a command's memory. Run it as another user."
        )
    return [_program("setpriv"), f"--reuid={user}", f"--regid={group}", "--clear-groups"]


def _capped(command: Command) -> list[str]:
    """Set inside the user namespace, where processes are counted for this sandbox alone."""
    caps = {"data": command.memory_bytes, "nproc": command.processes, "fsize": command.file_bytes, "core": 0}
    return ["prlimit", *(f"--{name}={value}" for name, value in caps.items()), "--"]


def _cannot_start(output: bytes, user: int) -> WakefulError:
    said = " ".join(output.decode(errors="replace").split())[:500]
    if "source path" in said:
        fix = f"Commands run as user {user}, who must be able to reach TMPDIR and each read_only directory."
    elif "execvp" in said:
        fix = "The sandbox's PATH must have /usr/bin, with util-linux's programs in it."
    elif said.startswith("prlimit"):
        fix = "A limit of the workspace is above the worker's own. Lower it, or raise that with `ulimit`."
    elif "Unknown option" in said:
        fix = "Install bubblewrap 0.8 or later."
    else:
        fix = (
            "It needs user namespaces for normal users. On Ubuntu, allow them for bwrap with an AppArmor "
            "profile. A container must allow them too. Or give workspace() a `sandbox` of your own."
        )
    return WakefulError(f"bubblewrap cannot make a sandbox here ({said}). {fix}")


async def _follow(
    process: asyncio.subprocess.Process, output: asyncio.StreamReader, pid: int, command: Command
) -> int:
    async def read() -> int:
        size = 0
        while data := await output.read(65_536):
            command.on_output(data)
            if (size := size + len(data)) > _UNHURRIED_BYTES:  # A flood must not take the worker's CPU.
                await asyncio.sleep(0.01)
        return await process.wait()

    reading = asyncio.create_task(read())
    try:
        # The kernel's caps are for each process, so their sum is watched from here.
        while not (await asyncio.wait([reading], timeout=_LOOK_SECONDS))[0]:
            usage = await asyncio.to_thread(usage_of, pid)
            if usage.memory > command.memory_bytes:
                raise ToolError(f"It used over {command.memory_bytes / 1e6:,.0f} MB of memory.")
            if usage.nameless_files > command.file_bytes:
                raise ToolError(f"It held over {command.file_bytes / 1e6:,.0f} MB of deleted files open.")
        if (code := reading.result()) < 0:
            raise ToolError(f"Its sandbox was ended by signal {-code}.")
        return code
    finally:
        reading.cancel()
        await asyncio.wait([reading])
