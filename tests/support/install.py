"""Installs the servers that the tests need and this machine lacks. Run by scripts/test."""

import os
import shutil
import subprocess
import sys

from tests.support import node
from tests.support.postgres import conda_prefix, find_programs
from wakeful.testing.binaries import ServerError, temporal_cli


def install_postgres():
    # conda-forge comes first: it adds one folder, while Debian's package also starts a system service.
    if shutil.which("micromamba"):
        run("micromamba", "create", "-qy", "--prefix", conda_prefix(), "-c", "conda-forge", "postgresql")
    if not find_programs():
        install_from_debian("postgresql")
    if not find_programs():
        sys.exit(
            "The tests need PostgreSQL. Install it, so that `postgres` is on PATH, or install micromamba."
        )


def install_from_debian(package):
    if os.geteuid() == 0 and shutil.which("apt-get"):
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qqy", "--no-install-recommends", package)


def run(*command):
    print("Running", *command, file=sys.stderr)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=environment, check=False)


if __name__ == "__main__":
    try:
        temporal_cli()
    except ServerError as error:
        sys.exit(str(error))
    if not find_programs():
        install_postgres()
    # The workspace's tests run Python in the sandbox, which has only the system's programs.
    for package, is_there in (
        ("bubblewrap", shutil.which("bwrap")),
        ("python3", shutil.which("/usr/bin/python3")),
    ):
        if not is_there:
            install_from_debian(package)
    if not node.install():
        sys.exit(f"The tests need {', '.join(node.PACKAGES)}, and npm could not install them.")
