"""Finer control of a running turn: several steers at once, a call that detaches, and tags on requests."""

import asyncio

import pytest

from tests.support.agents import Gate, results, said
from tests.support.api import use
from tests.support.waiting import status_where, stored_events
from wakeful.agents import Agent, ToolContext, tool
from wakeful.client import InvalidInput

ALWAYS = {"rollover_events": 1}


async def test_queued_prompts_join_the_turn_at_one_step(run, api):
    gate = Gate(idempotent=True)
    h = await run(
        Agent("a", tools=[gate.tool]), [use("slow"), "All.", "Left."], settings=ALWAYS, skipping=True
    )
    h.crash_at("after_tool")
    await (chat := h.chat()).send("Begin.")
    await gate.until_started()
    one, left, two = [await chat.send(text) for text in ("One.", "Left.", "Two.")]
    await chat.by("kim").steer_queued(two, "unknown", one)
    status = await status_where(chat, lambda status: len(status.steering) == 2)
    assert (status.queue, [each.signal for each in status.rejected]) == ([left], ["steer"])
    gate.open()
    assert [(await chat.reply(id)).text for id in (one, two, left)] == ["All.", "All.", "Left."]
    assert said(api.requests[1]).split() == ["One.", "Two."]
    assert [each.act for each in await stored_events(chat, "acted")] == ["steer"]
    with pytest.raises(InvalidInput):
        await chat.steer_queued()


async def test_a_call_that_detaches_ends_the_wait_and_reports_once(run, api):
    done = asyncio.Event()

    @tool(background=True, background_threshold=3600, idempotent=True)
    async def export(ctx: ToolContext, rows: int) -> str:
        if rows > 100:
            ctx.detach()
            await done.wait()
        return f"{rows} rows are out."

    script = [use("export", rows=5), "Small.", use("export", rows=500), "Begun.", "Large."]
    settings = ALWAYS | {"drain_seconds": 0, "heartbeat_timeout": 1}
    h = await run(Agent("a", tools=[export]), script, settings=settings)
    await (chat := h.chat()).ask("Few.")
    assert results(api.requests[1]) == [("5 rows are out.", False)]
    assert (await chat.ask("Many.")).text == "Begun."
    [job] = (await chat.status()).jobs
    assert job.id in results(api.requests[3])[0][0]

    await h.start_worker()
    done.set()
    status = await status_where(chat, lambda status: status.turns == 3)
    assert (status.rejected, said(api.requests[4]).count("500 rows are out.")) == ([], 1)
    assert await stored_events(chat, "warning") == []


async def test_a_foreground_call_is_told_how_to_detach(run):
    def export(ctx: ToolContext) -> None:
        ctx.detach()

    assert "background=True" in (await (await run(Agent("a", tools=[export]))).chat().ask("call export")).text


@pytest.mark.parametrize("on", [True, False])
async def test_requests_are_tagged_if_that_is_asked_for(run, api, on):
    @tool(idempotent=True)
    async def think(ctx: ToolContext) -> str:
        return (await ctx.model("Think.")).text

    script = [use("think"), "A thought.", "Lost.", "Done.", "Again."]
    h = await run(Agent("a", tools=[think]), script, settings=ALWAYS | {"tag_requests": on}, skipping=True)
    h.crash_at("in_step", skip=1)
    for text in ("One", "Two"):
        await h.chat("café 1").ask(text)
    names = [f"X-Wakeful-{name}" for name in ("Chat", "Turn", "Step", "Purpose")]
    tags = [" ".join(each[name] for name in names if name in each) for each in api.headers]
    expected = ["1 1 step", "1 tool", "1 2 step", "1 2 step", "2 1 step"]
    assert tags == [f"caf%C3%A9%201 {each}" if on else "" for each in expected]
