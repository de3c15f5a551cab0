"""The offline demo model."""

import pytest

from tests.support.api import problems
from wakeful.models import DemoModel, ModelError, ModelRequest
from wakeful.models.guessing import guess_call

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def tool(name, description, required, **properties):
    schema = {"type": "object", "properties": properties, "required": required.split()}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    tool("stock_level", "Units on hand for one product.", "sku", sku=TEXT),
    tool("reorder", "Order more units of a product.", "sku count", sku=TEXT, count={"type": "integer"}),
    tool(
        "weather",
        "The forecast.",
        "city",
        city=TEXT,
        unit={"anyOf": [{"enum": ["celsius"]}, {"type": "null"}]},
    ),
    tool("list_alarms", "Show the alarms that are set.", ""),
    tool("cancel_alarm", "Cancel an alarm.", "id", id=TEXT),
    tool("set_alarm", "Wake this chat later.", "", in_seconds=NUMBER, every=NUMBER, at=TEXT, anything=True),
]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Is A-12 in stock?", ("stock_level", {"sku": "A-12"})),
        ('stock level of "blue mug"', ("stock_level", {"sku": "blue mug"})),
        ("stock_level sku=mug", ("stock_level", {"sku": "mug"})),
        ("Reorder 40 of B7", ("reorder", {"sku": "B7", "count": 40})),
        ("Weather in New York, in celsius?", ("weather", {"city": "New York", "unit": "celsius"})),
        ("wake me in 10 seconds", ("set_alarm", {"in_seconds": 10})),
        ("Remind me in an hour", ("set_alarm", {"in_seconds": 3600})),
        ("wake me every 2 minutes", ("set_alarm", {"every": 120})),
        ("Which alarms are there? List them", ("list_alarms", {})),
        ("cancel alarm a1", ("cancel_alarm", {"id": "a1"})),
        ("Is it in stock?", None),
        ("Hello", None),
    ],
)
def test_a_prompt_finds_its_tool_and_arguments(prompt, expected):
    assert guess_call(prompt, TOOLS) == expected


def user(*texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


async def respond(*messages, **fields):
    deltas = []
    request = ModelRequest(messages=messages, tools=TOOLS, **fields)
    response = await DemoModel().respond(request, lambda _, text: deltas.append(text))
    assert len(deltas) > 1
    assert "".join(deltas) == response.text
    assert "demo model" in response.text
    return response


async def test_it_calls_a_tool_and_reports_the_result():
    asked = user('<wakeful kind="sender" name="R2"/>', "Is A-12 in stock?")
    first = await respond(asked)
    call = first.content[-1]
    assert (first.stop_reason, call["input"]) == ("tool_use", {"sku": "A-12"})
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "7"}
    messages = [asked, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    assert problems({"model": "m", "max_tokens": 1, "messages": messages}) == []
    second = await respond(*messages)
    assert (second.stop_reason, second.text.endswith("`stock_level` returned: 7")) == ("end_turn", True)


async def test_an_alarm_is_reported_and_does_not_set_another():
    response = await respond(user('<wakeful kind="alarm" id="a">\nwake me in 10 seconds\n</wakeful>'))
    assert response.stop_reason == "end_turn"
    assert response.text.endswith("An alarm woke me: wake me in 10 seconds")


async def test_with_no_match_it_lists_the_tools():
    assert "`stock_level`" in (await respond(user("Hello"))).text


async def test_it_does_not_pretend_to_follow_a_schema():
    with pytest.raises(ModelError, match="output_schema"):
        await respond(user("Hello"), output_schema={"type": "object"})
