"""Deleting a chat leaves nothing but what its forks need."""

import asyncio

import pytest
from sqlalchemy import func, select

from wakeful.admin.contents import TABLES
from wakeful.store.chat import blobs, reading, skill_state, work
from wakeful.store.chat.blobs import Blob
from wakeful.store.errors import CursorError
from wakeful.store.events import event_log
from wakeful.store.search import finding
from wakeful.store.sql import tables


async def filled_tables(w):
    def count(connection):
        every = TABLES
        return {t.name for t in every if connection.scalar(select(func.count()).select_from(t))}

    return await w.store.read(count) - {"store", "deleted"}


async def test_a_chat_goes_with_its_delegations(w):
    for chat, parent in [("a", None), ("child", "a"), ("grandchild", "child"), ("other", None)]:
        await w.open(chat, parent=parent)
        await w.say(chat, "heron")
        await w.emit(chat)
        await w.find(chat, "heron")
        await w.store.database.write(Blob.of(chat, "x").put)
        await w.change(chat, lambda tx: work.put_result(tx, "k", {}, []))
        await w.change(
            chat,
            lambda tx: skill_state.write_undoably(tx.connection, f"chat:{tx.row.id}", "s", {"k": 1}, tx.now),
        )
    assert await w.delete("a")
    assert not await w.delete("a")
    assert await w.find("other", "heron") == ["heron"]
    await w.delete("other")
    assert await filled_tables(w) == set()


async def test_forks_keep_what_they_inherited_until_the_last_goes(w):
    kept, private = Blob.of("a", {"result": "long"}), Blob.of("a", {"result": "private"})
    for blob in (kept, private):
        await w.store.database.write(blob.put)
    first = await w.say("a", pointer := f'heron read_result(id="{kept.id}")')
    second = await w.say("a", "heron two")
    await w.say("a", f"heron private {private.id}")
    await w.fork("early", first)
    await w.fork("late", second)
    await w.fork("later", await w.say("late", "heron three"))
    await w.delete("a")
    await w.delete("late")
    assert await w.texts("later") == [pointer, "heron two", "heron three"]
    assert len(await w.find("later", "heron")) == 3
    oldest = (await w.store.read(lambda c: list(reading.lineage(c, "later"))))[-1]
    assert await w.store.read(lambda c: blobs.get(c, oldest, kept.id)) == {"result": "long"}
    with pytest.raises(KeyError):
        await w.store.read(lambda c: blobs.get(c, oldest, private.id))
    listed = await w.store.read(lambda c: finding.page(c, limit=9, delegations=True))
    assert {chat.id for chat in listed} == {"early", "later"}

    await w.say("a", "a new life")
    assert (await w.texts("a"), await w.find("a", "heron")) == (["a new life"], [])
    await w.delete("a")
    await w.delete("later")
    assert await w.texts("early") == await w.find("early", "heron") == [pointer]
    assert await w.store.read(lambda c: c.scalar(select(func.count()).select_from(tables.entries))) == 1
    await w.delete("early")
    assert await filled_tables(w) == set()


async def test_an_old_cursor_is_not_taken_for_one_of_a_later_chat(w):
    old = await w.emit("a", "old")
    await w.delete("a")
    for message in ("one", "two", "three"):
        await w.emit("a", message)
    with pytest.raises(CursorError, match="deleted"):
        await w.store.read(lambda c: event_log.page(c, "a", old))
    for after in (None, 0):
        assert len(await w.store.read(lambda c, after=after: event_log.page(c, "a", after))) == 3


async def test_a_subscriber_in_another_process_learns_of_the_deletion(w, opened, url):
    await w.emit("a")
    following = (await opened(url)).store.feed.follow("a", None, live=True)
    await anext(following)
    waiting = asyncio.ensure_future(anext(following))
    await w.delete("a")
    with pytest.raises(CursorError, match="deleted"):
        await waiting
