"""A rehearsal runs a copy of a chat into the future, and touches nothing else."""

import asyncio
import json
import re
import runpy
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import select
from temporalio import activity
from temporalio.api.enums.v1 import EventType
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from tests.support.agents import Gate
from tests.support.waiting import status_where
from wakeful.admin.contents import TABLES
from wakeful.agents import (
    Agent,
    McpServer,
    RemoteAgent,
    Skill,
    safe_to_rehearse,
    temporal_tool,
    tool,
)
from wakeful.client import ChatNotFound, InvalidInput
from wakeful.models import ModelResponse
from wakeful.protocol import Usage
from wakeful.rehearsal import Unfinished, rehearse
from wakeful.rehearsal.guard import MISSING
from wakeful.skills import alarms, memory, messaging
from wakeful.store.sql.columns import raw
from wakeful.store.sql.keys import new_key
from wakeful.testing import ScriptedModel, call
from wakeful.testing.processes import HOST, free_port

ROOT = Path(__file__).parents[2]
PRICES = {"prices": {"scripted": {"input": 1, "output": 1}}}


def clerk(request):
    if request.results:
        due = json.loads(request.results[0]) if request.results[0].startswith("[") else []
        return [call("send_reminder", invoice=number) for number in due] or "Done."
    for words, answer in {
        "Chase": [call("to_chase"), call("set_alarm", every=86_400)],
        'kind="alarm"': call("to_chase"),
        "disputes": call("ask_person", question="Write off C-3?"),
        "discount": call("give_discount", invoice="C-3", percent=10),
    }.items():
        if words in request.text:
            return answer
    return "Noted."


async def all_of(h, chat):
    """Every row of the live store, and every event of the live chat."""
    store = await h.client._connection.store()
    rows = await store.read(lambda c: [c.execute(select(raw(table))).all() for table in TABLES])
    events = (await h.client.temporal.get_workflow_handle(chat.id).fetch_history()).events
    # The server writes these by itself, as it takes a task back from the worker that has stopped.
    own = (EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT, EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED)
    return rows, [each for each in events if each.event_type not in own]


def made(report):
    return [(each.tool, each.source) for each in report.calls]


async def test_a_week_of_receivables_leaves_the_store_temporal_and_the_tools_log_as_they_were(run, capsys):
    example = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/receivables.py")))
    keys = {"encryption_keys": new_key()}
    h = await run(example.receivables, model=clerk, settings=PRICES | keys)
    chat = h.chat(tz="Europe/Berlin")
    await chat.ask("Chase our overdue invoices.")
    await chat.wait_for("sleeping")
    await h.stop_worker()
    await chat.notify("Sent while no worker ran.")
    before, log, model = await all_of(h, chat), dict(example.LOG), ScriptedModel(clerk)

    scenario = """
        1d 2h   prompt  The customer disputes C-3.
        2d 2h   answer  Keep chasing
        3d 2h   prompt  Offer a discount.
        3d 2h   approve give_discount
        3d 3h   deny
        9d      prompt  Too late.
    """
    stand_ins = {"to_chase": lambda ctx: ["A-1", "Z-9"] if ctx.turn == 3 else []}
    report = await rehearse(
        example.receivables, chat, duration="4d 1h", scenario=scenario, stand_ins=stand_ins, model=model
    )

    assert (await all_of(h, chat), example.LOG) == (before, log)
    assert f"[{chat.id}]" not in capsys.readouterr().out
    causes = ["notify", "alarm", "prompt", "alarm", "job", "alarm", "prompt", "alarm"]
    assert [(turn.number, turn.cause) for turn in report.turns] == list(enumerate(causes, 2))
    assert timedelta(hours=23) < report.turns[1].at - report.start < timedelta(hours=24)
    assert [each for each in made(report) if each != ("to_chase", "stand_in")] == [
        ("send_reminder", "recorded"),
        ("send_reminder", "missing"),
        ("ask_person", "ran"),
        ("give_discount", "missing"),
    ]
    assert [each.result for each in report.turns[1].calls[1:]] == ["Sent.", MISSING]
    assert [each.kind for each in report.attention] == ["question", "approval"]
    assert report.cost == pytest.approx(sum(turn.usage.total_tokens for turn in report.turns) / 1e6)
    assert "Chase our overdue" in str(model.requests[0].messages)
    assert "Europe/Berlin" in model.requests[-1].time
    for note in ("on_attention .* did not run", "Line 6 .* no call waited", "line 7 on is past the end"):
        assert re.search(note, "\n".join(report.notes))


