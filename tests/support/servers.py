"""A real Temporal dev server that a test can crash and restart."""

from pathlib import Path

from wakeful.testing.processes import HOST, free_port
from wakeful.testing.servers import launch_dev_server


class DevServer:
    """Keeps its address over restarts, and its data too if it is persistent."""

    def __init__(self, directory, *, persistent=False):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._database = Path(directory) / "temporal.db" if persistent else None
        self._process = None

    def start(self):
        self._process = launch_dev_server(self.port, database=self._database)

    def kill(self):
        self._process.kill()

    def stop(self):
        self._process.stop()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()  # A graceful stop waits for open long polls, and nobody needs the data now.
