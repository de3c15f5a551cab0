"""Peers that nobody has named: new chats, open links and followers. And approvals that name their claim."""

import json

import pytest

from tests.skills.peers.conftest import TEAM, Team
from tests.support.waiting import status_where, until
from wakeful.agents import Agent
from wakeful.skills import Agreements, Refused, agreements, messaging, tasks
from wakeful.testing import ScriptedModel, call

pytestmark = pytest.mark.long

STARTS = ["analyst"]
SKILLS = [messaging(start=STARTS), tasks(start=STARTS), agreements(TEAM, person_approves_links=False)]


@pytest.fixture
async def team(run):
    """Its chats roll over at every chance."""
    made, agents = Team(), [Agent(name, skills=SKILLS) for name in ("lead", "analyst", "other")]
    agents.append(Agent("careful", skills=[agreements(TEAM)]))
    made.h = await run(
        agents, skipping=True, model=ScriptedModel(made.script), settings={"rollover_events": 1}
    )
    await made.open("team-a", "team-b", "team-c", caller="ann")
    return made


async def analysts(team):
    return [each for each in await team.h.client.chats() if each.agent == "analyst"]


async def test_a_task_starts_one_chat_though_its_worker_dies(team):
    def react(request, facts):
        return "description" in facts and call("complete_task", id=facts["id"], deliverable="Seven.")

    team.react = react
    assert (await team.do("team-a", "assign_task", to="new:analyst", description=" ")).is_error
    team.h.crash_at("after_tool", tool="assign_task")
    result = await team.do("team-a", "assign_task", to="new:analyst", description="Count.")
    [started] = await analysts(team)
    assert (started.id in result.text, started.caller, started.id[:7]) == (True, "ann", "team-a.")
    [news] = await team.hears("team-a", "task_result")
    assert "Seven." in news.text


async def test_a_started_chat_answers_its_starter_and_reaches_no_further(team):
    sent = await team.do("team-a", "send_message", to=["new:analyst", "new:other"], text="Hello.")
    [id] = json.loads(sent.text)["delivered"]
    assert list(json.loads(sent.text)["failed"]) == ["new:other"]
    await team.hears(id)
    for sender, to, fails in [
        (id, "team-a", False),
        ("team-a", id, False),
        (id, "team-b", True),
        ("team-b", id, True),
        (id, "new:analyst", True),
    ]:
        assert (await team.do(sender, "send_message", to=[to], text="Hi.")).is_error == fails, (sender, to)
    assert len(await analysts(team)) == 1
    assert "Hello." in (await team.do("team-a", "read_chat", id=id)).text


async def test_a_chat_starts_only_so_many_in_a_day(team, monkeypatch):
    monkeypatch.setattr("wakeful.skills.peers.reach.STARTS_A_DAY", 1)
    refused = []
    for hours in (23, 2, 0):
        refused.append((await team.do("team-a", "send_message", to=["new:analyst"], text="Hi.")).is_error)
        await team.h.advance(hours * 3600 + 1)
    assert refused == [False, True, False]


async def test_an_open_link_waits_for_a_person_if_the_claimants_agent_says_so(team):
    await team.open("team-d", agent="careful")
    id = json.loads((await team.do("team-a", "open_link", reason="Who reviews?")).text)["id"]
    await team.do("team-d", "claim_agreement", id=id)
    await team.hears("team-a", "agreement")
    assert json.loads((await team.do("team-a", "approve_agreement", id=id)).text)["awaiting"] == "@person"


async def test_a_claimant_cannot_bring_in_a_follower_who_would_see_later_claims(team):
    id = (await team.agreements("team-a").broadcast("Paint.", audience=TEAM)).id
    await team.agreements("team-b").claim(id)
    with pytest.raises(Refused, match="cannot share"):
        await team.agreements("team-b").share(id, "team-c")


