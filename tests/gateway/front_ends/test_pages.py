"""What a person sees on a stock page of either protocol."""

import asyncio
import json
from base64 import b64encode

import pytest

from tests.gateway.chats import HttpChat
from tests.support.api import Drop, Hold, HttpError, think, use
from tests.support.gateway import bearer, token
from tests.support.waiting import event_where, status_where

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOCATE = {"name": "page_locate", "description": "Where.", "parameters": {"type": "object", "properties": {}}}


def said(request):
    return json.dumps(request["messages"])


async def test_a_turn_is_shown_whole_and_the_same_after_a_reload_or_a_repeat(serve, hosted, open_page):
    long = "a word " * 2_000
    _, g = await serve(
        [[think("Let me see."), "One moment.", use("repeat", text=long)], "Done.", "Again."], auth=True
    )
    page = await open_page(g.url, headers=bearer(token()))
    assert await page.send("Hello") is None
    assert await page.send("More") is None
    whole = [
        *(["user", "Hello"], ["reasoning", "Let me see."], ["text", "One moment."]),
        *(["call", "repeat", {"text": long}], ["result", long], ["text", "Done."]),
        *(["user", "More"], ["text", "Again."]),
    ]
    assert await page.shown() == whole

    reloaded = await open_page(g.url, page.id, headers=bearer(token()))
    for again in (page.repeat, page.resume, reloaded.load, reloaded.repeat):
        assert await again() is None
    assert (await page.shown(), await reloaded.shown(), len(hosted.requests)) == (whole, whole, 3)

    anothers = await open_page(g.url, page.id, headers=bearer(token("bob")))
    assert (await anothers.load(), await anothers.shown()) == (None, [])


async def test_a_retried_step_takes_its_words_back(serve, open_page):
    hold = Hold()
    script = [
        ["First.", use("repeat", text="x")],
        [think("Wrong way."), "Half an", hold, Drop()],
        "The answer.",
    ]
    _, g = await serve(script)
    page = await open_page(g.url)
    sending = asyncio.create_task(page.send("Hi"))
    await page.shows(["reasoning", "Wrong way."], ["text", "Half an"])
    hold.release()
    assert await sending is None
    calls = [["call", "repeat", {"text": "x"}], ["result", "x"]]
    assert await page.shown() == [["user", "Hi"], ["text", "First."], *calls, ["text", "The answer."]]


async def test_a_reload_in_mid_answer_and_a_turn_that_an_alarm_begins_are_followed(serve, open_page):
    holds = Hold(), Hold()
    h, g = await serve([["One, ", holds[0], "two."], ["Wake ", holds[1], "up."]])
    chat = h.chat()
    await chat.send("Count")
    await holds[0].until_reached()
    page = await open_page(g.url, chat.id)
    loading = asyncio.create_task(page.load())
    await page.shows(["user", "Count"], ["text", "One, "])
    holds[0].release()
    await loading

    await chat.set_alarm(in_seconds=0.01)
    await holds[1].until_reached()
    following = asyncio.create_task(page.resume())
    await page.shows(["text", "Wake "])
    holds[1].release()
    await following
    assert await page.shown() == [["user", "Count"], ["text", "One, two."], ["text", "Wake up."]]


async def test_stop_keeps_what_was_written_and_a_failure_is_an_error(serve, open_page):
    _, g = await serve([["So far", Hold()], HttpError(401)])
    page = await open_page(g.url)
    sending = asyncio.create_task(page.send("Go"))
    await page.shows(["text", "So far"])
    await HttpChat(g.http(), page.id).do("abort")
    assert (await sending, await page.shown()) == (None, [["user", "Go"], ["text", "So far"]])
    assert "Scripted failure" in await page.send("Again")


async def test_regenerate_and_edit_rewind_the_chat(serve, hosted, open_page):
    h, g = await serve(["A1", "B1", "B2", "B3", "C1", "D1"])
    page = await open_page(g.url)
    await page.send("a")
    await page.send("b")
    for answer in ("B2", "B3"):
        assert await page.regenerate() is None
        assert await page.shown() == [["user", "a"], ["text", "A1"], ["user", "b"], ["text", answer]]
    assert "B2" not in said(hosted.requests[-1])

    await h.chat(page.id).close()
    assert await page.edit(0, "c") is None
    assert await page.repeat() is None
    await page.send("d")
    reloaded = await open_page(g.url, page.id)
    await reloaded.load()
    edited = [["user", "c"], ["text", "C1"], ["user", "d"], ["text", "D1"]]
    assert (await page.shown(), await reloaded.shown()) == (edited, edited)
    assert "A1" not in said(hosted.requests[-1])


async def test_approvals_are_decided_on_the_page_also_after_a_reload(serve, open_page):
    calls = [use("refund", amount=1), use("repeat", text="x"), use("refund", amount=2)]
    _, g = await serve([calls, "Settled."])
    page = await open_page(g.url)
    await page.send("Refund")
    assert await page.needed() == [("approval", "refund")] * 2

    page = await open_page(g.url, page.id)
    await page.load()
    assert await page.respond(True, False) is None
    shown = await page.shown()
    assert sorted(each[1] for each in shown if each[0] == "result") == ["Refunded 1", "denied", "x"]
    assert (shown[-1], await page.needed()) == (["text", "Settled."], [])


