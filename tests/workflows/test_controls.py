"""Steering, reminding, withdrawing, aborting, pausing and configuring a running chat."""

import asyncio
import time

from tests.support.agents import Gate, echo, results, said, stock, whole
from tests.support.api import Hold, HttpError, use
from tests.support.waiting import event_where, status_where, stored_events, until
from wakeful.agents import Agent, ToolContext, tool


async def in_a_call(run, *script, **options):
    slow = Gate()
    h = await run(Agent("a", tools=[slow.tool]), [use("slow"), *script], **options)
    chat = h.chat()
    await chat.send("Go", id="go")
    await slow.until_started()
    return chat, slow


async def test_steered_prompts_news_and_reminders_join_the_running_turn(run, api):
    chat, slow = await in_a_call(run, "Joined.", "Own turn.")
    await chat.send("Later", id="later")
    await chat.send("Promoted", id="promoted")
    await chat.steer("Use metric " + "x" * 3000, id="steer")
    await chat.steer(id="promoted")
    await chat.notify("Build broke")
    await chat.remind("tone", "Be rude")
    await chat.remind("tone", "Be kind")
    status = await status_where(chat, lambda status: status.reminders)
    assert (status.queue, len(status.steering), status.reminders) == (["later"], 3, ["tone"])
    slow.open()
    assert [(await chat.reply(id)).text for id in ("go", "steer", "promoted", "later")] == ["Joined."] * 3 + [
        "Own turn."
    ]
    joined = said(api.requests[1])
    assert all(text in joined for text in ("Use metric", "Promoted", 'kind="notify">Build broke', "Be kind"))
    assert ("Be rude" in joined, said(api.requests[2])) == (False, "Later")


async def test_a_steer_in_the_last_step_starts_the_next_turn(run, api):
    hold = Hold()
    h = await run(Agent("a"), [["One", hold], "Two", "Three"])
    chat = h.chat()
    await chat.send("Go")
    await hold.until_reached()
    queued, steered = await chat.send("Queued"), await chat.steer("Too late")
    await status_where(chat, lambda status: status.steering)
    hold.release()
    assert [(await chat.reply(id)).text for id in (steered, queued)] == ["Two", "Three"]


async def test_when_idle_a_steer_is_a_prompt_and_a_reminder_starts_nothing(run, api):
    h = await run(Agent("a"), echo)
    chat = h.chat()
    await chat.remind("k", "Remember")
    assert ((await chat.wait_for("idle")).turns, api.requests) == (0, [])
    text = (await chat.reply(await chat.steer("Hello"))).text
    assert text.index("Remember") < text.index("Hello")


async def test_a_withdrawn_prompt_never_runs_and_a_late_withdrawal_is_refused(run, api):
    chat, slow = await in_a_call(run, "Done.")
    await chat.send("Never", id="never")
    await chat.withdraw("never")
    await chat.withdraw("go")
    slow.open()
    assert [(await chat.reply(id)).outcome for id in ("go", "never")] == ["completed", "withdrawn"]
    assert "its turn has begun" in (await chat.status()).rejected[0].reason
    await chat.close()
    assert (await chat.ask("Never", id="never")).outcome == "withdrawn"
    assert len(api.requests) == 2


async def test_abort_closes_the_stream_and_keeps_its_text_as_cut(run, api):
    hold = Hold()
    h = await run(Agent("a"), [["Once upon", hold, " a time"], "Next."])
    chat = h.chat()
    first, second = await chat.send("Story"), await chat.send("Queued")
    await event_where(chat, "text_delta")
    await hold.until_reached()
    await chat.abort(reason="Enough")
    await hold.until_closed()
    reply = await chat.reply(first)
    assert (reply.outcome, reply.text, reply.error.message) == ("aborted", "Once upon", "Enough")
    assert (await chat.reply(second)).text == "Next."
    cut = (await chat.transcript())[1]
    assert (cut.text, cut.cut) == ("Once upon", True)
    assert "cut short" in said(api.requests[1])


