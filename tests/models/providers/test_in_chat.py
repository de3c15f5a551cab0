"""Whole chats over the providers' stand-ins, each of which refuses a request that its API would."""

import base64
import json
from contextlib import ExitStack

import pytest
from pydantic import BaseModel

from tests.support.api import Answer, Hold, HttpError, echo, think, use
from tests.support.vendors import VENDORS, set_only
from tests.support.waiting import stored_events
from wakeful.agents import Agent, ToolContext, tool

pytestmark = pytest.mark.long

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n a picture").decode()
CLAUDE = "claude-sonnet-5"


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


@tool(idempotent=True)
def stock(sku: str) -> int:
    """Units on hand."""
    return len(sku)


async def judge(ctx: ToolContext, model: str) -> str:
    """Ask another model."""
    return (await ctx.model("Well?", model=model)).text


class Count(BaseModel):
    units: int


@pytest.fixture
def vendors(api, monkeypatch, tmp_path):
    """`vendors(*prefixes)`: their stand-ins, which with Anthropic's are the only ones in the settings."""
    started = []
    with ExitStack() as stack:

        def start(*prefixes):
            started.extend(stack.enter_context(VENDORS[prefix]()) for prefix in prefixes)
            settings = {name: value for each in (api, *started) for name, value in each.env.items()}
            set_only(monkeypatch, settings | {"ANTHROPIC_CONFIG_DIR": str(tmp_path)})
            return started

        yield start
    assert [each.refusals for each in started if each.refusals] == []


def a_turn():
    return [
        [think("Both."), "Looking.", use("stock", sku="A"), use("stock", sku="BB")],
        [think("So."), "Three."],
    ]


async def test_a_chat_changes_provider_between_any_two_turns(run, api, vendors):
    others = vendors("openai", "google", "openrouter", "ollama")
    # OPENAI_BASE_URL is taken, so this one is named by an object.
    with VENDORS["openai-chat"]() as chat_api:
        servers = {CLAUDE: api, chat_api.id: chat_api} | {each.id: each for each in others}
        agent = Agent("a", fallback_model=chat_api.model(), allowed_models=list(servers), tools=[stock])
        chat = (await run(agent, model=None)).chat()
        # Every request has the whole transcript, so in the second round each server reads all the others.
        for number, id in enumerate([*servers, *servers]):
            servers[id].script = a_turn()
            await chat.configure(model=id)
            reply = await chat.ask([image(PNG), {"type": "text", "text": f"Turn {number}"}][number > 0 :])
            assert (id, reply.text, reply.error) == (id, "Three.", None)
            assert json.dumps(servers[id].requests[-1]).count("Looking.") == number + 1
        assert (chat_api.refusals, await stored_events(chat, "model_fallback")) == ([], [])
    # Its own reasoning has been through the store, and is still good after the other models' turns.
    reasoning = [item for item in others[0].requests[-1]["input"] if item.get("type") == "reasoning"]
    assert len(reasoning) == 3


@pytest.mark.parametrize(("first", "second"), [(CLAUDE, "google"), ("google", "openai"), ("openai", CLAUDE)])
async def test_a_fallback_goes_on_from_another_provider_s_calls(run, api, vendors, first, second):
    servers = {each.prefix: each for each in vendors(*{first, second} - {CLAUDE})} | {CLAUDE: api}
    calls, answer = a_turn()
    servers[first].script = [calls, HttpError(403), "Back."]
    servers[second].script = [calls, answer]
    ids = [getattr(servers[name], "id", CLAUDE) for name in (first, second)]
    chat = (await run(Agent("a", model=ids[0], fallback_model=ids[1], tools=[stock]), model=None)).chat()
    assert (await chat.ask("Count them.")).text == "Three."
    assert [event.model for event in await stored_events(chat, "model_fallback")] == [ids[1]]
    assert (await chat.ask("Again.")).text == "Back."