async def test_nothing_runs_unless_its_author_has_marked_it(tmp_path):
    ran = []

    def pay() -> str:
        ran.append("pay")
        return "Paid."

    @activity.defn
    async def ship() -> None:
        ran.append("ship")

    @safe_to_rehearse
    def count(ctx, turn):
        ran.append("count")
        with pytest.raises(Exception, match="not marked"):
            ctx.delegate("far", "From a hook")

    server = McpServer(
        name="shop",
        command=sys.executable,
        args=[ROOT / "tests/support/mcp_server.py"],
        tools={"add": {"safe_to_rehearse": True}},
    )
    helper = Agent("helper", tools=[tool(pay, background=True)])
    agent = Agent(
        "a",
        tools=[pay, tool(lambda: "Seven.", name="look", safe_to_rehearse=True), temporal_tool(ship)],
        skills=[
            messaging(["*"]),
            Skill(
                "s", after_turn=[lambda turn: ran.append("after_turn"), count], instructions=lambda: "Rhyme."
            ),
        ],
        delegates=[helper, RemoteAgent("far", f"http://{HOST}:{free_port()}")],
        mcp_servers=[server],
        on_reply=lambda turn: ran.append("on_reply"),
    )
    touched = tmp_path / "touched"
    expected = [
        (call("pay"), "missing"),
        (call("look"), "ran"),
        (call("ship"), "missing"),
        (call("shop__add", a=1, b=2), "ran"),
        (call("shop__wait", started=str(touched), until=str(tmp_path)), "missing"),
        (call("send_message", to=["other"], text="Hi"), "missing"),
        (call("delegate", agent="far", task="Pay"), "missing"),
        (call("delegate", agent="helper", task="Pay"), "ran"),
        (call("no_such_tool"), "not_run"),
    ]

    def script(request):
        if request.results or 'kind="job"' in request.text:
            return "Done."
        return [each for each, _ in expected] if "Rhyme." in request.system else call("pay")

    report = await rehearse(agent, duration="1h", prompt="Go.", model=script, activities=[ship])
    assert made(report) == [*((each.name, source) for each, source in expected), ("pay", "missing")]
    assert [report.calls[index].result for index in (1, 3)] == ["Seven.", "3"]
    assert (ran, touched.exists()) == (["count"], False)
    assert not [note for note in report.notes if "failed" in note]


async def test_a_chat_is_copied_in_mid_turn_with_its_memory_its_delegation_and_its_approval(run):
    slow, refunds = Gate(), []

    @tool(approval=True)
    def refund() -> str:
        refunds.append(1)
        return "Refunded."

    helper = Agent("helper", tools=[refund])
    boss = Agent("boss", tools=[slow.tool], skills=[memory()], delegates=[helper])

    def script(request):
        if request.results:
            return " ".join(request.results)
        if "Remember" in request.text:
            return call("edit_memory", content="Likes tea.")
        if "Work" in request.text:
            return [call("slow"), call("delegate", agent="helper", task="Refund")]
        return call("refund") if "Refund" in request.text else request.system

    h = await run(boss, model=script)
    source = h.chat()
    await source.ask("Hello.")
    chat = h.chat(fork_from=source.id)
    await chat.ask("Remember.")
    await chat.send("Work.")
    await chat.send("What do you know?")
    await slow.until_started()
    await status_where(chat, lambda status: status.approvals)

    report = await rehearse(
        boss,
        chat,
        duration="2h",
        scenario="1h approve",
        stand_ins={"slow": "Quick.", "refund": "As if."},
        chat_settings={"instructions": "Be brief."},
        model=(model := ScriptedModel(script)),
    )
    worked, asked = (turn for turn in report.turns if turn.chat_id == chat.id)
    assert (worked.input, worked.outcome) == ("Work.", "completed")
    assert re.fullmatch(r"Quick\..*As if\.", worked.text, re.DOTALL)
    assert "Likes tea." in asked.text
    assert "Be brief." in asked.text
    assert "Hello." in str(model.requests[-1].messages)
    assert [each.kind for each in report.attention] == ["approval"]
    assert (refunds, len((await chat.status()).approvals)) == ([], 1)
    slow.open()


async def test_a_job_that_a_real_call_has_asked_for_is_not_started_by_the_copy(run):
    shipped = []

    @activity.defn
    async def ship() -> None:
        shipped.append(1)

    saved, go_on = asyncio.Event(), asyncio.Event()

    class Slow(Interceptor):
        """The call has saved its effect, and Temporal has yet to hear of it."""

        def intercept_activity(self, next):
            class Holding(ActivityInboundInterceptor):
                async def execute_activity(self, input):
                    result = await super().execute_activity(input)
                    if activity.info().activity_type == "wakeful.call":
                        saved.set()
                        await go_on.wait()
                    return result

            return Holding(next)

    agent = Agent("a", tools=[temporal_tool(ship)])
    h = await run(agent, model=[call("ship"), "Done."], activities=[ship], interceptors=[Slow()])
    chat = h.chat()
    id = await chat.send("Ship it.")
    await saved.wait()
    report = await rehearse(agent, chat, duration="1h", model=["Done."], activities=[ship])
    assert (made(report), shipped) == ([("ship", "missing")], [])
    go_on.set()
    await chat.reply(id)
    assert shipped == [1]


