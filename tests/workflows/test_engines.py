"""An engine produces each turn, and all the rest of a chat works around it."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from tests.support.histories import runs
from tests.support.waiting import event_where, status_where, stored_events, until
from wakeful.agents import Agent, Compaction, Limits, Skill
from wakeful.models import ModelError, Price
from wakeful.protocol import Usage
from wakeful.testing import harness

PRICES = {"own": Price(input=1, output=1)}
A_DOLLAR = Usage(input_tokens=1_000_000)


async def streamed(chat):
    """The text that a subscriber is left with."""
    text = ""
    for event in await stored_events(chat, "text_delta", "reset"):
        text = "" if event.type == "reset" else text + event.text
    return text


async def test_it_gets_the_turn_streams_and_is_woken_by_its_alarm(run):
    given = []

    async def engine(ctx, turn):
        given.append(turn)
        ctx.think("Hm.")
        for word in ("Turn ", str(ctx.turn)):
            ctx.write(word)
        if ctx.cause == "prompt":
            ctx.set_alarm(in_seconds=3600, message="Look again.")

    h = await run(Agent("a", instructions="Be kind.", engine=engine), skipping=True, model=None)
    chat = h.chat(context={"policy": "No refunds."})
    assert (await chat.ask("Hello")).text == await streamed(chat) == "Turn 1"
    assert [each.text for each in await stored_events(chat, "thinking_delta")] == ["Hm."]
    await h.advance(timedelta(hours=2))
    assert (await chat.wait_until_idle()).last_reply.text == "Turn 2"
    first, second = given
    assert (first.text, first.history, "Look again." in second.text) == ("Hello", [], True)
    assert [each["content"][0]["text"] for each in second.history] == ["Hello", "Turn 1"]
    assert ("Be kind." in first.system, "No refunds." in first.system) == (True, True)


@pytest.mark.parametrize("model", [None, "the stand-in"])
async def test_a_dead_workers_turn_runs_again_whole_and_its_effects_count_once(run, api, model):
    began = []

    async def engine(ctx, turn):
        began.append(turn.text)
        ctx.state.set("turns", await ctx.state.get("turns", 0) + 1)
        ctx.set_alarm(in_seconds=3600)
        ctx.write(f"Try {len(began)}.")
        if len(began) == 1:
            await asyncio.Event().wait()

    settings = {"rollover_events": 1, "drain_seconds": 0, "heartbeat_timeout": 1}
    h = await run(Agent("a", engine=engine), settings=settings, model=model and api.model())
    id = await (chat := h.chat()).send("Go")
    await event_where(chat, "text_delta")
    await h.start_worker()
    assert (await chat.reply(id)).text == await streamed(chat) == "Try 2."
    assert (began, len((await chat.status()).alarms)) == (["Go", "Go"], 1)
    assert (await chat.ask("Again")).text == "Try 3."
    assert len(await runs(h.client.temporal, chat.id)) > 1
    assert not api.requests


async def test_an_abort_cancels_it_and_keeps_its_text_and_cost(run):
    async def engine(ctx, turn):
        ctx.write("Half")
        ctx.set_alarm(in_seconds=60)
        try:
            await asyncio.Event().wait()
        finally:
            ctx.record_usage("own", A_DOLLAR)

    h = await run(Agent("a", engine=engine, prices=PRICES), model=None)
    id = await (chat := h.chat()).send("Go")
    await event_where(chat, "text_delta")
    await chat.abort()
    assert (await chat.reply(id)).outcome == "aborted"
    answer = (await chat.transcript())[1]
    assert (answer.text, answer.cut, (await chat.status()).alarms) == ("Half", True, [])
    [cost] = await until(h.client.costs)
    assert cost.usage.cost == 1


async def test_one_that_raises_fails_its_turn_alone_and_asks_for_attention(run):
    async def engine(ctx, turn):
        ctx.write("Begun. ")
        ctx.set_alarm(in_seconds=60)
        return str(1 / int(turn.text))

    chat = (await run(Agent("a", engine=engine), model=None)).chat()
    reply = await chat.ask("0")
    assert (reply.error.kind, "ZeroDivisionError" in reply.error.message) == ("engine_failed", True)
    status = await status_where(chat, lambda status: status.attention)
    assert (status.alarms, await streamed(chat)) == ([], "")
    assert (await chat.ask("4")).text == await streamed(chat) == "0.25"


async def test_a_cap_on_money_holds_it_up(run):
    async def engine(ctx, turn):
        ctx.record_usage("own", A_DOLLAR)
        return "Spent."

    agent = Agent("a", engine=engine, prices=PRICES, limits=Limits(max_cost_per_day=1))
    chat = (await run(agent, model=None)).chat()
    assert (await chat.ask("One")).usage.cost == 1
    await chat.send("Two")
    status = await status_where(chat, lambda status: status.attention)
    assert (status.state, status.turns) == ("waiting", 1)


async def test_its_answer_is_checked_against_the_schema(run):
    class Count(BaseModel):
        units: int

    async def engine(ctx, turn):
        return Count(units=7) if turn.text.endswith("Count.") else "Seven."

    chat = (await run(Agent("a", engine=engine), model=None)).chat()
    assert await chat.ask("Count.", output=Count) == Count(units=7)
    reply = await chat.ask("Say.", output_schema=Count.model_json_schema())
    assert reply.error.kind == "invalid_output"


async def test_it_delegates_hands_off_and_is_handed_to(run):
    async def engine(ctx, turn):
        if ctx.cause == "job":
            ctx.hand_off("plain")
            return "Found."
        ctx.delegate("plain", "Look")
        return f"Asked about {turn.text[:13]}."

    plain = Agent("plain", handoffs=["own"])
    chat = (await run([plain, Agent("own", engine=engine, delegates=[plain])])).chat(agent="plain")
    assert (await chat.ask('call hand_off {"agent": "own"}')).text == "Asked about call hand_off."
    await status_where(chat, lambda status: status.turns == 2 and status.agent == "plain")
    assert (await chat.ask("Hello")).text == "Echo: Hello"


async def test_with_no_model_its_history_stays_bounded(run):
    sizes = []

    async def engine(ctx, turn):
        sizes.append(len(str(turn.history)))
        return "word " * 400

    agent = Agent("a", engine=engine, compaction=Compaction(threshold=2_000, keep=500))
    chat = (await run(agent, model=None)).chat()
    for number in range(12):
        assert (await chat.ask(f"Number {number}")).outcome == "completed"
    assert max(sizes) < 12_000


async def test_secrets_stay_out_of_what_it_streams(temporal, monkeypatch):
    async def engine(ctx, turn):
        ctx.write("The key is hunter2-")
        ctx.write("hunter2.")

    monkeypatch.setenv("SHOP_KEY", "hunter2-hunter2")
    agent = Agent("a", engine=engine, skills=[Skill("shop", secrets={"SHOP_KEY": "its key"})])
    async with harness(agent, temporal=temporal) as h:
        chat = h.chat()
        assert (await chat.ask("Key?")).text == await streamed(chat) == "The key is [secret]."
        assert "hunter2-hunter2" not in "".join(each.text for each in await stored_events(chat, "text_delta"))


def test_what_cannot_work_is_refused_as_the_agent_is_made():
    async def engine(ctx, turn):
        return "Hello"

    async def generator(ctx, turn):
        yield "Hello"

    for wrong in (lambda ctx, turn: "Hello", generator):
        with pytest.raises(TypeError, match="async function"):
            Agent("a", engine=wrong)
    with pytest.raises(ValueError, match="Give them to the engine"):
        Agent("a", engine=engine, tools=[print])


async def test_earlier_prompts_that_got_no_answer_are_history_and_not_new(run):
    given = []

    async def engine(ctx, turn):
        given.append((turn.text, [block["text"] for each in turn.history for block in each["content"]]))

    chat = (await run(Agent("a", engine=engine), model=None)).chat()
    for text in ("Pay Ann.", "Pay Bob."):
        assert (await chat.ask(text)).outcome == "completed"
    assert given == [("Pay Ann.", []), ("Pay Bob.", ["Pay Ann."])]


async def test_a_retry_has_the_same_input_and_key(run):
    tries = []

    async def engine(ctx, turn):
        tries.append((ctx.idempotency_key, "Pay." in turn.text))
        if len(tries) == 1:
            raise ModelError("overloaded", "Busy.", retryable=True)
        return "Paid."

    h = await run(Agent("a", engine=engine), model=None, skipping=True)
    await (chat := h.chat()).notify("Pay.")
    await status_where(chat, lambda status: status.retry_at)
    await h.advance(timedelta(hours=1))
    await chat.ask("Other.")
    first, retry, other = tries
    assert (retry, first[1], other[0] == first[0], other[1]) == (first, True, False, False)


async def test_under_a_cap_tokens_with_no_price_fail_the_turn(run):
    async def engine(ctx, turn):
        ctx.record_usage("unheard-of", A_DOLLAR)
        return "Spent."

    h = await run(Agent("a", engine=engine), model=None)
    assert (await h.chat(max_cost_per_day=1).ask("Go")).error.kind == "no_price"
    assert (await h.chat().ask("Go")).text == "Spent."
