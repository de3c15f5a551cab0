"""Background calls and users' own workflows: each result reaches the model exactly once."""

import asyncio
import re
from datetime import timedelta

from temporalio import activity

from tests.support.agents import Gate, echo, results, said, stock, whole
from tests.support.api import use
from tests.support.own_workflows import Restock, Shipment
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent, temporal_tool, tool


def job_id(body):
    return re.search(r"as job ([\w-]+)", whole(body))[1]


def detaching(*tools, **options):
    return Agent("a", tools=tools, background_threshold=0, **options)


async def test_a_quick_background_call_answers_in_place(run, api):
    h = await run(
        Agent("a", tools=[stock], background=True, background_threshold=30), [use("stock", sku="A"), "Four."]
    )
    chat = h.chat()
    await chat.ask("Go")
    assert results(api.requests[1]) == [("4", False)]
    assert (await chat.wait_for("idle")).turns == 1
    assert len(await stored_events(chat, "job_ended")) == 1


async def test_a_slow_one_gives_a_job_id_and_its_result_comes_later(run, api):
    slow = Gate(background=True)
    h = await run(Agent("a", tools=[slow.tool]), [use("slow"), "Started.", "Meanwhile.", "Got it."])
    chat = h.chat()
    await chat.ask("Go")
    status = await chat.status()
    assert (status.state, [(j.id, j.kind, j.name) for j in status.jobs]) == (
        "waiting",
        [(job_id(api.requests[1]), "tool", "slow")],
    )
    assert (await chat.ask("Anything else?")).text == "Meanwhile."
    slow.open()
    status = await chat.wait_for("idle")
    assert (status.last_reply.text, status.self_wakes) == ("Got it.", 1)
    assert whole(api.requests[-1]).count("slow done") == 1


async def test_a_background_error_comes_later_too(run, api):
    go = asyncio.Event()

    @tool(background=True)
    async def breaks() -> None:
        await go.wait()
        raise KeyError("boom")

    h = await run(detaching(breaks), [use("breaks"), "Started.", "Oh."])
    chat = h.chat()
    await chat.ask("Go")
    go.set()
    await chat.wait_for("idle")
    assert "failed" in said(api.requests[-1])
    assert "boom" in said(api.requests[-1])


async def test_wait_for_jobs_times_out_then_takes_the_result_in_place_of_a_prompt(run, api):
    slow = Gate(background=True)
    script = [
        use("slow"),
        use("wait_for_jobs", timeout_seconds=0.05),
        use("wait_for_jobs", timeout_seconds=600),
        "Done.",
    ]
    h = await run(detaching(slow.tool), script)
    chat = h.chat()
    id = await chat.send("Go")
    await until(lambda: len(api.requests) == 3)
    await chat.wait_for("waiting")
    slow.open()
    await chat.reply(id)
    assert "Still running" in results(api.requests[2])[0][0]
    assert "slow done" in results(api.requests[3])[0][0]
    assert (await chat.wait_for("idle")).turns == 1


async def test_cancel_job_stops_the_tool_and_wakes_nobody(run, api):
    slow = Gate(background=True)

    def script(body):
        if said(body):
            return (
                use("slow")
                if said(body) == "Go"
                else [use("cancel_job", id=job_id(body)), use("cancel_job", id="x")]
            )
        return "OK."

    h = await run(detaching(slow.tool), script)
    chat = h.chat()
    await chat.ask("Go")
    await slow.until_started()
    await chat.ask("Stop")
    await until(lambda: slow.cancelled)
    await h.client.temporal.get_workflow_handle(job_id(api.requests[1])).result()
    assert [is_error for _, is_error in results(api.requests[-1])] == [False, True]
    assert (await chat.wait_for("idle")).turns == 2


async def test_results_that_are_ready_together_share_a_turn_and_wait_past_the_budget(run, api):
    slow = Gate(background=True)
    h = await run(
        detaching(slow.tool), [[use("slow", label="A"), use("slow", label="B")], "Started.", "Both."]
    )
    chat = h.chat(max_self_wakes=0)
    await chat.ask("Go")
    slow.open()
    assert (await chat.wait_for("idle")).turns == 1
    await chat.configure(max_self_wakes=1)
    await status_where(chat, lambda status: status.turns == 2)
    assert all(f"slow done {label}" in said(api.requests[-1]) for label in "AB")


async def test_three_research_tools_run_in_parallel_and_a_later_prompt_has_all_three(run):
    started = []

    @tool(background=True)
    async def research(seconds: int) -> str:
        started.append(seconds)
        await h.advance(seconds)
        return f"finding-{seconds}"

    def script(body):
        if said(body) == "Research":
            return [use("research", seconds=seconds) for seconds in (15, 30, 45)]
        return (
            " ".join(re.findall(r"finding-\d+", whole(body)))
            if said(body).endswith("Summarise")
            else "Noted."
        )

    h = await run(Agent("a", tools=[research]), script, skipping=True)
    chat, began = h.chat(), await h.now()
    await chat.ask("Research")
    await until(lambda: len(started) == 3)
    await h.advance(46)
    await chat.wait_for("idle")
    assert (await chat.ask("Summarise")).text == "finding-15 finding-30 finding-45"
    assert await h.now() - began < timedelta(seconds=15 + 30 + 45)


async def test_a_terminated_job_is_reported_as_unknown(run, api):
    slow = Gate(background=True)
    h = await run(detaching(slow.tool), [use("slow"), "Started.", "Oh."], settings={"watch_interval": 0.2})
    chat = h.chat()
    await chat.ask("Go")
    await slow.until_started()
    await h.client.temporal.get_workflow_handle(job_id(api.requests[1])).terminate()
    await chat.wait_for("idle")
    assert "outcome is unknown" in said(api.requests[-1])


async def test_the_job_past_the_limit_is_refused(monkeypatch, run, api):
    monkeypatch.setattr("wakeful.protocol.limits.JOBS", 2)
    slow = Gate(background=True)
    h = await run(detaching(slow.tool), [[use("slow") for _ in range(3)], "OK."])
    await h.chat().ask("Go")
    assert [is_error for _, is_error in results(api.requests[1])] == [False, False, True]
    assert "at most 2 jobs" in results(api.requests[1])[2][0]


async def test_a_users_workflow_and_activity_are_tools(run, api):
    @activity.defn
    async def price(sku: str, count: int = 2) -> int:
        """What it costs."""
        if sku == "none":
            raise ValueError("no such product")
        return 7 * count

    agent = Agent("a", tools=[temporal_tool(Restock), temporal_tool(price)])
    calls = [use("Restock", order={"sku": "A", "count": 3}), use("price", sku="A"), use("price", sku="none")]
    h = await run(agent, [calls, "Done."], workflows=[Restock], activities=[price])
    await h.chat().ask("Go")
    restocked, priced, failed = results(api.requests[1])
    assert (restocked[0].endswith("3 of A ordered"), priced[0].endswith("14")) == (True, True)
    assert (failed[1], "no such product" in failed[0]) == (True, True)
    assert api.requests[0]["tools"][0]["description"] == "Order more of a product."


async def test_a_users_workflow_can_take_days_in_the_background(run):
    agent = Agent("a", tools=[temporal_tool(Shipment, background=True)])
    script = lambda body: use("Shipment") if said(body) == "Go" else echo(body)  # noqa: E731
    h = await run(agent, script, skipping=True, workflows=[Shipment])
    chat = h.chat()
    await chat.ask("Go")
    await h.advance(timedelta(days=4))
    assert "delivered" in (await chat.wait_for("idle")).last_reply.text
