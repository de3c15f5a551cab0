"""The scripted model that users test their agents with."""

import datetime

import pytest

from wakeful.models import ModelError, ModelRequest, ModelResponse
from wakeful.testing.scripted import ScriptedModel, call


def text(value):
    return {"type": "text", "text": value}


async def ask(model, *blocks, on_delta=lambda *_: None, **fields):
    messages = [{"role": "user", "content": list(blocks) or [text("Hi")]}]
    return await model.respond(ModelRequest(messages=messages, **fields), on_delta)


async def test_a_list_is_answered_in_order_and_then_runs_out():
    whole = ModelResponse(content=[], stop_reason="refusal")
    greet = call("greet", name="Ann", on=datetime.date(2030, 1, 2))
    model = ScriptedModel(["One", ["Two", greet, greet], whole, TimeoutError()])
    first, second = await ask(model), await ask(model)
    assert (first.text, first.stop_reason, second.stop_reason) == ("One", "end_turn", "tool_use")
    assert second.content[1]["input"] == {"name": "Ann", "on": "2030-01-02"}
    assert second.content[1]["id"] != second.content[2]["id"]
    assert await ask(model) is whole
    with pytest.raises(TimeoutError):
        await ask(model)
    with pytest.raises(ModelError, match=r"no item for request 5 \('Hi'\)") as caught:
        await ask(model)
    assert not caught.value.retryable


async def test_a_function_may_be_sync_or_async():
    async def shout(request):
        return request.prompt.upper()

    assert (await ask(ScriptedModel(shout))).text == "HI"
    assert (await ask(ScriptedModel(lambda request: request.prompt * 2))).text == "HiHi"


async def test_text_is_streamed_and_counted():
    deltas, answer = [], "A long answer.\n" * 5
    response = await ask(ScriptedModel([answer]), on_delta=lambda _, piece: deltas.append(piece))
    assert len(deltas) > 1
    assert "".join(deltas) == answer
    assert response.usage.input_tokens > 0
    assert response.usage.output_tokens > len(answer) // 5


async def test_a_recorded_request_is_easy_to_check():
    model = ScriptedModel(["Ok"])
    results = [{"type": "tool_result", "tool_use_id": "a", "content": one} for one in ("7", [text("8")])]
    note = '<wakeful kind="note">Late</wakeful>'
    await ask(model, *results, text("Go"), text(note), tools=[{"name": "t"}], chat_id="c")
    (request,) = model.requests
    assert (request.prompt, request.text, request.results) == ("Go", f"Go\n{note}", ["7", "8"])
    assert (request.tool_names, request.chat_id) == (["t"], "c")


async def test_a_mistake_in_a_script_is_named():
    with pytest.raises(TypeError, match="list or a function"):
        ScriptedModel("Hello")
    with pytest.raises(ModelError, match="The script gave None"):
        await ask(ScriptedModel(lambda _: None))
