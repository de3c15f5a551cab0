"""Calls: whatever a tool does, the model gets one result that it can act on."""

import asyncio
import json
import re
import threading
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio.common import RetryPolicy

from tests.support.agents import Gate, results, said, stock
from tests.support.api import echo as echo_or_call
from tests.support.api import use
from tests.support.histories import runs
from tests.support.waiting import event_where, stored_events
from wakeful.agents import Agent, ToolContext, ToolError, tool
from wakeful.client import WakefulError


async def call_results(run, api, tools, calls, **options):
    h = await run(Agent("a", tools=tools), [calls, "Done.", "Next."], **options)
    chat = h.chat()
    assert [(await chat.ask(text)).text for text in ("Go", "And?")] == ["Done.", "Next."]
    return results(api.requests[1])


async def test_sync_and_async_calls_of_a_step_run_at_once(run, api):
    barrier = threading.Barrier(3, timeout=30)

    @tool
    def blocking() -> int:
        return barrier.wait()

    @tool
    async def awaiting() -> int:
        return await asyncio.to_thread(barrier.wait)

    found = await call_results(
        run, api, [blocking, awaiting], [use("blocking"), use("blocking"), use("awaiting")]
    )
    assert sorted(found) == [("0", False), ("1", False), ("2", False)]


async def test_mistakes_become_error_results(run, api):
    @tool
    async def raises(politely: bool) -> None:
        raise ToolError("Try a smaller one.") if politely else KeyError("sku")

    @tool(timeout=0.05)
    async def hangs() -> None:
        await asyncio.Event().wait()

    calls = [
        use("stok"),
        use("stock", sku=[]),
        use("raises", politely=True),
        use("raises", politely=False),
        use("hangs"),
    ]
    found = await call_results(run, api, [stock, raises, hangs], calls)
    expected = ["Use one of: stock", "sku", "Try a smaller one.", "KeyError: 'sku'", "timed out after 0.05 s"]
    assert [(part in text, is_error) for (text, is_error), part in zip(found, expected, strict=True)] == [
        (True, True)
    ] * 5


async def test_odd_values_give_a_sensible_result_or_an_error(run, api):
    values = [{2, 1}, Decimal("1.50"), None, "a\ud800b", b"\xff\x00", object()]

    @tool
    async def value(index: int):
        return values[index]

    found = await call_results(run, api, [value], [use("value", index=index) for index in range(len(values))])
    assert (re.findall(r"\d", found[0][0]), "1.50" in found[1][0], found[3]) == (
        ["1", "2"],
        True,
        ("a\ufffdb", False),
    )
    assert (found[2][1], found[5][1]) == (False, True)


async def test_a_huge_result_is_stored_whole_and_paged_while_history_holds_a_reference(run, api):
    text = "".join(f"{n:09d}\n" for n in range(300_000))

    @tool
    async def dump() -> str:
        return text

    def script(body):
        if said(body):
            return use("dump")
        found = re.search(r'id="(\w+)"', results(body)[0][0])
        return use("read_result", id=found[1], offset=len(text) - 20) if found else results(body)[0][0]

    h = await run(Agent("a", tools=[dump]), script)
    chat = h.chat()
    assert (await chat.ask("Go")).text.startswith("000299998\n000299999")
    [(excerpt, _)] = results(api.requests[1])
    api.script = echo_or_call
    reading = f"call read_result {json.dumps({'id': re.search(r'id=.([a-z0-9]+)', excerpt)[1]})}"
    assert "000000001" in (await h.chat(fork_from=chat.id).ask(reading)).text
    assert "000000001" not in (await h.chat().ask(reading)).text
    assert (len(excerpt) <= 40_000, excerpt[:1000] == text[:1000], "of 3000000" in excerpt) == (
        True,
        True,
        True,
    )
    assert (
        sum(event.ByteSize() for run in await runs(h.client.temporal, chat.id) for event in run.events)
        < 40_000
    )


