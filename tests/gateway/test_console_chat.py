"""A chat's page never misleads: each act happens once, and each state is the true one."""

import asyncio
import re

import pytest
from playwright.async_api import expect
from sqlalchemy import delete

from tests.gateway.browser import press, visit, write
from tests.gateway.chats import PIXEL, new_id
from tests.support.api import Answer, HttpError, use
from tests.support.waiting import event_where, status_where, stored_events
from wakeful.store.sql.tables import events

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.long]

FILE = {"name": "a.png", "mimeType": "image/png", "buffer": PIXEL}


def marks(page):
    return page.locator(".call .mark")


async def test_edits_are_kept_checked_and_shown_and_a_double_click_pays_once(serve, page):
    h, g = await serve([[use("refund", amount=amount) for amount in (1, 2, 600)], "Paid"])
    chat = h.chat()
    await chat.send("Refund me")
    await visit(page, g, chat)
    amount = page.get_by_label("amount").nth(2)
    await amount.fill("120.5")
    await page.set_input_files("[type=file]", FILE)
    await page.get_by_role("link", name="New chat").click()
    await visit(page, g, chat)
    await expect(amount).to_have_value("120.5")
    await expect(page.locator(".composer .chip")).to_have_text(re.compile("a.png"))
    await press(page, "Approve")
    await expect(page.locator(".approval").last).to_contain_text("amount must be a whole number")

    await amount.fill("120")
    await page.get_by_role("button", name="Approve").last.click()
    await expect(page.locator(".approval")).to_have_count(2)
    # The second click of a double click, on the card that has taken the place of the last.
    await page.get_by_role("button", name="Approve").last.hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await page.get_by_role("button", name="Deny").first.press("Enter")
    await expect(marks(page)).to_have_text(["denied", "needs approval", "edited"])
    # Marks come from events and cards from the status, so either can be the first to change.
    await expect(page.locator(".approval")).to_have_count(1)
    await expect(page.locator(".approval")).to_be_focused()
    await expect(page.locator(".call .gist").last).to_have_text("amount 120")
    assert [each.approve for each in await stored_events(chat, "approval_decided")] == [True, False]

    await press(page, "Pause")
    await expect(page.locator("main .state")).to_have_text("paused")
    await press(page, "Approve")
    await expect(marks(page)).to_have_text(["denied", "", "edited"])
    await expect(page.locator(".call").nth(1)).to_have_attribute("data-state", "done")
    await press(page, "Fork")
    await expect(marks(page)).to_have_text(["did not run"] * 3)


async def test_with_no_worker_a_decision_and_a_message_show_as_recorded(serve, page):
    h, g = await serve([use("refund", amount=1), "Paid", "Heard"], backend_timeout=10)
    chat = h.chat()
    await chat.send("Refund me")
    await visit(page, g, chat)
    await expect(page.locator(".approval")).to_be_visible()
    await h.stop_worker()
    try:
        await press(page, "Approve")
        await expect(page.locator(".approval")).to_contain_text("Approved. Recorded, waiting for a worker")
        await expect(page.get_by_role("button", name="Deny")).to_be_disabled()
        await write(page, "Thanks")
        await page.reload()
        await expect(page.locator(".queue li")).to_have_text(["Recorded, waiting for a workerThanks"])
    finally:
        await h.start_worker()
    await expect(page.locator(".markdown")).to_have_text(["Paid", "Heard"])
    await expect(page.locator(".queue li")).to_have_count(0)


async def test_new_chat_keeps_what_was_typed_and_says_why_a_message_was_not_taken(serve, page):
    h, g = await serve()
    taken, box = h.chat(), page.get_by_role("textbox", name="Message")
    await taken.ask("Hi")
    await page.goto(g.url)
    await page.get_by_text("Settings").click()
    for label, value in {
        "Chat id": taken.id,
        "Agent": "strict",
        "Idle timeout": "10m",
        "Message": "darn it",
    }.items():
        await page.get_by_role("textbox", name=label, exact=True).fill(value)
    await page.reload()
    await press(page, "Send")
    await expect(page.get_by_text("already. Open it from the list")).to_be_visible()

    await page.get_by_label("Chat id").fill("..")
    await page.set_input_files(
        "[type=file]", {"name": "a.bin", "mimeType": "application/zip", "buffer": b"PK\3\4"}
    )
    await press(page, "Send")
    await expect(page.locator(".composer .problem")).to_contain_text("a.bin")
    assert not await h.chat("..").exists()
    await press(page, "Remove a.bin")
    await page.set_input_files("[type=file]", FILE)
    await press(page, "Send")
    await expect(page.locator(".queue li")).to_have_text([re.compile("Not takendarn it.*Mind your language")])
    await press(page, "Edit")
    await expect(box).to_have_value("darn it")
    await write(page, "مرحبا!")
    await expect(page.locator(".bubble .plain")).to_have_css("direction", "rtl")

    await press(page, "Settings")
    await expect(page.get_by_label("Idle timeout")).to_have_value("600")
    await page.get_by_label("Wake budget").last.fill("7")
    await press(page, "Save")
    await status_where(h.chat(".."), lambda status: status.max_self_wakes == 7)

    await page.get_by_role("link", name="New chat").click()
    await page.get_by_label("Agent", exact=True).fill("clrk")
    await box.fill("To nobody")
    await box.press("Enter")
    await expect(page.locator(".queue li")).to_have_text([re.compile('To nobody.*No agent named "clrk"')])


