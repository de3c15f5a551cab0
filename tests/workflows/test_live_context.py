"""A reference in a chat's context is resolved as each turn begins."""

import asyncio

import pytest

from tests.support.agents import stock
from tests.support.api import system_of
from tests.support.waiting import stored_events
from wakeful.agents import Agent, Limits


class Orders:
    def __init__(self):
        self.state, self.asked = "packed", []

    async def resolve(self, ctx, number):
        self.asked.append((ctx.caller, number))
        if self.state == "hangs":
            await asyncio.Event().wait()
        if self.state == "fails":
            raise ConnectionError("The shop is down.")
        return {"state": "x" * 2_000_000 if self.state == "huge" else self.state}

    @property
    def agent(self):
        limits = Limits(hook_timeout=0.5)
        return Agent("a", tools=[stock], live_context={"order": self.resolve}, limits=limits)


async def test_each_turn_has_the_current_value_and_keeps_it(run, api):
    orders = Orders()
    h = await run(orders.agent)
    await h.chat().ask("Nothing is bound here.")
    chat = h.chat(caller="ann", context={"order": 17, "policy": "No refunds."})
    await chat.ask('call stock {"sku": "A-12"}')
    orders.state = "shipped"
    await chat.ask("And now?")
    _, *systems = map(system_of, api.requests)
    assert [("packed" in each, "shipped" in each) for each in systems] == [(True, False)] * 2 + [
        (False, True)
    ]
    assert all("No refunds." in each for each in systems)
    assert (orders.asked, (await chat.context())["order"]) == ([("ann", 17)] * 2, 17)


@pytest.mark.parametrize("trouble", ["fails", "hangs", "huge"])
async def test_the_last_good_value_outlives_a_worker_and_a_rollover(run, api, trouble):
    orders = Orders()
    h = await run(orders.agent, settings={"rollover_events": 1}, skipping=True)
    chat = h.chat(context={"order": 17})
    crash = h.crash_at("after_step")
    await chat.ask("One")
    await crash
    orders.state = trouble
    assert (await chat.ask("Two")).text == "Echo: Two"
    system = system_of(api.requests[-1])
    assert ("packed" in system, "may be out of date: order" in system) == (True, True)
    [warning] = await stored_events(chat, "warning")
    assert 'The resolver of "order" failed' in warning.message

    await chat.configure(context={"order": 18})
    await chat.ask("Three")
    system = system_of(api.requests[-1])
    assert ("packed" in system, "Its value is not known." in system) == (False, True)
