"""An agent that may reach every chat, serving the gateway's verified callers."""

import json

from wakeful.gateway.callers import Caller


async def chat_of(team, caller, id):
    chat = Caller(id=caller).chat(team.h.client, id, agent="open")
    await chat.ask("Hello.")
    return chat.id


async def test_another_callers_chats_and_deals_look_like_none(team):
    ada, adas_other, bob = [await chat_of(team, *each) for each in (("ada", "1"), ("ada", "2"), ("bob", "1"))]
    for tool, arguments in (
        ("send_message", {"to": [bob], "text": "Hi."}),
        ("read_chat", {"id": bob}),
        ("assign_task", {"to": bob, "description": "Count."}),
        ("propose_agreement", {"to": bob, "terms": "A logo."}),
        ("link_chats", {"to": bob, "reason": "To talk."}),
    ):
        assert "There is no chat" in (await team.do(ada, tool, **arguments)).text
    offer = json.loads((await team.do(bob, "publish_offer", terms="Audits.")).text)["id"]
    assert offer not in (await team.do(ada, "list_agreements", which="board")).text
    for tool in ("get_agreement", "claim_agreement"):
        assert "There is no agreement" in (await team.do(ada, tool, id=offer)).text
    assert not await team.heard(bob)

    sent = await team.do(ada, "send_message", to=[adas_other, "team-a"], text="Hi.")
    assert json.loads(sent.text)["failed"] == {}
    await team.agreements(ada).link(bob, "They work together.")
    assert not (await team.do(ada, "send_message", to=[bob], text="Hi.")).is_error
