"""What a forked worker process runs: the `wakeful worker` command, on the shop's agents."""

import os
import sys
from pathlib import Path

from wakeful.cli import main


def serve(env, log):
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["wakeful", "worker", str(Path(__file__).with_name("shop.py"))]
    sys.exit(main())
