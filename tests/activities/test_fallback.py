import pytest

from tests.support.api import Answer, HttpError, echo, think
from tests.support.waiting import stored_events
from wakeful.agents import Agent, ToolContext


async def judge(ctx: ToolContext, model: str | None = None) -> str:
    return (await ctx.model("Well?", model=model)).text


def models(api):
    return [body["model"] for body in api.requests]


def with_fallback(api):
    return Agent("a", model=api.model("first"), fallback_model=api.model("second"), tools=[judge])


@pytest.mark.parametrize(("status", "tries"), [(529, 3), (404, 1)])
async def test_the_fallback_takes_over_for_the_rest_of_a_turn(run, api, status, tries):
    def script(body):
        return HttpError(status) if body["model"] == "first" else [think("Hm"), echo(body)]

    chat = (await run(with_fallback(api), script, model=None)).chat()
    assert (await chat.ask("call judge")).text == "Result: Echo: Well?"
    assert models(api) == [*["first"] * tries, "second", *["first"] * tries, "second", "second"]
    assert [event.model for event in await stored_events(chat, "model_fallback")] == ["second"]
    api.script = echo
    await chat.ask("Hello")
    assert models(api)[-1] == "first"
    assert "thinking" not in str(api.requests[-1]["messages"])


async def test_a_turn_fails_when_the_fallback_fails_too(run, api):
    chat = (await run(with_fallback(api), lambda body: HttpError(403), model=None)).chat()
    assert (await chat.ask("Hello")).error.kind == "permission"
    assert models(api) == ["first", "second"]


async def test_a_chat_chooses_only_among_the_allowed_models(run, api):
    chat = (await run(Agent("a", allowed_models=["small"], tools=[judge]))).chat(model="large")
    error = (await chat.ask("Hello")).error
    assert error.kind == "model_not_allowed"
    assert "small" in error.message
    await chat.configure(model="small")
    assert "does not allow" in (await chat.ask('call judge {"model": "large"}')).text
    await chat.ask("call judge")
    assert set(models(api)) == {"small"}


async def test_usage_shows_cache_reads_and_writes_and_requests_name_their_chat(run, api):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 30}
    h = await run(Agent("a"), lambda body: Answer("Hi", usage=usage))
    chat = h.chat()
    await chat.ask("One")
    reply = await chat.ask("Two")
    assert (reply.usage.cache_read_tokens, reply.usage.cache_write_tokens) == (700, 30)
    assert (await chat.status()).usage.cache_read_tokens == 1400
    await h.chat().ask("Other")
    first, second, other = (body["metadata"]["user_id"] for body in api.requests)
    assert first == second != other
