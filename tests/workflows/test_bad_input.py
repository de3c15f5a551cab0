"""No input, however malformed, fails or blocks the workflow."""

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import RawValue

from tests.support.agents import echo, signal
from tests.support.waiting import status_where, stored_events
from wakeful.agents import Agent

agent = Agent("a")

NOT_JSON = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"{nope"))
TOO_DEEP = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"[" * 5000 + b"]" * 5000))

MALFORMED = [
    ("prompt", [42], "a prompt is a string"),
    ("prompt", [{}], "content: Field required"),
    ("prompt", [""], "is empty"),
    ("prompt", ["  "], "is empty"),
    ("prompt", [], "a prompt is a string"),
    ("prompt", ["a", "b"], "one argument, not 2"),
    ("promt", ["a"], 'did you mean "prompt"'),
    ("prompt", [{"content": "a", "snder": {}}], "snder: unknown field"),
    ("prompt", [[{"type": "tool_result"}]], "tool_result"),
    ("prompt", [b"bytes"], "not JSON"),
    ("prompt", [NOT_JSON], "not JSON"),
    ("prompt", [TOO_DEEP], "levels deep"),
    ("set_alarm", [{"at": "2031-01-01T09:00:00"}], "no time zone"),
    ("set_alarm", [{"in_seconds": 1e300}], "50 years"),
    ("set_alarm", [{"cron": "often"}], "five fields"),
    ("set_alarm", [{"cron": "0 9 * * *", "tz": "../etc"}], "IANA"),
    ("set_alarm", [{"in_seconds": 1, "every": 5}], "exactly one"),
    ("cancel_alarm", ["none"], 'no alarm "none"'),
    ("decide", [{"call_id": "c", "approve": True}], 'no call "c"'),
    ("decide", [{"call_id": "c", "approve": "no"}], "approve"),
    ("withdraw", ["gone"], "is not queued"),
    ("rewind", [{"turn": 9}], "no turn 9"),
    ("configure", [{"agent": "b"}], "agent: unknown field"),
    ("configure", [{"max_steps": 0}], "max_steps"),
    ("remind", ["no key"], "dictionary"),
    ("wakeful.job_ended", [7], "dictionary"),
]


async def test_each_malformed_signal_is_listed_with_its_reason_and_the_next_prompt_is_answered(run):
    h = await run(agent, echo)
    chat = h.chat()
    await chat.ask("first")
    for name, args, _ in MALFORMED:
        await signal(h, chat, name, *args)
    assert (await chat.ask("Still there?")).text == "Still there?"
    events = await stored_events(chat, "input_rejected")
    for (name, _, reason), event in zip(MALFORMED, events, strict=True):
        assert event.signal == name
        assert reason in event.reason
    status = await chat.status()
    assert [each.reason for each in status.rejected] == [event.reason for event in events[-20:]]
    assert (status.turns, status.alarms) == (2, [])


@pytest.mark.parametrize("args", [[42], [NOT_JSON], [None, 2, 3], [{"rollover": {}}], [{"delegation": 1}]])
async def test_a_malformed_start_input_is_rejected_and_the_chat_works(run, args):
    h = await run(agent, echo)
    chat = h.chat()
    await h.client.temporal.start_workflow("Chat", args=args, id=chat.id, task_queue=h.client.task_queue)
    assert (await chat.ask("Hi")).text == "Hi"
    assert [each.signal for each in (await chat.status()).rejected] == ["start"]


async def test_one_bad_start_field_takes_no_other_with_it(run):
    h = await run(agent, echo)
    chat, start = h.chat(), {"prompt": "Hi", "max_steps": "many"}
    await h.client.temporal.start_workflow("Chat", start, id=chat.id, task_queue=h.client.task_queue)
    status = await status_where(chat, lambda status: status.turns)
    assert (status.last_reply.text, status.rejected[0].reason[:9]) == ("Hi", "max_steps")


async def test_a_malformed_update_is_refused_with_its_reason(run):
    h = await run(agent, echo)
    chat = h.chat()
    await chat.ask("Hi")
    handle = h.client.temporal.get_workflow_handle(chat.id)
    for name, value, reason in [("ask", "", "is empty"), ("aks", "Hi", 'the only one is "ask"')]:
        with pytest.raises(WorkflowUpdateFailedError) as refused:
            await handle.execute_update(name, value)
        assert reason in refused.value.cause.message


async def test_a_lone_surrogate_a_nul_and_a_cache_marker_poison_nothing(run):
    h = await run(agent, echo)
    chat = h.chat()
    blocks = [{"type": "text", "text": "a\ud800\x00b", "cache_control": {"type": "ephemeral"}}] * 6
    await signal(h, chat, "prompt", {"id": "p", "content": [*blocks, {"type": "text", "text": ""}]})
    assert (await chat.reply("p")).text.startswith("a\ufffd\x00b")
    assert (await chat.ask("Next")).outcome == "completed"
