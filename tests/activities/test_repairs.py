"""Content is left out of requests only when it is what the API refused."""

import base64

from tests.activities.test_compaction import chatter, forgive_overflows, is_summary, summarising
from tests.activities.test_steps import PNG
from tests.support.agents import whole
from tests.support.api import HttpError, think, use
from tests.support.waiting import stored_events
from wakeful.agents import Agent
from wakeful.client import attachment

LONG = "y" * 5_000 + " The end."
DOT = attachment(PNG, media_type="image/png")


async def test_a_wrong_setting_costs_a_prompt_neither_its_file_nor_its_text(run, api):
    chat = (await run(Agent("a"), lambda body: HttpError(400))).chat()
    assert (await chat.ask([LONG, DOT])).error.kind == "invalid_request"
    assert (await chat.ask(LONG)).error.kind == "invalid_request"
    api.script = ["Fine."]
    await chat.ask("Again")
    assert whole(api.requests[-1]).count("The end.") == 2
    assert '"image"' in whole(api.requests[-1])


async def test_refused_thinking_costs_no_file(run, api):
    chat = (await run(Agent("a"), [[think("Hm"), "A dot."], HttpError(400), "Another."])).chat()
    await chat.ask(["Look", DOT])
    assert (await chat.ask(["And here", DOT])).text == "Another."
    assert whole(api.requests[-1]).count('"image"') == 2
    assert "Hm" not in whole(api.requests[-1])


async def test_a_refused_file_leaves_the_text_beside_it_and_no_answer_to_half_a_prompt(run, api):
    chat = (await run(Agent("a"), ["Half.", "Fine."])).chat()
    assert (await chat.ask([LONG, attachment(b"junk", media_type="image/png")])).outcome == "failed"
    api.refusals.clear()
    assert not await stored_events(chat, "text_delta")
    await chat.ask("Next")
    assert "The end." in whole(api.requests[-1])
    assert "Half." not in whole(api.requests[-1])


async def test_a_tools_refused_file_does_not_end_the_turn(run, api):
    def draw() -> list[dict]:
        data = base64.b64encode(PNG).decode()
        return [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}]

    chat = (await run(Agent("a", tools=[draw]), [use("draw"), HttpError(400), "No picture."])).chat()
    assert (await chat.ask("Go")).text == "No picture."
    assert "The rest is left out" in whole(api.requests[-1])


async def test_context_or_a_prompt_that_can_never_fit_costs_no_earlier_turn(run, api):
    api.context_window = 6_000
    chat = (await run(Agent("a"), summarising())).chat()
    await chatter(chat, 2)
    await chat.configure(context={"book": "z" * 50_000})
    assert "less context" in (await chat.ask(LONG)).error.message
    await chat.configure(context={"book": None})
    await chat.ask("Hello")
    assert (await chat.ask("z" * 50_000)).error.kind == "context_overflow"
    await chat.ask("Hello")
    assert not any(map(is_summary, api.requests))
    assert "The end." in whole(api.requests[-1])
    forgive_overflows(api)
