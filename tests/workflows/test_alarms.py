"""Alarms, the self-wake budget, and the idle timeout, on a clock that skips."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.agents import Gate, echo, results, said, signal
from tests.support.api import HttpError, use
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent, Limits, ToolContext, tool
from wakeful.skills import alarms

plain = Agent("a")
waker = Agent("waker", skills=[alarms()])


async def test_the_model_sets_lists_and_cancels_alarms(run, api):
    script = [
        [
            use("set_alarm", in_seconds=600, message="Check the oven", id="oven"),
            use("set_alarm", every="PT1H", id="x"),
        ],
        [use("cancel_alarm", id="x"), use("cancel_alarm", id="y"), use("set_alarm", at="2031-01-01T09:00")],
        use("list_alarms"),
        "Set.",
        "Checked.",
    ]
    h = await run(waker, script, skipping=True)
    chat = h.chat()
    await chat.ask("Watch the oven")
    status = await chat.status()
    assert (status.state, [(a.id, a.message) for a in status.alarms]) == (
        "sleeping",
        [("oven", "Check the oven")],
    )
    cancelled, unknown, no_zone = results(api.requests[2])
    assert (cancelled[1], unknown[1], no_zone[1]) == (False, True, True)
    assert "no time zone" in no_zone[0]
    assert '"now"' in results(api.requests[3])[0][0]
    assert '"oven"' in results(api.requests[3])[0][0]

    await h.advance(601)
    woken = await chat.wait_for("idle")
    assert (woken.last_reply.text, woken.self_wakes) == ("Checked.", 1)
    for part in ("Check the oven", "wake 1 of 25", status.alarms[0].at.isoformat(timespec="seconds")):
        assert part in said(api.requests[4])
    assert (await chat.transcript())[-2].synthetic


@pytest.mark.parametrize("ahead", [timedelta(hours=48), timedelta(days=400)])
async def test_a_distant_alarm_fires_on_time(run, api, ahead):
    h = await run(plain, echo, skipping=True)
    chat = h.chat()
    await chat.set_alarm(at=(at := await h.now() + ahead))
    await chat.wait_for("sleeping")
    await h.advance(ahead - timedelta(minutes=5))
    assert ((await chat.status()).state, api.requests) == ("sleeping", [])
    await h.advance(timedelta(minutes=6))
    assert "carry on" in (await chat.wait_for("idle")).last_reply.text
    assert timedelta(0) <= (await chat.transcript())[0].at - at < timedelta(seconds=30)


async def test_an_alarm_in_the_past_fires_now_and_an_id_replaces(run):
    h = await run(plain, echo, skipping=True)
    chat = h.chat()
    await chat.set_alarm(id="a", in_seconds=3600, message="old")
    await chat.set_alarm(id="a", at=datetime(2001, 1, 1, tzinfo=UTC), message="new")
    status = await status_where(chat, lambda status: status.turns)
    assert ("new" in status.last_reply.text, status.alarms) == (True, [])


async def test_past_the_budget_an_alarm_is_dropped_until_a_person_writes(run, api):
    h = await run(plain, echo, skipping=True)
    chat = h.chat(max_self_wakes=3)
    await chat.set_alarm(every=60)
    await chat.wait_for("sleeping")
    await h.advance(600)
    status = await chat.wait_for("idle")
    assert (status.turns, status.self_wakes) == (3, 3)
    assert ["no more will come" in said(body) for body in api.requests] == [False, False, True]
    assert len(await stored_events(chat, "alarm_dropped")) == 1

    await chat.reply(await chat.notify("news"))
    assert (await chat.status()).self_wakes == 3
    await chat.ask("Hello")
    assert (await chat.status()).self_wakes == 0


async def test_past_the_budget_an_agents_message_waits_for_the_next_turn(run, api):
    h = await run(plain, echo)
    chat = h.chat(max_self_wakes=1)
    ids = [await chat.send(text, sender={"role": "agent", "id": "peer"}) for text in ("m1", "m2", "m3")]
    status = await status_where(chat, lambda status: status.steering == ids[1:] and status.state == "idle")
    assert status.turns == 1
    reply = await chat.ask("Hello")
    assert all(text in reply.text for text in ("m2", "m3", "Hello"))
    assert (await chat.reply(ids[2])).text == reply.text


async def test_a_monitor_runs_for_thirty_days_and_speaks_only_with_news(run):
    turns, checks = [], []

    @tool
    async def check(ctx: ToolContext) -> None:
        checks.append(ctx.now)
        ctx.end_turn("Stock is out." if len(checks) == 17 else None)

    monitor = Agent("monitor", tools=[check], on_reply=turns.append, limits=Limits(max_self_wakes=None))
    h = await run(monitor, lambda body: use("check"), skipping=True)
    chat = h.chat()
    end = await h.now() + timedelta(days=30, hours=1)
    await chat.set_alarm(every=timedelta(days=1), until=end)
    await chat.set_alarm(id="noon", cron="0 12 1 1 *", tz="Asia/Tokyo")
    shown = (await status_where(chat, lambda status: len(status.alarms) == 2)).alarms
    assert {(each.tz, each.until) for each in shown if each.every or each.tz} == {
        (None, end),
        ("Asia/Tokyo", None),
    }
    await chat.cancel_alarm("noon")
    await chat.wait_for("sleeping")
    await h.advance(timedelta(days=32))
    await until(lambda: len({turn.key for turn in turns}) == 30)
    assert {turn.number: turn.text for turn in turns if turn.text} == {17: "Stock is out."}
    assert {(turn.cause, turn.outcome) for turn in turns} == {("alarm", "completed")}
    assert all(abs(b - a - timedelta(days=1)) < timedelta(minutes=1) for a, b in pairwise(checks))
    assert (await chat.status()).state == "idle"


async def test_a_repeating_alarm_does_not_pile_up(run):
    h = await run(plain, echo, skipping=True)
    chat = h.chat()
    await chat.pause()
    await chat.set_alarm(cron="0 9 * * *", tz="Asia/Tokyo")
    await status_where(chat, lambda status: status.alarms)
    await h.advance(timedelta(days=5))
    await chat.resume()
    status = await status_where(chat, lambda status: status.state == "sleeping" and status.turns)
    assert (status.turns, status.alarms[0].at.hour) == (1, 0)


async def test_an_alarm_whose_turn_fails_for_a_passing_cause_fires_again_but_not_for_ever(run):
    agent = Agent("a", limits=Limits(model_attempts=1, retry_for=63 * 60))
    h = await run(agent, lambda body: HttpError(529), skipping=True)
    chat = h.chat()
    await chat.set_alarm(in_seconds=10)
    await chat.wait_for("sleeping")
    await h.advance(timedelta(hours=3))
    status = await chat.wait_for("idle")
    assert (status.turns, [each.kind for each in status.attention]) == (7, ["failed"])
    times = [entry.at for entry in await chat.transcript()]
    assert [round((b - a).total_seconds() / 60) for a, b in pairwise(times)] == [1, 2, 4, 8, 16, 32]
    assert len(await stored_events(chat, "alarm_dropped")) == 1


async def test_the_alarm_past_the_limit_is_refused(run):
    h = await run(plain, echo)
    chat = h.chat()
    for _ in range(101):
        await signal(h, chat, "set_alarm", {"in_seconds": 9999})
    status = await status_where(chat, lambda status: status.rejected)
    assert (len(status.alarms), "at most 100 alarms" in status.rejected[0].reason) == (100, True)


async def test_jobs_go_first_then_prompts_in_order_then_alarms(run, api):
    job = Gate("job", background=True)
    script = [use("job"), "Started.", "1", "2", "3"]
    h = await run(Agent("a", tools=[job.tool], background_threshold=0), script)
    chat = h.chat()
    await chat.ask("Start")
    await chat.pause()
    await chat.set_alarm(in_seconds=-1, message="ring")
    await chat.send("first")
    await chat.send("second")
    job.open()
    await status_where(chat, lambda status: not status.jobs)
    await chat.resume()
    await status_where(chat, lambda status: status.turns == 4)
    one, two, three = map(said, api.requests[2:])
    assert one.index("job done") < one.index("first")
    assert (two, "ring" in three) == ("second", True)


async def test_an_idle_chat_completes_once_nothing_is_pending_and_resumes(run, api):
    h = await run(plain, echo, skipping=True)
    chat = h.chat(idle_timeout="PT10M")
    await chat.configure(instructions="Kept.")
    await chat.wait_for("idle")
    await h.advance(3600)
    assert (await chat.status()).state == "idle"

    await chat.ask("one")
    await chat.set_alarm(in_seconds=3600)
    await chat.wait_for("sleeping")
    await h.advance(3000)
    assert (await chat.status()).state == "sleeping"
    await h.advance(1300)
    assert (await h.client.temporal.get_workflow_handle(chat.id).result())["state"] == "closed"

    await h.chat(chat.id).ask("two")
    assert (len(api.requests[-1]["messages"]), (await chat.status()).turns) == (5, 3)
    assert "Kept." in str(api.requests[-1]["system"])