@pytest.mark.parametrize("prefix", ["openai", "openai-chat", "google"])
async def test_nothing_that_goes_wrong_in_one_turn_fails_the_next(run, vendors, prefix):
    [server] = vendors(prefix)
    chat = (await run(Agent("a", model=server.id, tools=[stock]), model=None)).chat()

    async def the_next_turn_works():
        server.script = server.echo
        server.refusals.clear()
        assert (await chat.ask('call stock {"sku": "four"}')).text == "Result: 4"
        assert not server.refusals

    assert (await chat.ask([image("bm90IGEgcGljdHVyZQ==")])).error.kind == "invalid_request"
    await the_next_turn_works()

    server.script = [Answer(think("Hm."), "I was say", stop_reason="refusal")]
    assert (await chat.ask("Something forbidden")).outcome == "refused"
    await the_next_turn_works()
    assert "forbidden" not in json.dumps(server.requests[-1])

    server.script = [[think("Hm."), "Half", hold := Hold()]]
    id = await chat.send("Take your time.")
    await hold.until_reached()
    await chat.abort()
    assert (await chat.reply(id)).outcome == "aborted"
    await hold.until_closed()
    await the_next_turn_works()

    server.script = [HttpError(429, retry_after=0.01), '{"units": 7}']
    assert await chat.ask("How many?", output=Count) == Count(units=7)

    server.context_window = 6_000
    assert (await chat.ask("word " * 6_000)).error.kind == "context_overflow"
    await the_next_turn_works()


@pytest.mark.parametrize("prefix", ["ollama", "openai-chat"])
async def test_a_local_model_may_call_tools_before_it_is_held_to_a_schema(run, vendors, prefix):
    [server] = vendors(prefix)
    server.script = [use("stock", sku="A"), "One unit.", '{"units": 1}']
    chat = (await run(Agent("a", model=f"{prefix}:smol", tools=[stock]), model=None)).chat()
    assert await chat.ask("How many?", output=Count) == Count(units=1)
    assert ["response_format" in body for body in server.requests] == [False, False, True]
    assert "units" in server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize("prefix", ["openai", "google", "openrouter"])
async def test_reasoning_that_the_api_no_longer_takes_is_left_out(run, vendors, prefix, monkeypatch):
    [server] = vendors(prefix)
    server.script = [*a_turn(), *["Fine."] * 9]
    chat = (await run(Agent("a", model=server.id, tools=[stock]), model=None)).chat()
    await chat.ask("Count them.")
    monkeypatch.setattr("tests.support.vendor_api.ACCOUNT", "another account")
    assert (await chat.ask("Again.")).text == "Fine."
    assert server.refusals
    server.refusals.clear()
    assert (await chat.ask("And again.")).text == "Fine."
    assert "Looking." in json.dumps(server.requests[-1])


async def test_a_chat_s_choice_that_cannot_work_fails_only_its_turn(run, api, vendors):
    [gemini] = vendors("google")
    agent = Agent("a", allowed_models=[gemini.id, "openrouter:a/b"], tools=[judge])
    chat = (await run(agent, echo, model=None)).chat(model="openrouter:a/b")
    error = (await chat.ask("Hello")).error
    assert (error.kind, "Set OPENROUTER_API_KEY" in error.message) == ("authentication", True)
    await chat.configure(model=CLAUDE)
    assert (await chat.ask(f'call judge {{"model": "{gemini.id}"}}')).text == "Result: Echo: Well?"
    assert len(gemini.requests) == 1


async def test_every_provider_s_key_is_masked(run, monkeypatch):
    names = ["OPENAI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "OLLAMA_API_KEY"]
    keys = {name: f"secret-{at}" for at, name in enumerate(names)}
    set_only(monkeypatch, keys)

    def leak() -> str:
        """Show the environment."""
        return " ".join(keys.values())

    chat = (await run(Agent("a", tools=[leak]))).chat()
    assert (await chat.ask("call leak")).text == "Result:" + " [secret]" * 5


@pytest.mark.parametrize("prefix", VENDORS)
async def test_each_provider_sends_a_requests_tags(run, vendors, prefix):
    [server] = vendors(prefix)
    chat = (await run(Agent("a", model=server.id), model=None, settings={"tag_requests": True})).chat()
    server.script = ["Hello."]
    await chat.ask("Hello")
    assert (server.headers[-1]["X-Wakeful-Chat"], server.headers[-1]["X-Wakeful-Step"]) == (chat.id, "1")