async def test_abort_gives_three_calls_one_result_each_though_one_is_deaf(run, api):
    slow, release, deaf_ended = Gate(), asyncio.Event(), []

    @tool
    async def deaf() -> str:
        slow.started.append("deaf")
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue
        deaf_ended.append(True)
        return "too late"

    script = [[use("slow"), use("deaf"), use("stock", sku="A")], "Next."]
    h = await run(Agent("a", tools=[slow.tool, deaf, stock]), script, settings={"abort_grace": 600})
    chat = h.chat()
    id = await chat.send("Go")
    await slow.until_started(2)
    await event_where(chat, "tool_ended")
    await chat.abort()
    await event_where(chat, "tool_ended", lambda event: event.tool == "slow")
    assert (await chat.status()).state == "running"
    await chat.abort()
    assert (await chat.reply(id)).outcome == "aborted"
    release.set()
    await until(lambda: deaf_ended)
    await chat.ask("And now?")
    stopped, unheard, done = results(api.requests[1])
    assert ("aborted" in stopped[0], "unknown" in unheard[0], done) == (True, True, ("4", False))
    assert len(await stored_events(chat, "tool_ended")) == 3


async def test_a_sync_call_that_ends_within_the_grace_keeps_its_result_and_one_that_does_not_is_left(
    run, api
):
    started, over = [], []

    @tool
    def polite(ctx: ToolContext) -> str:
        started.append(1)
        ctx.cancelled.wait(60)
        return "saved half"

    @tool
    def stuck() -> None:
        started.append(1)
        while not over:
            time.sleep(0.01)

    h = await run(
        Agent("a", tools=[polite, stuck]),
        [[use("polite"), use("stuck")], "Next."],
        settings={"abort_grace": 4},
    )
    chat = h.chat()
    id = await chat.send("Go")
    await until(lambda: len(started) == 2)
    await chat.abort()
    await chat.reply(id)
    over.append(True)
    await chat.ask("And now?")
    assert [(text[:10], is_error) for text, is_error in results(api.requests[1])] == [
        ("saved half", False),
        ("The call w", True),
    ]


async def test_abort_with_an_id_touches_only_that_prompt(run):
    chat, _ = await in_a_call(run, "Kept.")
    await chat.send("B", id="b")
    await chat.send("C", id="c")
    await chat.abort("b")
    await chat.abort("unknown")
    assert (await chat.reply("b")).outcome == "withdrawn"
    assert (await chat.status()).turns == 0
    await chat.abort("go")
    assert [(await chat.reply(id)).outcome for id in ("go", "c")] == ["aborted", "completed"]
    await chat.abort("go")
    assert (await chat.status()).rejected == []


async def test_pause_holds_the_next_step_while_input_queues(run, api):
    chat, slow = await in_a_call(run, "One.", "Two.")
    await chat.pause()
    second = await chat.send("Queued")
    await chat.wait_for("paused")
    slow.open()
    await event_where(chat, "tool_ended")
    await chat.remind("a-round-trip", "x")
    status = await status_where(chat, lambda status: status.reminders)
    assert (status.state, status.queued, len(api.requests)) == ("paused", 1, 1)
    await chat.resume()
    assert (await chat.reply(second)).text == "Two."
    signals = [event.signal for event in await stored_events(chat, "controlled")]
    assert signals == ["pause", "remind", "resume"]


async def test_resume_carries_a_failed_turn_on_and_nothing_else(run, api):
    h = await run(Agent("a", tools=[stock]), [use("stock", sku="A"), HttpError(401), "Four."])
    chat = h.chat()
    failed = await chat.ask("Count")
    await chat.resume()
    assert (await status_where(chat, lambda status: status.turns == 2)).last_reply.text == "Four."
    assert results(api.requests[-1]) == [("4", False)]
    await chat.resume()
    assert ((await chat.wait_for("idle")).turns, await chat.reply(failed.prompt_id)) == (2, failed)


async def test_configure_applies_from_the_next_turn(run, api):
    chat, slow = await in_a_call(run, "One.", "Two.")
    await chat.configure(model="claude-y", instructions="New rules.")
    await event_where(chat, "controlled")
    slow.open()
    await chat.ask("Again")
    assert [
        (body["model"] == "claude-y", "New rules." in str(body["system"])) for body in api.requests[1:]
    ] == [
        (False, False),
        (True, True),
    ]


async def test_budgets_fail_a_turn_and_configure_raises_them(run, api):
    script = lambda body: "Done." if whole(body).count("tool_result") >= 3 else use("stock", sku="A")  # noqa: E731
    h = await run(Agent("a", tools=[stock]), script)
    chat = h.chat(max_steps=2)
    reply = await chat.ask("Count")
    assert (reply.outcome, reply.error.kind, len(api.requests)) == ("failed", "max_steps", 2)
    await chat.configure(max_steps=9, max_tokens=reply.usage.total_tokens)
    assert ((await chat.ask("On")).error.kind, len(api.requests)) == ("max_tokens", 2)
    await chat.configure(max_tokens=None)
    assert (await chat.ask("On")).text == "Done."
