import asyncio
import json
from contextlib import suppress
from datetime import timedelta

import pytest

from examples import marketplace
from tests.support.histories import runs
from tests.support.waiting import until
from wakeful.agents import Agent
from wakeful.client import InvalidInput, attachment
from wakeful.skills import Agreements, Refused, agreements
from wakeful.testing import ScriptedModel, call

pytestmark = pytest.mark.long


async def state_becomes(team, id, state):
    async def check():
        return (await team.agreements().get(id)).state == state

    await until(check)


async def test_the_marketplace_delivers_three_tasks_over_90_days(run):
    model = ScriptedModel(marketplace.script)
    h = await run([marketplace.buyer, marketplace.provider], skipping=True, model=model)
    agreement, reports = await marketplace.trade(h)
    assert [change.act for change in agreement.changes] == [
        "broadcast",
        "claim",
        "counter",
        "approve",
        "fulfil",
    ]
    assert agreement.terms == "Three monthly reports, at 80 each."
    assert [((task.ended_at - agreement.created_at).days, task.deliverable) for task in reports] == [
        (30 * n, f"Report {n}. Prices are steady.") for n in (1, 2, 3)
    ]
    [loser] = {"provider-a", "provider-b"} - {agreement.provider}
    [result] = [
        r for entry in await h.chat(loser).transcript() if entry.kind == "results" for r in entry.results
    ]
    assert result.is_error
    assert "Another chat has claimed it" in result.text


async def test_of_many_claims_at_once_one_wins(run):
    h = await run(Agent("bidder", skills=[agreements()]), model=ScriptedModel(lambda _: "Noted."))
    bidders = [h.chat() for _ in range(14)]  # More than Temporal's ten updates in flight.
    await asyncio.gather(*(chat.pause() for chat in bidders))
    request = await Agreements(h.client).broadcast("Paint the fence.", audience=["chat-*"])

    async def claim(chat):
        with suppress(Refused):
            await Agreements(h.client, party=chat.id).claim(request.id)
            return chat.id

    winners = [id for id in await asyncio.gather(*map(claim, bidders)) if id]
    assert winners == [(await Agreements(h.client).get(request.id)).provider]


async def test_each_change_wakes_the_other_party_and_approval_starts_the_provider(team):
    made = await team.do(
        "team-a", "propose_agreement", to="team-b", terms="A logo.", attachments={"Brief": "Blue."}
    )
    id = json.loads(made.text)["id"]
    await team.hears("team-b", "agreement")
    shown = json.loads((await team.do("team-b", "get_agreement", id=id)).text)
    assert shown["allowed_acts"] == ["approve", "reject", "counter", "attach", "share", "revoke"]
    brief = await team.do("team-b", "read_attachment", id=id, attachment_id=shown["attachments"][0]["id"])
    assert brief.content[0]["source"]["data"] == "Blue."

    await team.do("team-b", "approve_agreement", id=id)
    assert "do the work now" in (await team.hears("team-b", "agreement", 2))[-1].text
    await team.do("team-b", "fulfil_agreement", id=id, deliverable="A blue logo.")
    for chat, states in (("team-a", ["approved", "fulfilled"]), ("team-b", ["proposed", "approved"])):
        assert [each.properties["agreement"]["state"] for each in await team.heard(chat)] == states


async def test_an_illegal_act_is_an_error_that_names_the_allowed_ones(team):
    await team.open("team-c", "board")
    made = await team.agreements("team-a").propose("team-b", "Secret terms.")
    own = await team.do("team-a", "approve_agreement", id=made.id)
    assert own.is_error
    assert "Allowed acts: attach, share, revoke." in own.text
    for tool in ("approve_agreement", "claim_agreement", "get_agreement"):
        stranger = await team.do("team-c", tool, id=made.id)
        assert stranger.is_error
        assert "Allowed acts: none." in stranger.text
        assert "Secret" not in stranger.text
    assert (await team.do("team-a", "propose_agreement", to="board", terms="Anything.")).is_error
    assert "There is no agreement" in (await team.do("team-a", "approve_agreement", id="7\x00")).text
    with pytest.raises(InvalidInput, match="attachment"):
        await team.agreements("team-b").counter(made.id, "x" * 8_001)
    assert await team.agreements().list(ended=True) == [made]


