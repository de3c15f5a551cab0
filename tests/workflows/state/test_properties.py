"""Whatever the order of inputs, controls, completions, failures and rollovers, the promises hold."""

import random
import re
from collections import Counter

import pytest
from sqlalchemy import select

from tests.support.simulation import MAX_SELF_WAKES, Simulation, World
from wakeful.activities.runtime import Runtime
from wakeful.client.settings import Settings
from wakeful.store import outcomes, tables
from wakeful.workflows.state import view


@pytest.mark.parametrize("seed", range(24))
async def test_no_outcome_is_lost_or_doubled_and_every_request_is_valid(
    seed, tmp_path, monkeypatch, temporal
):
    monkeypatch.setattr("wakeful.workflows.state.inbox._KEPT_AT_ROLLOVER", 1)
    rng = random.Random(seed)
    world = World(rng)
    runtime = Runtime(
        temporal, [world.agent], Settings.load(db=f"sqlite:///{tmp_path}/db"), model=world.model
    )
    async with runtime.running():
        simulation = Simulation(runtime, rng, "chat")
        await simulation.play(200)
        drained = seed % 3 > 0
        if drained:
            simulation.signal("resume")
            await simulation.run_until(lambda: view.state(simulation.chat, simulation.now) == "idle")
        undelivered = set(simulation.chat.finished)
        simulation.signal("close")
        await simulation.run_until(lambda: simulation.finished)

        events = [event async for event in runtime.store.feed.follow("chat", None, live=False)]
        saved = await runtime.store.read(lambda c: outcomes.replies(c, "chat", simulation.sent))
        entries = await runtime.store.read(lambda c: list(c.scalars(select(tables.entries.c.body))))

    def of(type):
        return [event for event in events if event.type == type]

    ended = [id for event in of("turn_ended") for id in event.prompt_ids]
    assert Counter(ended + [event.reply.prompt_id for event in of("prompt_dropped")]) == Counter(
        set(simulation.sent)
    )
    assert all(saved[id].outcome == outcome for id, outcome in simulation.replies.items())
    assert [event.turn for event in of("turn_ended")] == list(range(1, simulation.chat.turns + 1))
    assert max(Counter(entry["prompt_id"] for entry in entries if "prompt_id" in entry).values()) == 1

    assert world.invalid == []
    assert max(world.runs.values(), default=1) == 1
    assert set(world.risky_runs) <= simulation.approved

    delivered = Counter(re.findall(r"result-of-[\w.-]+", str(entries)))
    assert max(delivered.values(), default=1) == 1
    if drained:
        rewinds = [event.cursor for event in of("controlled") if event.signal == "rewind"]
        for event in of("job_ended"):
            if event.preview.startswith("result-of") and event.cursor > max(rewinds, default=0):
                assert event.preview in delivered or event.job.id in undelivered

    people = {entry["turn"] for entry in entries if entry.get("cause") == "prompt"}
    people |= {
        event.turn for event in of("turn_ended") if event.reply.outcome != "completed" and event.prompt_ids
    }
    self_wakes = 0
    for event in of("turn_started"):
        self_wakes = 0 if event.turn in people else self_wakes + (event.cause in ("alarm", "job", "message"))
        assert self_wakes <= MAX_SELF_WAKES
