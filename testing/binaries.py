"""Finds Temporal's programs on this machine, and installs the CLI when it is missing."""

import asyncio
import os
import shutil
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from temporalio.testing import WorkflowEnvironment


class ServerError(RuntimeError):
    """A local server could not be found or started. The message is one line, fit to show a user."""


def temporal_cli() -> Path:
    """The `temporal` program: from PATH, else from our cache, into which it is installed on first use."""
    if on_path := shutil.which("temporal"):
        return Path(on_path)
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wakeful" / "temporal"
    cached = prefix / "bin" / "temporal"
    if cached.exists():
        return cached
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Staged beside its place and then renamed, so that an interrupted install leaves no half a program.
        with tempfile.TemporaryDirectory(dir=prefix) as staging:
            (_from_conda_forge(Path(staging)) or _from_temporal(Path(staging))).replace(cached)
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ServerError(
            f"The Temporal CLI is not on PATH and could not be downloaded ({cause}). "
            "Install it from https://docs.temporal.io/cli and try again."
        ) from error
    return cached


def time_skipping_binary() -> str | None:
    """An installed time-skipping server, if there is one. Without one, the SDK downloads its own."""
    name = "temporal-test-server"
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def _from_conda_forge(staging: Path) -> Path | None:
    if not (micromamba := shutil.which("micromamba")):
        return None
    prefix = staging / "conda"
    command = [micromamba, "create", "--yes", "--prefix", prefix, "-c", "conda-forge", "temporalio-cli"]
    installed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return prefix / "bin" / "temporal" if installed.returncode == 0 else None


def _from_temporal(staging: Path) -> Path:
    # The SDK downloads the CLI only as part of starting it.
    async def start_and_stop() -> None:
        server = await WorkflowEnvironment.start_local(  # pyright: ignore[reportUnknownMemberType]
            download_dest_dir=str(staging), dev_server_log_level="never"
        )
        await server.shutdown()

    with ThreadPoolExecutor(1) as thread:  # The caller's thread may already run an event loop.
        thread.submit(asyncio.run, start_and_stop()).result()
    return next(staging.glob("temporal*"))
