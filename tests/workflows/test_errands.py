"""The activities that only the workflow asks for: opening a chat, and watching its jobs."""

from datetime import UTC, datetime

from wakeful.activities.chores import run_chore
from wakeful.activities.runtime import Runtime
from wakeful.activities.watch import watch
from wakeful.agents import Agent
from wakeful.client.settings import Settings
from wakeful.models import DemoModel
from wakeful.protocol.chores import ChoreRequest, Open, Reconfigure
from wakeful.protocol.effects import CancelAlarm
from wakeful.protocol.jobs import JobReport, WatchRequest
from wakeful.protocol.work import ChatRef
from wakeful.store.transaction import read_row


async def test_a_reset_to_the_start_takes_the_token_budget_back_too(temporal, tmp_path):
    runtime = Runtime(temporal, [Agent("a")], Settings.load(db=f"sqlite:///{tmp_path}/db"), model=DemoModel())
    chat = ChatRef(id="chat", store="", life="life", settings="", now=datetime(2030, 1, 1, tzinfo=UTC))
    opening = ChoreRequest(chat=chat, chore=Open(settings={"max_tokens": 100}))
    async with runtime.running():
        opened = (await run_chore(runtime, opening)).opened
        later = chat.model_copy(update={"store": opened.store, "settings": opened.policy.settings})
        await run_chore(runtime, ChoreRequest(chat=later, chore=Reconfigure(change={"max_tokens": 5})))
        assert (await run_chore(runtime, opening)).opened == opened
        assert (await runtime.store.read(lambda c: read_row(c, "chat"))).max_tokens == 100


async def test_a_watch_brings_back_the_effects_of_one_job_at_a_time(temporal, monkeypatch):
    async def ended(_, id):
        return JobReport(id=id, outcome="completed", effects=[] if id == "plain" else [CancelAlarm(id="a")])

    monkeypatch.setattr("wakeful.activities.watch._report", ended)
    result = await watch(temporal, WatchRequest(ids=["plain", "first", "second"]))
    assert [report.id for report in result.reports] == ["plain", "first"]
