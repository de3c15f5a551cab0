"""Pruning takes only what is old, and what nothing can still need."""

import time

import pytest
from sqlalchemy import event

from wakeful.admin import pruning
from wakeful.capabilities.a2a import tables
from wakeful.store.chat import deliveries, work
from wakeful.store.errors import CursorError
from wakeful.store.events import event_log


async def test_old_events_and_steps_go_but_calls_and_the_last_step_stay(w):
    async def save(key, content=None):
        attempt = work.Attempt(key, "run", 1)
        await w.change("a", lambda tx: (attempt.claim(tx), attempt.save_result(tx, {}, content)))

    await save("step 1")
    await save("call", [])
    await save("step 2")
    old = await w.emit("a")
    cutoff = time.time()
    await w.emit("a")
    await w.emit("young")
    assert await w.store.read(lambda c: pruning.with_old_events(c, "", cutoff)) == ["a"]
    assert await w.store.database.write(lambda c: pruning.prune_events(c, ["a"], cutoff)) == 1
    await w.store.database.write(lambda c: pruning.prune_steps(c, ["a"], cutoff))
    assert set(await w.store.read(lambda c: work.results(c, "a", ["step 1", "call", "step 2"]))) == {
        "call",
        "step 2",
    }
    for after in (old, None):
        assert len(await w.store.read(lambda c, after=after: event_log.page(c, "a", after))) == 1
    with pytest.raises(CursorError, match="pruned"):
        await w.store.read(lambda c: event_log.page(c, "a", 0))


async def test_a_closed_chat_stays_if_it_woke_or_has_news_to_deliver(w):
    for chat in ("done", "woke", "untold"):
        await w.change(chat, lambda tx: tx.announce("closed"))
    await w.change("untold", lambda tx: deliveries.add(tx, 1, ["on_reply"], {}))
    await w.say("open", "hello")
    cutoff = time.time()
    found = await w.store.read(lambda c: pruning.long_closed(c, "", cutoff))
    assert found == ["done", "untold", "woke"]
    await w.say("woke", "hello")
    assert await w.store.database.write(lambda c: pruning.delete_untouched(c, found, cutoff)) == 1
    assert [await w.texts(id) is None for id in found] == [True, False, False]


async def test_a_family_goes_or_stays_as_one_and_forks_keep_what_they_inherited(w):
    for chat, parent in [("a", None), ("a child", "a"), ("b", None), ("b child", "b")]:
        await w.open(chat, parent=parent)
    await w.fork("fork", await w.say("a", "one"))
    await w.fork("kept", await w.say("fork", "two"))
    await w.say("a", "private")
    cutoff = time.time()
    await w.say("b child", "still working")
    assert (
        await w.store.database.write(lambda c: pruning.delete_untouched(c, ["a", "b", "fork"], cutoff)) == 2
    )
    assert [await w.texts(id) for id in ("a", "a child", "fork", "b")] == [None, None, None, []]
    assert await w.texts("kept") == ["one", "two"]
    assert await w.store.read(lambda c: c.exec_driver_sql("SELECT count(*) FROM entries").scalar()) == 3


async def test_events_go_in_batches_that_stop_at_each_chats_first_young_one(w, monkeypatch):
    monkeypatch.setattr(pruning, "_EVENTS", 3)
    for chat in "aaaaabb":
        await w.emit(chat)
    cutoff, ids = time.time(), ["a", "b", "c"]
    for chat in ids:
        await w.emit(chat)
    counts = [await w.store.database.write(lambda c: pruning.prune_events(c, ids, cutoff)) for _ in range(3)]
    assert counts == [5, 2, 0]
    left = await w.store.read(lambda c: [[each.cursor for each in event_log.page(c, id, None)] for id in ids])
    assert left == [[6], [3], [1]]


async def test_many_chats_take_as_many_statements_as_one(w):
    def prune(connection, ids):
        statements = []
        event.listen(connection, "before_cursor_execute", lambda *each: statements.append(each))
        assert pruning.prune_events(connection, ids, time.time()) == len(ids)
        assert pruning.delete_untouched(connection, ids, time.time()) == len(ids)
        return len(statements)

    many = [str(number) for number in range(20)]
    for chat in ("one", *many):
        await w.emit(chat)
    assert (
        len({await w.store.database.write(lambda c, ids=ids: prune(c, ids)) for ids in (["one"], many)}) == 1
    )


async def test_the_events_of_an_a2a_task_stay_until_it_ends(w):
    task = {"id": "t", "chat_id": "a", "owner": "", "context": "", "state": "waiting", "updated_at": 0}
    task["cursor"] = await w.emit("a")
    await w.emit("a")
    for change in (
        tables.a2a_tasks.insert().values(task),
        tables.a2a_tasks.update().values(state=min(tables.FINAL)),
    ):
        await w.store.database.write(lambda c, change=change: c.execute(change))
        assert await w.store.database.write(lambda c: pruning.prune_events(c, ["a"], time.time())) == 1
