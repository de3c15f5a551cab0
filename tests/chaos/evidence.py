"""The logs that a run leaves for the checker: one JSON object a line, from any process or thread."""

import json
import time


def note(folder, log, **fields):
    # One unbuffered append, so that neither a kill nor another writer can tear a line.
    with open(f"{folder}/{log}.jsonl", "ab", buffering=0) as file:  # noqa: PTH123
        file.write(json.dumps({"t": round(time.time(), 3), **fields}).encode() + b"\n")
