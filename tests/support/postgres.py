"""A real PostgreSQL server that a test can crash and restart."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from wakeful.testing.processes import HOST, ServerProcess, free_port

# Durability against a crash of the machine is all that fsync buys, and no test crashes that.
SETTINGS = ["fsync=off", "max_connections=200", "unix_socket_directories=", "lc_messages=C"]
# PostgreSQL refuses to run as root. Under the system's temporary folder, `nobody` can reach its files.
NOBODY = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
AS_OWNER = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if NOBODY else {}


def conda_prefix():
    """Where PostgreSQL from conda-forge goes. Root's own cache is closed to `nobody`."""
    cache = "/var/cache" if NOBODY else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache) / "wakeful" / "postgresql"


def find_programs():
    """The folder that holds `initdb` and `postgres`, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), *map(str, debian), str(conda_prefix() / "bin")]
    postgres = shutil.which("postgres", path=os.pathsep.join(folders))
    return Path(postgres).resolve().parent if postgres else None


class PostgresServer:
    """Keeps its address and data over restarts. Leaving the `with` block deletes the data."""

    def __init__(self):
        self._programs = find_programs()
        if not self._programs:
            raise RuntimeError("PostgreSQL is not installed. Run scripts/test, which installs it.")
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._data = None
        self._process = None

    def start(self):
        self._data = self._data or self._create_cluster()
        command = [self._programs / "postgres", "-D", self._data, "-h", HOST, "-p", str(self.port)]
        command += [f"--{setting}" for setting in SETTINGS]
        # SIGINT is the shutdown that does not wait for clients to leave.
        self._process = ServerProcess(command, stop_signal=signal.SIGINT, cwd=self._data, **AS_OWNER)
        self._process.wait_until(lambda output: "ready to accept connections" in output)

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def kill(self):
        # Every backend dies at once and the next start recovers. SIGKILL would orphan them instead.
        self._process.stop(signal.SIGQUIT)

    def stop(self):
        self._process.stop()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._data)

    def _url(self, database):
        return f"postgresql://postgres@{self.address}/{database}"

    def _create_cluster(self):
        data = tempfile.mkdtemp(prefix="wakeful-postgres-")
        if NOBODY:
            os.chown(data, NOBODY.pw_uid, NOBODY.pw_gid)
        flags = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [self._programs / "initdb", "-D", data, *flags]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, cwd=data, **AS_OWNER)
        return data
