"""The gateway says how each call and turn stands, with no events to go by."""

import pytest
from sqlalchemy import delete

from tests.gateway.chats import HttpChat
from tests.support.api import HttpError, use
from tests.support.waiting import until
from wakeful.store.sql.tables import events

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def standing(chat):
    ids = [entry["id"] for entry in (await chat.read("transcript"))["entries"]]
    return list((await chat.read("entry_states", entries=",".join(ids))).values())


async def calls(chat):
    return [call for entry in await standing(chat) for call in entry["calls"]]


async def until_states(chat, *wanted):
    async def check():
        return [call["state"] for call in await calls(chat)] == list(wanted)

    await until(check)


async def test_a_call_is_shown_as_what_became_of_it_however_old(serve):
    refunds = [use("refund", amount=amount) for amount in (600, 2, 3)]
    later = [use("nothing"), use("delegate", agent="scout", task="Look")]
    h, g = await serve([refunds, later, "Seen", "Done", use("refund", amount=4), HttpError(401)])
    chat, fork = HttpChat(g.http()), HttpChat(g.http())
    await chat.do("send", "first", content="Go")
    waiting = (await chat.status_where(lambda status: len(status["approvals"]) == 3))["approvals"]
    assert waiting[0]["types"] == {"amount": ["integer"]}
    edited, denied, paid = (each["call_id"] for each in waiting)
    await chat.do("decide", call_id=denied, approve=False, reason="No")
    await until_states(chat, "approval", "denied", "approval")
    await chat.http.post("/v1/chats", json={"id": fork.id, "fork_from": chat.id})
    await until_states(fork, "not_run", "not_run", "not_run")

    await chat.do("pause")
    await chat.do("decide", call_id=edited, approve=True, arguments={"amount": 120})
    await until_states(chat, "done", "denied", "approval")
    await chat.do("decide", call_id=paid, approve=True)
    await chat.do("resume")
    await chat.read("replies/first")
    await chat.do("send", "second", content="Again")
    await chat.status_where(lambda status: status["approvals"])
    await chat.do("abort")
    await chat.read("replies/second")
    await chat.ask("Once more")
    await chat.do("close")

    store = await h.client._connection.store()
    await store.database.write(lambda connection: connection.execute(delete(events)))
    found = await calls(chat)
    assert [call["state"] for call in found] == ["done", "denied", "done", "failed", "done", "not_run"]
    assert [(call["edited"], call["arguments"]) for call in found[:3:2]] == [
        (True, {"amount": 120}),
        (False, None),
    ]
    assert (found[1]["reason"], found[4]["delegations"][0].startswith("scout")) == ("No", True)
    assert [each["ends"]["outcome"] for each in await standing(chat) if each["ends"]] == [
        "completed",
        "aborted",
        "failed",
    ]
    await until_states(fork, "not_run", "not_run", "not_run")

    assert all(each["can_fork"] for each in await standing(fork))
    await chat.http.delete(chat.path)
    assert [each["can_fork"] for each in await standing(fork)] == [False, False]


async def test_only_the_chats_own_entries_have_a_standing(serve):
    _, g = await serve(auth=True)
    ada, bob = HttpChat(g.http("ada")), HttpChat(g.http("bob"))
    for chat in (ada, bob):
        await chat.ask("call whoami")
    ids = [entry["id"] for entry in (await ada.read("transcript"))["entries"]]
    assert await bob.read("entry_states", entries=",".join(ids)) == {}