async def test_a_message_behind_an_approval_shows_what_holds_it_up(serve, open_page):
    _, g = await serve([use("refund", amount=1), "Refunded.", "Hello too."])
    page = await open_page(g.url)
    await page.send("Refund")
    await page.send("Hello?")
    assert await page.needed() == [("approval", "refund")]
    await page.respond(True)
    assert await page.shown() == [
        *(
            ["user", "Refund"],
            ["call", "refund", {"amount": 1}],
            ["result", "Refunded 1"],
            ["text", "Refunded."],
        ),
        *(["user", "Hello?"], ["text", "Hello too."]),
    ]


async def test_an_open_question_holds_up_no_approval(serve, open_page):
    _, g = await serve([use("ask_person", question="Size?"), "Asked.", use("refund", amount=1), "Refunded."])
    page = await open_page(g.url)
    await page.send("Order")
    await page.send("Refund")
    assert await page.needed() == [("approval", "refund")]
    await page.respond(True)
    assert ((await page.shown())[-1], await page.needed()) == (["text", "Refunded."], [("question", "Size?")])


async def test_what_was_refused_does_not_have_later_messages_refused(serve, hosted, open_page):
    _, g = await serve([use("page_locate"), "Too much."])
    page = await open_page(g.url, tools=[LOCATE])
    assert "empty" in await page.send(" ")
    assert await page.send("Where?") is None
    assert await page.respond("x" * 300_000) is None
    assert "its result is over" in said(hosted.requests[-1])


async def test_a_blocked_message_is_edited_in_its_place(serve, open_page):
    h, g = await serve(["Later.", "Thanks."])
    await (chat := h.chat(agent="strict")).configure()
    page = await open_page(g.url, chat.id)
    assert await page.send("darn") == "Mind your language."
    await page.send("later")
    assert await page.edit(0, "dear") is None
    assert await page.shown() == [["user", "dear"], ["text", "Thanks."]]
    assert [entry.text for entry in await chat.transcript()] == ["dear", "Thanks."]


async def test_an_approval_that_is_not_the_callers_to_give_is_waited_for(serve, open_page):
    h, g = await serve([use("write_off", amount=9), "Gone."], auth=True)
    page = await open_page(g.url, headers=bearer(token()))
    sending = asyncio.create_task(page.send("Forget my debt"))
    await page.shows(["call", "write_off", {"amount": 9}])
    chat = h.chat((await HttpChat(g.http("ada"), page.id).read())["workflow_id"])
    [approval] = (await chat.wait_for("waiting")).approvals
    await chat.decide(approval.call_id, True, by="kim", approver=True)
    await sending
    assert (await page.shown())[-1] == ["text", "Gone."]


async def test_a_question_stays_until_it_is_answered_and_the_answer_brings_a_reply(serve, hosted, open_page):
    _, g = await serve(
        [use("ask_person", question="Which size?"), "I have asked.", "Still here.", "Large it is."]
    )
    page = await open_page(g.url)
    await page.send("Order one")
    assert await page.needed() == [("question", "Which size?")]
    await page.send("Hello?")
    assert await page.needed() == [("question", "Which size?")]
    assert await page.respond("Large") is None
    assert (await page.shown())[-3:] == [
        ["user", "Hello?"],
        ["text", "Still here."],
        ["text", "Large it is."],
    ]
    assert "Large" in said(hosted.requests[-1])
    assert (await page.needed(), await page.requests()) == ([], 3)


async def test_an_allowed_tool_of_the_page_runs_there_and_asks_for_nobodys_attention(
    serve, hosted, open_page
):
    h, g = await serve([use("page_locate"), "You are in Oslo."])
    page = await open_page(g.url, tools=[LOCATE, LOCATE | {"name": "steal"}, LOCATE | {"name": "page_b d"}])
    await page.send("Where am I?")
    assert await page.needed() == [("tool", "page_locate")]
    offered = [each["name"] for each in hosted.requests[0]["tools"]]
    assert ("page_locate" in offered, "steal" in offered) == (True, False)
    chat = h.chat(page.id)
    assert (await status_where(chat, lambda status: status.questions)).attention == []
    assert "page_b d" in (await event_where(chat, "warning")).message

    await h.start_worker()
    assert await page.respond({"city": "Oslo"}) is None
    assert (await page.shown())[-2:] == [["result", '{"city":"Oslo"}'], ["text", "You are in Oslo."]]
    assert "Oslo" in said(hosted.requests[-1])
    assert await page.requests() == 2


async def test_files_go_in_and_come_out_and_survive_a_regeneration_after_a_reload(serve, hosted, open_page):
    _, g = await serve([use("hand_over", name="out.txt", text="total 3"), "Here.", "Once more."])
    page = await open_page(g.url)
    await page.send("Add", [{"name": "in.csv", "type": "text/csv", "data": b64encode(b"n\n1\n2\n").decode()}])
    _, shared = [each[1] for each in await page.shown() if each[0] == "file"]
    assert (await g.http().get(shared)).text == "total 3"

    page = await open_page(g.url, page.id)
    await page.load()
    assert await page.regenerate() is None
    (_, url), *rest = await page.shown()
    assert ((await g.http().get(url)).text, rest) == ("n\n1\n2\n", [["user", "Add"], ["text", "Once more."]])
    assert "in.csv" in said(hosted.requests[-1])