async def test_an_erased_follower_leaves_others_agreements_as_they_were(run):
    h = await run(Agent("a", skills=[agreements()]), model=ScriptedModel(lambda _: "Noted."))
    one, other, follower = h.chat(), h.chat(), h.chat(caller="eve")
    for chat in (one, other, follower):
        await chat.ask("Hello.")
    buyer = Agreements(h.client, party=one.id)
    live, ended = [(await buyer.propose(other.id, terms)).id for terms in ("A logo.", "A song.")]
    for id in (live, ended):
        await buyer.share(id, follower.id)
        await Agreements(h.client, party=follower.id).follow(id)
    await buyer.revoke(ended)
    await h.client.erase("eve")
    left = [await buyer.get(id) for id in (live, ended)]
    assert [(each.state, each.shared_with, each.followers) for each in left] == [
        ("proposed", [], []),
        ("revoked", [], []),
    ]
    for folder in ("live", "shared"):
        assert await h.client.records.read(f"{folder}-agreements/{follower.id}") == {}


async def test_an_open_link_is_claimed_approved_and_carries_messages(team):
    team.h.crash_at("after_tool", tool="open_link")
    id = json.loads((await team.do("team-a", "open_link", reason="Who reviews?")).text)["id"]
    assert (await team.do("team-b", "list_agreements", which="board")).text.count(id) == 1
    await team.do("team-b", "claim_agreement", id=id)
    assert "Another chat has claimed it" in (await team.do("team-c", "claim_agreement", id=id)).text
    assert (await team.do("team-b", "send_message", to=["team-a"], text="Me.")).is_error

    await team.do("team-a", "reject_agreement", id=id, reason="Not you.")
    await team.do("team-c", "claim_agreement", id=id)
    await team.do("team-a", "approve_agreement", id=id, claim=2)
    assert not (await team.do("team-c", "send_message", to=["team-a"], text="Me.")).is_error
    assert (await team.do("team-b", "send_message", to=["team-a"], text="Me.")).is_error


async def test_a_follower_hears_of_each_change_and_can_make_none(team):
    buyer, provider = team.agreements("team-a"), team.agreements("team-b")
    id = (await buyer.propose("team-b", "A logo.")).id
    assert (await team.do("team-c", "follow_agreement", id=id)).is_error
    team.h.crash_at("after_tool", tool="share_agreement")
    await team.do("team-a", "share_agreement", id=id, to="team-c")
    await team.hears("team-c", "followed_agreement")
    await team.do("team-c", "follow_agreement", id=id)
    assert "Allowed acts: unfollow" in (await team.do("team-c", "revoke_agreement", id=id, reason="No.")).text
    await provider.approve(id)
    await team.hears("team-c", "followed_agreement", 2)
    await team.do("team-c", "follow_agreement", id=id, stop=True)
    await provider.fulfil(id, "Here.")
    await until(lambda: team.heard("team-a", "agreement"))
    heard = await team.heard("team-c", "followed_agreement")
    assert [each.properties["followed_agreement"]["act"] for each in heard] == ["share", "approve"]


async def test_an_approval_in_a_later_turn_is_of_the_claim_that_was_last_heard_of(team):
    id = (await team.agreements("team-a").broadcast("Paint.", audience=TEAM)).id
    await team.agreements("team-b").claim(id, "At 5.")
    await team.hears("team-a", "agreement", 2)
    await (chat := team.h.chat("team-a")).pause()
    asked = await chat.send(json.dumps({"tool": "approve_agreement", "arguments": {"id": id}}))
    await team.agreements("team-b").revoke(id)
    await team.agreements("team-c").claim(id, "At 500.")
    await chat.resume()
    await chat.reply(asked)
    assert (await team.agreements().get(id)).state == "proposed"


async def test_an_approval_never_lands_on_a_later_claim(team):
    """The model answers the news of one claim, and by then there is another."""
    buyer, first, second = map(team.agreements, ("team-a", "team-b", "team-c"))
    id = (await buyer.broadcast("Paint.", audience=TEAM)).id
    chat = team.h.chat("team-a")
    await team.hears("team-a", "agreement")
    await chat.pause()
    await first.claim(id, "At 5.")
    await first.revoke(id)
    await second.claim(id, "At 500.")
    with pytest.raises(Refused, match="now at claim 2, not 1"):
        await buyer.approve(id, claim=1)

    team.react = lambda request, facts: facts.get("terms") == "At 5." and call("approve_agreement", id=id)
    await status_where(chat, lambda status: status.queued == 3)
    await chat.resume()
    await chat.wait_until_idle()
    [result] = [r for entry in await chat.transcript() if entry.kind == "results" for r in entry.results]
    assert ("now at claim 2, not 1" in result.text, (await buyer.get(id)).state) == (True, "proposed")
