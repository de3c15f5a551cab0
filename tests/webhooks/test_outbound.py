"""Outbound webhooks, against real HTTP servers that verify with the Standard Webhooks library."""

import asyncio
import json
from base64 import b64encode

import pytest
from standardwebhooks import Webhook

from tests.support.a2a import Receiver
from tests.support.api import use
from tests.support.mcp_http import Host
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent, Skill, tool
from wakeful.client import WakefulError
from wakeful.testing import harness
from wakeful.webhooks import outbound

SECRET = f"whsec_{b64encode(b'k' * 24).decode()}"


@tool(approval=True)
def refund() -> str:
    """Pay."""
    return "Paid."


@pytest.fixture
def destination(monkeypatch):
    def declare(name, url, **options):
        monkeypatch.setenv(f"{name.upper()}_URL", f"{url}?key=hidden-key")
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        return outbound(name, url_env=f"{name.upper()}_URL", secret_env="HOOK_SECRET", **options)

    return declare


def taken(receiver, type="reply"):
    bodies = [
        Webhook(SECRET).verify(body, dict(headers))
        for status, headers, body in receiver.requests
        if status == 200
    ]
    return [body for body in bodies if body["type"] == type]


async def test_replies_arrive_signed_and_in_order_through_an_outage_and_a_new_worker(run, destination):
    with Receiver() as crm:
        crm.statuses = [503] * 10_000
        agent = Agent("clerk", skills=[destination("crm", crm.url, send=["reply"])])
        h = await run(agent, ["One", "Two", "Three"], settings={"retry_delay": 0.005})
        chat = h.chat(caller="ada", skills=[])
        for _ in range(3):
            await chat.ask("Hi")
        [attention] = (await status_where(chat, lambda status: status.attention)).attention
        assert attention.message.endswith(
            '"crm" failed, and will be tried again. ConnectionError: The destination answered 503.'
        )
        await h.start_worker()
        crm.statuses = []
        await status_where(chat, lambda status: not status.attention)
    assert [each["data"]["text"] for each in taken(crm)] == ["One", "Two", "Three"]
    assert {key: taken(crm)[0][key] for key in ("chat_id", "agent", "caller")} == {
        "chat_id": chat.id,
        "agent": "clerk",
        "caller": "ada",
    }
    assert len({headers["webhook-id"] for _, headers, _ in crm.requests}) == 3


async def test_one_that_is_down_and_one_that_hangs_hold_up_no_other_and_no_approval(run, destination):
    down, hung, told = Host(), Host(), []
    hung.hang()
    with Receiver() as up:
        up.statuses = [500, 500]
        skills = [
            destination(name, url) for name, url in (("down", down.url), ("hung", hung.url), ("up", up.url))
        ]
        agent = Agent("clerk", tools=[refund], skills=skills, on_approval=told.append)
        # No retry comes within this test, so whatever arrives has waited for none.
        h = await run(agent, ["One", use("refund")], settings={"retry_delay": 300})
        chat = h.chat()
        await chat.ask("Hi")
        await until(lambda: len(up.requests) == 2)
        await chat.send("Refund")
        await until(lambda: told and taken(up, "attention"))
    assert (taken(up, "attention")[0]["data"]["kind"], taken(up)) == ("approval", [])
    warnings = [each.message for each in await stored_events(chat, "warning")]
    assert any('"down"' in each for each in warnings)
    assert "hidden-key" not in json.dumps(warnings)
    await asyncio.gather(down.close(), hung.close())


async def test_a_closed_chat_still_delivers(run, destination):
    with Receiver() as crm:
        crm.statuses = [503] * 10_000
        h = await run(
            Agent("clerk", skills=[destination("crm", crm.url)]), ["Bye"], settings={"retry_delay": 0.01}
        )
        await (chat := h.chat()).ask("Hi")
        await chat.close()
        crm.statuses = []
        await until(lambda: taken(crm))


async def test_a_worker_does_not_start_with_a_bad_address_or_secret(destination, monkeypatch, temporal):
    agent = Agent("clerk", skills=[destination("crm", "localhost/hook")])
    for says in ("CRM_URL must look like", "HOOK_SECRET must be whsec_"):
        with pytest.raises(WakefulError, match=says):
            await harness(agent, model=[], temporal=temporal).__aenter__()
        monkeypatch.setenv("CRM_URL", "http://127.0.0.1:1/")
        monkeypatch.setenv("HOOK_SECRET", "a")


async def test_a_slow_hook_with_a_backlog_does_not_hold_up_anothers_retry(run):
    slow, tries = [], []

    async def on_reply(turn):
        slow.append(turn.number)
        await asyncio.sleep(1.2)

    def on_approval(approval):
        tries.append(len(slow))
        assert len(tries) > 1

    agent = Agent("clerk", tools=[refund], skills=[Skill("slow", on_reply=on_reply)], on_approval=on_approval)
    h = await run(agent, [*"1234567890", use("refund")], settings={"retry_delay": 0.01})
    chat = h.chat()
    for _ in range(11):
        await chat.send("Hi")
    await until(lambda: len(tries) == 2)
    assert tries[1] - tries[0] <= 2


async def test_a_worker_that_lacks_the_skill_loses_nothing(run, destination):
    with Receiver() as crm:
        crm.statuses = [503] * 10_000
        agent = Agent("clerk", skills=[destination("crm", crm.url, send=["reply"])])
        h = await run(agent, ["One"], settings={"retry_delay": 0.02})
        await (chat := h.chat()).ask("Hi")
        await h.start_worker(Agent("clerk"))
        crm.statuses = []
        await status_where(chat, lambda status: status.attention)
        await h.start_worker(agent)
        await until(lambda: taken(crm))
