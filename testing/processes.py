"""A server process whose life is tied to ours, and the local ports that servers listen on."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .binaries import ServerError

HOST = "127.0.0.1"
_START_SECONDS = 60
_STOP_SECONDS = 10
# The pipe closes however this process ends, `kill -9` included, which no exit handler would survive.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), int(sys.argv[2]))"


def free_port(wanted: int = 0) -> int:
    """A port that nothing listens on: the wanted one, or any."""
    with socket.socket() as probe:
        # As the servers do, so that connections lingering from the last run do not count as use.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted))
        except (OSError, OverflowError) as error:
            raise ServerError(
                f"Cannot listen on port {wanted} ({getattr(error, 'strerror', error)}). "
                "Stop what is using it, or choose another port."
            ) from error
        # A connection that our side closes first lingers for a minute, and the kernel hands the port to
        # nobody else meanwhile. Without it, a server picking its inner ports could draw this one.
        probe.listen()
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


class ServerProcess:
    """A quiet child process that a terminal's Ctrl-C does not reach and that ends when we do."""

    def __init__(
        self, command: Sequence[str | Path], *, stop_signal: int = signal.SIGTERM, **options: Any
    ) -> None:
        self._name = Path(command[0]).name
        self._stop_signal = stop_signal
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by stop()
        self._server = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
            **options,
        )
        self._watchdog = subprocess.Popen(
            [sys.executable, "-IS", "-c", _WATCHDOG, str(self._server.pid), str(int(stop_signal))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait_until(self, ready: Callable[[str], object]) -> None:
        """Blocks until `ready` holds of the server's output. A server that does not get there is stopped."""
        deadline = time.monotonic() + _START_SECONDS
        while not ready(self._output()):
            ended = self._server.poll() is not None
            if ended or time.monotonic() > deadline:
                said = " ".join(self._output().split())[:400] or "it printed nothing"
                self.kill()
                problem = "could not start" if ended else f"did not start in {_START_SECONDS} s"
                raise ServerError(f"The {self._name} server {problem}: {said}")
            time.sleep(0.02)

    def stop(self, how: int | None = None) -> None:
        """Signals the server and waits for it to end. Stopping twice is harmless."""
        self._server.send_signal(how or self._stop_signal)
        try:
            self._server.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._server.kill()
            self._server.wait()
        with self._watchdog:  # Leaving closes its pipe and reaps it.
            self._watchdog.kill()
        self._log.close()

    def kill(self) -> None:
        """Ends the server as a crash would."""
        self.stop(signal.SIGKILL)

    def _output(self) -> str:
        # Not seek and read: the server shares the file's position with us.
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")