async def test_an_offer_stays_open_and_each_claim_makes_an_agreement(team):
    await team.open("team-c", "outsider")
    made = await team.do("team-a", "publish_offer", terms="Audits, at 5.", standing=True)
    id = json.loads(made.text)["id"]
    assert [
        each["id"] for each in json.loads((await team.do("team-b", "list_agreements", which="board")).text)
    ] == [id]
    assert await team.agreements("outsider").board() == []
    assert (await team.do("outsider", "claim_agreement", id=id)).is_error
    for chat in ("team-b", "team-c"):
        claim = json.loads((await team.do(chat, "claim_agreement", id=id)).text)
        assert (claim["buyer"], claim["awaiting"], claim["standing"]) == (chat, "team-a", True)
    assert (await team.agreements().get(id)).state == "open"
    await team.hears("team-a", "agreement", 2)


async def test_expiry_ends_the_tasks_and_the_parts_under_an_agreement(team):
    await team.open("team-c")
    await team.h.chat("team-b").pause()
    whole = await team.agreements().propose("team-b", "Upkeep.", standing=True, expires_in="P10D")
    with pytest.raises(Refused, match="cannot assign"):
        await team.tasks().assign("team-b", "Mow.", agreement=whole.id)
    await team.agreements("team-b").approve(whole.id)
    part = await team.agreements("team-b").pass_on(whole.id, "team-c", "The hedges.")
    task = await team.tasks().assign("team-b", "Mow.", agreement=whole.id, within="P20D")
    await team.hears("team-c", "agreement")

    await team.h.advance(timedelta(days=11))
    assert (await team.tasks().wait(task.id)).reason == "Its agreement ended."
    await state_becomes(team, whole.id, "expired")
    await state_becomes(team, part.id, "revoked")
    assert await team.agreements().list() == []


async def test_a_long_negotiation_rolls_over_and_a_repeated_act_counts_once(team):
    for id in ("team-a", "team-b"):
        await team.h.chat(id).pause()
    plan = attachment(b"x" * 3_000_000, title="Plan")
    made = await team.agreements("team-a").propose("team-b", "At 0.", attachments=[plan])
    for price in range(1, 21):
        await team.agreements("team-b" if price % 2 else "team-a").counter(
            made.id, f"At {price}.", key=str(price)
        )
    again = await team.agreements("team-b").counter(made.id, "At 1.", key="1")
    assert (again.terms, again.awaiting) == ("At 20.", "team-b")
    assert await team.agreements("team-b").attachment(made.id, again.attachments[0].id) == plan
    assert len(await runs(team.h.client.temporal, f"wakeful-{made.id}")) > 1

    for _ in range(2):  # The second meets a workflow that has completed.
        assert (await team.agreements("team-b").reject(made.id, key="no")).state == "rejected"


async def test_a_claim_cannot_take_an_offer_past_the_limit_of_attachments(team):
    pages = [attachment(f"Page {n}.".encode(), title=str(n)) for n in range(21)]
    offer = await team.agreements("team-a").offer("Audits.", audience=["team-*"], attachments=pages[:20])
    with pytest.raises(Refused, match="at most 20 attachments"):
        await team.agreements("team-b").claim(offer.id, attachments=pages[20:])
    assert await team.agreements("team-b").list() == []


async def test_a_parked_flow_does_its_task_and_its_approved_agreement_and_parks_again(team):
    await team.open("desk", agent="parked")

    def work(request, facts):
        if request.chat_id != "desk":
            return None
        name = "complete_task" if "description" in facts else "fulfil_agreement"
        return call(name, id=facts["id"], deliverable="42")

    team.react = work
    task = await team.tasks("team-a").assign("desk", "Count.")
    assert (await team.tasks().wait(task.id)).deliverable == "42"
    made = await team.agreements("desk").propose("team-a", "A logo.", role="provider")
    await team.do("team-a", "approve_agreement", id=made.id)
    await state_becomes(team, made.id, "fulfilled")
    await team.h.chat("desk").wait_until_idle(60)
    assert (await team.h.chat("desk").skill_state("flow"))["state"] == "idle"