async def test_a_spent_cap_stops_it_and_the_partial_report_is_kept():
    def script(request):
        return call("set_alarm", every=3_600) if request.prompt else "Checked."

    model, progress = ScriptedModel(script), []
    with pytest.raises(Unfinished, match=r"cap of \$0.02 is spent.*no price") as raised:
        await rehearse(
            Agent("a", skills=[alarms()]),
            duration="30d",
            prompt="Watch.",
            model=model,
            max_cost=0.02,
            on_progress=lambda done, spent: progress.append(spent),
        )
    report = raised.value.report
    *completed, last = report.turns
    assert ({turn.outcome for turn in completed}, last.outcome) == ({"completed"}, "unfinished")
    assert len(model.requests) == len(completed) + 1 > 2
    assert report.usage.total_tokens - completed[-1].usage.total_tokens < 4_000 <= report.usage.total_tokens
    assert (report.cost, progress[-1] >= 0.02) == (None, True)
    assert report.end - report.start < timedelta(days=1)


async def test_a_closed_chat_is_taken_up_and_what_cannot_be_copied_is_refused(run):
    agent = Agent("a")
    h = await run(agent, model=["One."])
    chat = h.chat()
    await chat.ask("Hello.")
    await chat.close()
    report = await rehearse(agent, chat, duration=0, prompt="Again.", model=["Two."])
    assert [(turn.number, turn.text) for turn in report.turns] == [(2, "Two.")]

    with pytest.raises(ChatNotFound, match='no chat "nobody"'):
        await rehearse(agent, h.chat("nobody"), duration="1d")
    for agents, options, problem in [
        (replace(agent, name="b"), {}, 'of the agent "a", which is not among those given: b'),
        (agent, {"stand_ins": {"delegat": 1}}, 'Did you mean "delegate"'),
        (agent, {"max_cost": float("nan")}, "dollars, from 0 up"),
        (agent, {"db": h.settings.db}, "takes no db="),
        (agent, {"chat_settings": {"agent": "a"}}, "Invalid settings"),
        (agent, {"prompt": ""}, "Invalid prompt"),
        (agent, {"duration": "30"}, "has no unit"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            await rehearse(agents, chat, **{"duration": "1d"} | options)


async def test_the_copy_reads_an_ended_delegation_whole_enters_deps_once_and_has_its_own_sandbox(run):
    findings, hold = "Found. " * 100, asyncio.Event()

    async def script(request):
        if request.prompt == "Begin":
            return ModelResponse(content=[{"type": "text", "text": "Begun."}], container="live")
        if request.prompt == "Work":
            return call("delegate", agent="scout", task="Look", wait=False)
        if request.prompt == "Pay":
            return call("delegate", agent="scout", task="Refund")
        if "Look" in request.text:
            await hold.wait()
        if "Refund" in request.text:
            await asyncio.sleep(1)  # A real model takes its time.
            return call("refund")
        return findings if "Look" in request.text else request.text or "Done."

    scout = Agent("scout", tools=[tool(lambda: "", name="refund", approval=True)])
    boss = Agent("boss", delegates=[scout])
    h = await run(boss, model=script)
    chat = h.chat()
    for text in ("Begin", "Work"):
        await chat.ask(text)
    await chat.pause()
    await chat.wait_for("paused")
    hold.set()
    await status_where(chat, lambda status: not status.jobs)

    @asynccontextmanager
    async def database():
        yield

    model, scenario = ScriptedModel(script), "0 resume\n1h prompt Pay\n1h approve"
    report = await rehearse(boss, chat, duration="1h", scenario=scenario, model=model, deps=database())
    assert findings.strip() in report.turns[0].text
    assert (h.model.requests[1].container, {each.container for each in model.requests}) == ("live", {None})
    assert made(report) == [("delegate", "ran"), ("refund", "missing")]
    assert {turn.outcome for turn in report.turns} == {"completed"}


async def test_the_cap_stops_an_engine_too():
    @safe_to_rehearse
    async def engine(ctx, turn):
        ctx.record_usage("own", Usage(input_tokens=1, cost=1))
        ctx.set_alarm(in_seconds=60)
        return "Spent."

    with pytest.raises(Unfinished, match=r"cap of \$2 is spent") as raised:
        await rehearse(Agent("a", engine=engine), duration="1d", prompt="Go.", max_cost=2)
    assert raised.value.report.cost == 2
