"""The larger examples, tested as their users would test them."""

import runpy
from datetime import timedelta
from pathlib import Path

from tests.support.api import system_of, use
from tests.support.waiting import stored_events, until
from wakeful.testing import call


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


async def test_the_monitor_pages_only_with_news(start_harness, capsys):
    quiet = [call("disk_usage"), call("stay_silent")]
    script = [call("set_alarm", every="PT1H"), "I will.", *quiet * 29, call("disk_usage"), "It is at 93%."]
    h = await start_harness(example("monitor")["monitor"], model=script)
    chat = h.chat("disks")
    await chat.ask("Check the disk every hour.")
    await h.advance(timedelta(hours=30, minutes=30))
    assert (await chat.wait_for("sleeping")).turns == 31
    printed = []
    await until(lambda: printed.extend(capsys.readouterr().out.splitlines()) or "93%" in str(printed))
    assert [line for line in printed if line.startswith("[disks]")] == ["[disks] It is at 93%."]
    assert h.model.requests[3].results[0].endswith("%")


async def test_the_research_lead_joins_its_readers_answers(start_harness):
    def model(request):
        if "delegate" in request.tool_names:
            questions = [call("delegate", agent="reader", task=word) for word in ("alarms", "events")]
            return " ".join(request.results) or questions
        if request.results:
            return f"{request.results[1].splitlines()[0]} {'alarms' in request.results[0]}"
        return [
            call("search", word="CRON"),
            call("read", page="alarms" if "alarms" in request.text else "events"),
        ]

    h = await start_harness(example("research")["lead"], model=model)
    text = (await h.chat().ask("How?")).text
    assert ("# Alarms True" in text, "# Events True" in text) == (True, True)


async def test_support_pays_a_small_refund_and_holds_a_large_one(start_harness):
    module = example("support")
    script = [[call("refund", order="1001", amount=40), call("refund", order="1002", amount=650)], "Done."]
    h = await start_harness(module["support"], model=script)
    chat = h.chat()
    id = await chat.send("Refund both to 4111 1111 1111 1111.")
    [approval] = (await chat.wait_for("waiting")).approvals
    assert (h.model.requests[0].prompt, list(module["REFUNDS"].values())) == (
        "Refund both to [card].",
        [("1001", 40)],
    )
    await h.advance(timedelta(days=2))
    await chat.decide(approval.call_id, True, arguments={"order": "1002", "amount": 500})
    await chat.reply(id)
    assert list(module["REFUNDS"].values()) == [("1001", 40), ("1002", 500)]


async def test_a_pydantic_ai_agent_streams_sets_an_alarm_and_is_billed(start_harness, api, monkeypatch):
    for name, value in api.env.items():
        monkeypatch.setenv(name, value)
    calls = [use("stock_level", sku="A-12"), use("wake_me", seconds=3600, message="Look again.")]
    api.script = [["Looking.", *calls], "Seven are left.", "Still seven."]
    h = await start_harness(example("engine")["clerk"])
    reply = await (chat := h.chat()).ask("Is A-12 in stock?")
    assert (reply.text, reply.usage.cost > 0) == ("Seven are left.", True)
    *_, reset, delta = await stored_events(chat, "reset", "text_delta")
    assert (reset.type, delta.text) == ("reset", "Seven are left.")

    await h.advance(timedelta(hours=2))
    assert (await chat.wait_until_idle()).last_reply.text == "Still seven."
    _, answer, alarm = api.requests[-1]["messages"]
    assert ("Seven are left." in str(answer), "Look again." in str(alarm)) == (True, True)
    assert system_of(api.requests[-1]).startswith("You watch our stock.")
