import json

import pytest

from tests.support.waiting import status_where, until
from wakeful.client import Chat
from wakeful.skills import messaging
from wakeful.testing import call


async def test_a_message_reaches_whom_it_can_and_the_result_says_who(team):
    await team.open("board")
    result = await team.do("team-a", "send_message", to=["team-x", "team-b", "board", " team-b"], text="Hi.")
    outcome = json.loads(result.text)
    assert outcome["delivered"] == ["team-b"]
    assert "There is no chat" in outcome["failed"]["team-x"]
    assert "You may reach: team-*" in outcome["failed"]["board"]
    [message] = await team.heard("team-b")
    assert (message.text, message.cause, message.sender.id) == ("Hi.", "message", "team-a")
    assert not await team.heard("board")

    assert (await team.do("team-a", "send_message", to=["team-x"], text="Hi.")).is_error
    assert not await team.h.chat("team-x").exists()


async def test_neither_a_message_nor_news_starts_a_deleted_chat_again(team):
    made = await team.agreements("team-a").propose("team-b", "A logo.")
    await team.hears("team-b", "agreement")
    await team.h.chat("team-b").delete()
    assert "There is no chat" in (await team.do("team-a", "send_message", to=["team-b"], text="Hi.")).text
    await team.agreements("team-a").revoke(made.id)
    assert (await team.h.client.temporal.get_workflow_handle("team-b").describe()).close_time


async def test_a_retried_call_sends_each_message_once(team, monkeypatch):
    send, sent = Chat.send, []

    async def send_and_crash_once(self, *args, **fields):
        sent.append(await send(self, *args, **fields))
        if len(sent) == 1:
            await self.reply(sent[0])
            raise ConnectionError("after the message went out")

    monkeypatch.setattr(Chat, "send", send_and_crash_once)
    assert not (await team.do("team-a", "send_message", to=["team-b"], text="Once.")).is_error
    assert len(sent) == 2
    assert len(await team.heard("team-b")) == 1


async def test_an_overlong_text_is_cut_and_a_snapshot_is_bounded(team):
    await team.do("team-a", "send_message", to=["team-b"], text="é" * 20_000)
    [message] = await team.heard("team-b")
    assert message.text == "é" * 16_000 + "\n[Cut here: 4,000 more characters.]"

    snapshot = await team.do("team-a", "read_chat", id="team-b")
    assert [each["from"] for each in json.loads(snapshot.text)["latest"]] == [
        "user",
        "assistant",
        "team-a",
        "assistant",
    ]
    assert len(snapshot.text) < 1_500
    await team.open("board")
    assert (await team.do("team-a", "read_chat", id="board")).is_error


async def test_two_agents_that_answer_each_other_are_stopped(team):
    for id in ("team-a", "team-b"):
        await team.h.chat(id).configure(max_self_wakes=2)
    other = {"team-a": "team-b", "team-b": "team-a"}
    team.react = lambda request, _: call("send_message", to=[other[request.chat_id]], text="No, you.")
    await team.do("team-a", "send_message", to=["team-b"], text="You first.")
    await status_where(team.h.chat("team-b"), lambda status: status.steering and status.state == "idle")
    assert [len(await team.heard(id)) for id in other] == [2, 2]


async def test_a_link_waits_for_a_person_and_holds_until_it_is_revoked(team):
    await team.open("legal")
    id = json.loads((await team.do("team-a", "link_chats", to="legal", reason="Contracts.")).text)["id"]
    assert (await team.do("team-a", "send_message", to=["legal"], text="Hi.")).is_error
    assert (await team.do("team-a", "approve_agreement", id=id)).is_error
    assert not await team.heard("legal")

    await team.agreements().approve(id)
    assert not (await team.do("team-a", "send_message", to=["legal"], text="Hi.")).is_error
    await until(lambda: team.heard("legal"))
    assert (await team.do("team-a", "read_chat", id="legal")).is_error

    await team.agreements().revoke(id)
    assert (await team.do("team-a", "send_message", to=["legal"], text="Hi.")).is_error


async def test_a_link_needs_no_person_only_if_both_authors_say_so(team):
    await team.open("team-c", "team-d", agent="trusting")
    for other, expected in (("team-d", ("approved", None)), ("team-a", ("proposed", "@person"))):
        id = json.loads((await team.do("team-c", "link_chats", to=other, reason="To talk.")).text)["id"]
        await team.do(other, "approve_agreement", id=id)
        link = await team.agreements().get(id)
        assert (link.state, link.awaiting) == expected
    assert not (await team.do("team-d", "send_message", to=["team-c"], text="Hi.")).is_error


def test_a_bare_string_is_not_taken_for_a_list_of_patterns():
    with pytest.raises(TypeError, match="allow is a list"):
        messaging(allow="team-*")
