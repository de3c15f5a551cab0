"""What only PostgreSQL has: notifications, restarts, and locks that outlive a frozen process."""

import asyncio
import threading

import pytest
from sqlalchemy import text

from tests.support.postgres import PostgresServer
from tests.support.waiting import until
from wakeful.store import database, entries, feed
from wakeful.store.errors import StoreError


@pytest.fixture
def url(postgres):
    return postgres.create_database()


async def test_notifications_and_pools_outlast_a_restart(opened, monkeypatch):
    monkeypatch.setattr(feed, "RECHECK_SECONDS", 3600)
    with PostgresServer() as server:
        url = server.create_database()
        writer, reader = await opened(url), await opened(url)
        polls, poll = [], reader.store.feed._poll

        async def counted():
            polls.append(await poll())

        monkeypatch.setattr(reader.store.feed, "_poll", counted)
        following = reader.store.feed.follow("a", None, live=True)
        for life in (1, 2):
            waiting = asyncio.ensure_future(anext(following))
            # The one poll follows LISTEN. After it, only a notification can bring the event.
            await until(lambda life=life: len(polls) == life)
            await writer.emit("a")
            assert (await waiting).cursor == life
            if life == 1:
                await asyncio.to_thread(server.kill)
                await asyncio.to_thread(server.start)
        await following.aclose()


async def test_an_event_that_nobody_announced_still_arrives(w, opened, url, monkeypatch):
    monkeypatch.setattr(feed, "RECHECK_SECONDS", 0.05)
    w.store.database.on_commit = lambda cursors: None
    following = (await opened(url)).store.feed.follow("a", None, live=True)
    for cursor in (1, 2, 3):
        waiting = asyncio.ensure_future(anext(following))
        await w.emit("a")
        assert (await waiting).cursor == cursor
    await following.aclose()


async def test_a_frozen_writer_loses_its_lock_and_its_write(opened, url, monkeypatch):
    monkeypatch.setattr(database, "STALL_SECONDS", 1)
    frozen = await opened(url)
    monkeypatch.undo()
    other = await opened(url)
    await other.emit("a")
    locked, thawed = threading.Event(), threading.Event()

    def freeze(tx):
        tx.row.turns = 7
        locked.set()
        thawed.wait(60)

    writing = asyncio.ensure_future(frozen.change("a", freeze))
    await until(locked.is_set)
    await other.emit("a")
    thawed.set()
    with pytest.raises(StoreError):
        await writing
    assert await frozen.change("a", lambda tx: (tx.row.turns, tx.row.cursor)) == (0, 2)


async def test_a_path_is_read_by_index_in_a_large_store(w):
    head = await w.say("a", *"abc")
    fill = "INSERT INTO entries SELECT n, 'b', n - 1, n, 'prompt', '{}' FROM generate_series(1, 20000) n"
    await w.store.database.write(lambda c: [c.execute(text(sql)) for sql in (fill, "ANALYZE")])

    def scans_while_reading(connection):
        count = text("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'entries'")
        before = connection.scalar(count)
        # Often enough for the server to change to a generic plan.
        assert all(len(entries.path(connection, head)) == 3 for _ in range(15))
        return connection.scalar(count) - before

    assert await w.store.read(scans_while_reading) == 0


async def test_an_error_does_not_show_the_password(opened, postgres):
    with pytest.raises(StoreError, match="does not exist") as error:
        await opened(f"postgresql://postgres:hunter2@{postgres.address}/absent")
    assert "hunter2" not in str(error.value)