async def test_thirty_calls_with_large_arguments_all_run_and_stay_out_of_history(run, api):
    @tool
    async def size(text: str) -> int:
        return len(text)

    api.context_window = 10**7
    h = await run(
        Agent("a", tools=[size], compaction=None), [[use("size", text="x" * 200_000)] * 30, "Done."]
    )
    chat = h.chat()
    await chat.ask("Go")
    assert results(api.requests[1]) == [("200000", False)] * 30
    assert (
        sum(event.ByteSize() for run in await runs(h.client.temporal, chat.id) for event in run.events)
        < 100_000
    )


async def test_only_an_idempotent_tool_is_retried_with_one_key_and_as_its_policy_says(run, api):
    keys = {"once": [], "flaky": [], "patient": []}

    def failing(name, times, **policy):
        async def fail(ctx: ToolContext) -> str:
            keys[name].append(ctx.idempotency_key)
            ctx.set_alarm(in_seconds=999)
            if len(keys[name]) <= times:
                raise ConnectionError
            return "ok"

        return tool(fail, name=name, **policy)

    retry = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=5)
    tools = [
        failing("once", 1),
        failing("flaky", 2, idempotent=True),
        failing("patient", 9, idempotent=True, retry=retry),
    ]
    h = await run(Agent("a", tools=tools), [[use(name) for name in keys], "Done."])
    chat = h.chat()
    await chat.ask("Go")
    assert [is_error for _, is_error in results(api.requests[1])] == [True, False, True]
    assert [(len(each), len(set(each))) for each in keys.values()] == [(1, 1), (3, 1), (5, 1)]
    assert len({each[0] for each in keys.values()}) == 3
    assert len((await chat.status()).alarms) == 1


async def test_progress_reaches_subscribers_while_the_call_runs(run):
    seen = threading.Event()

    @tool
    def crunch(ctx: ToolContext) -> str:
        ctx.progress("halfway")
        assert seen.wait(30)
        ctx.progress("all")
        return "crunched"

    h = await run(Agent("a", tools=[crunch]), [use("crunch"), "Done."])
    chat = h.chat()
    id = await chat.send("Go")
    await event_where(chat, "tool_progress")
    seen.set()
    await chat.reply(id)
    events = await stored_events(chat, "tool_started", "tool_progress", "tool_ended")
    assert [getattr(e, "message", None) or getattr(e, "preview", e.tool) for e in events] == [
        "crunch",
        "halfway",
        "all",
        "crunched",
    ]


async def test_deps_are_entered_once_for_the_worker(run, api):
    log = []

    @asynccontextmanager
    async def pool():
        log.append("open")
        yield "the pool"
        log.append("close")

    @tool
    async def look(ctx: ToolContext[str]) -> str:
        return ctx.deps

    shared = pool()
    h = await run(
        [Agent("a", tools=[look], deps=shared), Agent("b", deps=shared)], [[use("look")] * 2, "Done."]
    )
    await h.chat().ask("Go")
    await h.stop_worker()
    assert (results(api.requests[1]), log) == ([("the pool", False)] * 2, ["open", "close"])


async def test_two_tools_of_one_name_fail_at_start_up(run):
    with pytest.raises(WakefulError, match='two tools named "stock"'):
        await run(Agent("a", tools=[stock, tool(lambda: 1, name="stock")]))


async def test_a_deploy_in_mid_turn_keeps_the_turns_tools_and_a_missing_one_is_an_error(run, api):
    slow, held = Gate(idempotent=True), Gate("held", approval=True)
    script = [[use("slow"), use("held")], use("held"), "Done.", "Next."]
    h = await run(Agent("a", tools=[slow.tool, held.tool]), script)
    chat = h.chat()
    id = await chat.send("Go")
    await slow.until_started()
    await h.start_worker(Agent("a", tools=[slow.tool, stock]))
    slow.open()
    await chat.decide((await chat.wait_for("waiting")).approvals[0].call_id, True)
    await chat.reply(id)
    await chat.ask("And?")
    assert [is_error for body in api.requests[1:3] for _, is_error in results(body)] == [False, True, True]
    names = [[each["name"] for each in body["tools"]][:2] for body in api.requests]
    assert names == [["slow", "held"]] * 3 + [["slow", "stock"]]
