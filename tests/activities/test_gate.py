"""The prompt gate sees a prompt before the model, the transcript and subscribers do."""

import asyncio

from tests.support.agents import Gate, echo, said
from tests.support.api import use
from tests.support.waiting import status_where, stored_events
from wakeful.agents import Agent, Blocked, Limits


async def gate(ctx, prompt):
    if "spam" in prompt.text:
        raise Blocked(f"No junk from {ctx.caller}.")
    if "crash" in prompt.text:
        raise KeyError("oops")
    if "hang" in prompt.text:
        await asyncio.Event().wait()
    return prompt.text.replace("4111", "[card]") if "4111" in prompt.text else None


async def test_a_gate_passes_rewrites_blocks_and_fails_one_prompt_at_a_time(run, api):
    h = await run(Agent("a", gate=gate, limits=Limits(hook_timeout=1)), echo)
    chat = h.chat(caller="u1")
    await chat.remind("k", "Kept for a real turn")
    blocked, crashed, hung = [await chat.ask(text, id=text[:2]) for text in ("spam", "crash", "hang")]
    rewritten = await chat.ask("Pay 4111", properties={"p": 1})
    assert (blocked.outcome, blocked.error.message) == ("blocked", "No junk from u1.")
    assert [(each.outcome, each.error.kind) for each in (crashed, hung)] == [("failed", "gate_failed")] * 2
    assert ("Pay [card]" in rewritten.text, "Kept for" in rewritten.text, (await chat.status()).turns) == (
        True,
        True,
        1,
    )
    assert (await chat.transcript())[1].properties == {"p": 1}
    everything = str([api.requests, await chat.transcript(), await stored_events(chat)])
    assert ("Pay 4111" in everything, "spam" in everything) == (False, False)
    await chat.close()
    assert await chat.ask("innocent", id="sp") == blocked


async def test_a_blocked_steer_leaves_its_turn_running(run, api):
    slow = Gate()
    h = await run(Agent("a", tools=[slow.tool], gate=gate), [use("slow"), "Done."])
    chat = h.chat()
    ids = [await chat.send("Go")]
    await slow.until_started()
    ids += [await chat.steer("spam"), await chat.steer("Card 4111")]
    await status_where(chat, lambda status: len(status.steering) == 2)
    slow.open()
    assert [(await chat.reply(id)).outcome for id in ids] == ["completed", "blocked", "completed"]
    assert said(api.requests[1]) == "Card [card]"