async def test_a_slow_send_shows_and_does_not_take_the_page_along_when_it_ends(serve, page):
    h, g = await serve()
    other, arrives = h.chat(), asyncio.Event()
    await other.ask("Hi")

    async def slowly(route):
        if route.request.method == "POST":
            await arrives.wait()
        await route.continue_()

    await page.route("**/v1/chats?*", slowly)
    await page.goto(g.url)
    await page.get_by_role("textbox", name="Message").fill("Slow")
    await press(page, "Send")
    await expect(page.get_by_text("Sending…")).to_be_visible()
    await visit(page, g, other)
    arrives.set()
    await expect(page.locator("nav .chat")).to_have_count(2)
    await expect(page.locator("h1")).to_have_text(other.id)
    await page.get_by_role("link", name="New chat").click()
    await expect(page.get_by_role("textbox", name="Message")).to_have_value("")


async def test_old_endings_and_links_show_with_no_events_and_only_what_works_is_offered(serve, page):
    cut = Answer("Half a sen", stop_reason="max_tokens")
    h, g = await serve(
        [use("delegate", agent="scout", task="Look"), "Seen", cut, HttpError(401), HttpError(401)]
    )
    chat, carry_on = h.chat(), page.get_by_role("button", name="Carry on")
    for text in ("one", "two", "three"):
        await chat.ask(text)
    store = await h.client._connection.store()
    await store.database.write(lambda connection: connection.execute(delete(events)))
    await visit(page, g, chat)
    notices = [re.compile("output limit"), re.compile("Turn failed"), re.compile("Turn failed")]
    await expect(page.locator(".notice")).to_have_text(notices)
    await page.locator(".call summary").click()
    await expect(page.get_by_role("link", name="Open the delegation")).to_be_visible()

    await expect(carry_on).to_have_count(1)
    await chat.pause()
    await expect(carry_on).to_have_count(0)
    await chat.resume()
    await expect(carry_on).to_have_count(1)
    await chat.rewind(2)
    await expect(page.locator(".notice")).to_have_text(notices[:2])
    await expect(carry_on).to_have_count(0)
    await chat.close()
    await expect(page.get_by_role("button", name="Rewind to here")).to_have_count(0)

    fork = h.chat(new_id(), fork_from=chat.id)
    await fork.pause()
    await fork.wait_for("paused")
    await chat.delete()
    await visit(page, g, fork)
    await expect(page.locator(".turn-actions")).to_contain_text(["Turn 2 of deleted-"])
    await expect(page.get_by_role("button", name="Fork from here")).to_have_count(0)
    await fork.delete()
    await expect(page.locator("main")).to_have_text(re.compile("This chat has been deleted.$"))


async def test_a_branch_that_a_rewind_has_left_can_be_switched_to(serve, page):
    h, g = await serve()
    await (chat := h.chat()).ask("<b>one</b>")
    await visit(page, g, chat)
    await expect(page.locator(".bubble")).to_have_text(["<b>one</b>"])
    await chat.rewind(0)
    await chat.ask("other")
    await expect(page.locator(".bubble")).to_have_text(["other"])
    await expect(page.locator(".details")).to_contain_text("Echo: <b>one</b>")
    await press(page, "Switch to branch 1")
    await press(page, "Switch")
    await expect(page.locator(".bubble")).to_have_text(["<b>one</b>"])
    await expect(page.get_by_role("button", name="Switch to branch 2")).to_be_visible()


async def test_a_refusal_that_comes_while_the_page_loads_is_shown(serve, page):
    h, g = await serve()
    chat = h.chat(agent="strict")
    await chat.pause()
    await chat.wait_for("paused")
    await visit(page, g, chat)
    await write(page, "darn it")
    await status_where(chat, lambda status: status.queue)

    async def refuse_first(route):
        """Let the page read the status first, and then give it a cursor that is past the refusal."""
        await expect(page.locator(".queue li")).to_contain_text("Queued")
        await chat.resume()
        await event_where(chat, "state_changed", lambda event: event.state == "idle", after=cursor)
        await route.continue_()

    cursor = await chat.cursor()
    await page.goto("about:blank")
    await page.route("**/transcript?*", refuse_first, times=1)
    await visit(page, g, chat)
    # Less than the 30 s after which the page would ask a paused chat again by itself.
    await expect(page.locator(".queue li")).to_contain_text("Mind your language", timeout=25_000)
