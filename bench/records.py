"""What turns leave behind, in Temporal's history and in a SQLite store."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path


async def runs_of(temporal, id):
    """The events of each of a chat's runs, oldest run first."""
    runs, run_id = [], None
    while run_id != "":
        events = (await temporal.get_workflow_handle(id, run_id=run_id).fetch_history()).events
        runs.insert(0, events)
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return runs


def size_of(events):
    return sum(event.ByteSize() for event in events)


def by_turn(runs):
    """The events of each turn, up to its update's completion. A rollover counts towards the next."""
    turns = [[]]
    for event in (event for run in runs for event in run):
        turns[-1].append(event)
        if event.HasField("workflow_execution_update_completed_event_attributes") and (
            b'"pending"' not in event.SerializeToString()
        ):
            turns.append([])
    return turns[:-1]


def _file(url):
    return Path(url.removeprefix("sqlite:///"))


def store_bytes(url):
    with closing(sqlite3.connect(_file(url))) as store:
        pages = "SELECT (page_count - freelist_count) * page_size"
        return store.execute(
            f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()[0]


def sleepers(url):
    with closing(sqlite3.connect(_file(url))) as store:
        return store.execute("SELECT count(*) FROM chats WHERE state = 'sleeping'").fetchone()[0]


def store_commits(url):
    """SQLite counts the transactions that wrote, in bytes 8 to 11 of its log's index."""
    # In another process, since closing a file drops every lock that this one holds on it.
    header = subprocess.check_output(["head", "-c", "12", f"{_file(url)}-shm"])
    return int.from_bytes(header[8:], sys.byteorder)
