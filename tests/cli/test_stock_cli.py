"""A chat that only Temporal's own `temporal` program drives, with temporal-dev.yaml."""

import asyncio
import json
from pathlib import Path

from tests.support.api import Hold, use
from tests.support.waiting import until
from wakeful.agents import Agent, tool
from wakeful.testing.binaries import temporal_cli

FLAGS = Path(__file__).parents[2] / "temporal-dev.yaml"


@tool(approval=True)
def refund(amount: int) -> str:
    """Pays money back."""
    return f"paid {amount}"


async def test_every_control_works_from_the_stock_temporal_program(run, api, dev_server, monkeypatch):
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    hold = Hold()
    script = ["hello", use("refund", amount=9), "paid", ["begun", hold], "again"]
    await run(Agent("teller", tools=[refund]), script, settings={"task_queue": "wakeful"})

    async def temporal(*args):
        common = ["--env-file", FLAGS, "--address", dev_server.address, "-w", "stock", "-o", "json"]
        process = await asyncio.create_subprocess_exec(
            temporal_cli(), "workflow", *args, *common, stdout=asyncio.subprocess.PIPE
        )
        printed, _ = await process.communicate()
        assert process.returncode == 0
        return printed

    async def signal(name, *value):
        await temporal("signal", "--name", name, *(f"--input={json.dumps(each)}" for each in value))

    async def ask(prompt):
        return json.loads(await temporal("update", "execute", "--name", "ask", "-i", json.dumps(prompt)))[
            "result"
        ]

    async def status():
        return json.loads(await temporal("query", "--name", "status"))["queryResult"][0]

    async def approvals():
        return (await status())["approvals"]

    await temporal("start")
    assert (await ask("Hi"))["text"] == "hello"

    await signal("pause")
    await signal("configure", {"model": "claude-other"})
    await signal("prompt", {"id": "pay", "content": "Pay"})
    await signal("prompt", {"id": "regret", "content": "Never mind"})
    await signal("withdraw", "regret")
    await signal("set_alarm", {"id": "kept", "in_seconds": 9000})
    await signal("set_alarm", {"id": "gone", "every": "PT5H"})
    await signal("cancel_alarm", "gone")
    held = await status()
    assert (held["state"], held["queue"]) == ("paused", ["pay"])
    assert [alarm["id"] for alarm in held["alarms"]] == ["kept"]

    await signal("resume")
    [approval] = await until(approvals)
    await signal("steer", "steered")
    await signal("notify", "notified")
    await signal("remind", {"key": "k", "content": "reminded"})
    await signal("decide", {"call_id": approval["call_id"], "approve": True, "arguments": {"amount": 4}})
    assert (await ask({"id": "pay"}))["text"] == "paid"
    assert api.requests[2]["model"] == "claude-other"
    last = json.dumps(api.requests[2]["messages"][-1])
    assert all(word in last for word in ("paid 4", "steered", "notified", "reminded"))

    await signal("prompt", {"id": "long", "content": "Go on"})
    await hold.until_reached()
    await signal("abort")
    assert (await ask({"id": "long"}))["outcome"] == "aborted"

    await signal("rewind", {"turn": 1})
    assert (await ask("Anew"))["text"] == "again"
    assert "Pay" not in json.dumps(api.requests[-1]["messages"])

    await signal("close")
    await temporal("result")
    closed = await status()
    assert closed["state"] == "closed"
    assert not closed["rejected"]  # The program prints an empty list as null.
