"""Pruning takes only what is old, and what nothing can still need."""

import time

import pytest

from wakeful.store import events, notices, pruning, tables, work
from wakeful.store.a2a_tasks import FINAL
from wakeful.store.errors import CursorError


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
    assert await w.store.read(lambda c: pruning.with_old_events(c, cutoff, "")) == ["a"]
    assert await w.store.database.write(lambda c: pruning.prune_events(c, "a", cutoff)) == 1
    assert set(await w.store.read(lambda c: work.results(c, "a", ["step 1", "call", "step 2"]))) == {
        "call",
        "step 2",
    }
    for after in (old, None):
        assert len(await w.store.read(lambda c, after=after: events.page(c, "a", after))) == 1
    with pytest.raises(CursorError, match="pruned"):
        await w.store.read(lambda c: events.page(c, "a", 0))


async def test_a_closed_chat_stays_if_it_woke_or_has_news_to_deliver(w):
    for chat in ("done", "woke", "untold"):
        await w.change(chat, lambda tx: tx.announce("closed"))
    await w.change("untold", lambda tx: notices.add(tx, 1, {}))
    await w.say("open", "hello")
    cutoff = time.time()
    found = await w.store.read(lambda c: pruning.long_closed(c, cutoff, ""))
    assert found == ["done", "untold", "woke"]
    await w.say("woke", "hello")
    gone = await w.store.database.write(
        lambda c: [pruning.delete_if_untouched(c, id, cutoff) for id in found]
    )
    assert gone == [True, False, False]


async def test_the_events_of_an_a2a_task_stay_until_it_ends(w):
    task = {"id": "t", "chat_id": "a", "owner": "", "context": "", "state": "waiting", "updated_at": 0}
    task["cursor"] = await w.emit("a")
    await w.emit("a")
    for change in (
        tables.a2a_tasks.insert().values(task),
        tables.a2a_tasks.update().values(state=min(FINAL)),
    ):
        await w.store.database.write(lambda c, change=change: c.execute(change))
        assert await w.store.database.write(lambda c: pruning.prune_events(c, "a", time.time())) == 1
