import json

import pytest

from tests.support.api import Answer, Drop, Hold, HttpError, prompt_of, use
from tests.support.waiting import until
from wakeful.agents import Agent, tool
from wakeful.testing.processes import free_port

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]x[/] :smile: \u202e"
SPELT = r"\x1b]0;title\x07\x1b[2J[bold red]x[/] :smile: \u202e"


@tool
def shout(text: str) -> str:
    """Repeats a text."""
    return text.upper()


plain = Agent("plain", tools=[shout])


async def test_ask_prints_the_reply_and_nothing_else(cli, serve):
    chat = await serve(plain)
    result = await cli("ask", chat.id, "two", "words")
    assert (result.stdout, result.stderr) == ("Echo: two words\n", "")


async def test_ask_takes_standard_input_attachments_a_sender_and_start_fields(cli, serve, api, tmp_path):
    chat = await serve([plain, Agent("other")])
    (tmp_path / "notes.txt").write_text("the notes")
    flags = ["-a", "notes.txt", "--sender", "Ada", "--id", "p1", "--properties", '{"n": 1}', "--json"]
    flags += ["--agent", "other", "--instructions", "Be brief.", "--set", "max_self_wakes=3"]

    result = await cli("ask", chat.id, *flags, input=b"\xef\xbb\xbfone\r\ntwo\r\n")

    assert (result.json["prompt_id"], result.json["outcome"]) == ("p1", "completed")
    prompt, status = (await chat.transcript())[0], await chat.status()
    assert (prompt.text, prompt.sender.name, prompt.properties) == ("one\ntwo", "Ada", {"n": 1})
    assert prompt.content[0]["source"]["data"] == "the notes"
    assert (status.agent, status.max_self_wakes) == ("other", 3)
    assert "Be brief." in json.dumps(api.requests[0]["system"])
    again = await cli("ask", chat.id, "again", "--id", "p1", "--agent", "plain")
    assert "keeps its settings" in again.stderr
    assert len(api.requests) == 1


async def test_ask_with_a_schema_prints_the_object(cli, serve, tmp_path):
    chat = await serve(plain, ['{"count": 7}'])
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    (tmp_path / "schema.json").write_text("\ufeff" + json.dumps(schema))
    result = await cli("ask", chat.id, "How many?", "--output-schema", "schema.json")
    assert json.loads(result.stdout) == {"count": 7}


async def test_the_exit_code_follows_the_outcome(cli, serve):
    chat = await serve(plain, [HttpError(401, "invalid x-api-key"), Answer("No.", stop_reason="refusal")])
    assert "ANTHROPIC_API_KEY" in (await cli("ask", chat.id, "hi", code=3)).stderr
    assert "Refused" in (await cli("ask", chat.id, "hi", code=7)).stderr


async def test_a_prompt_outlasts_the_timeout_of_its_ask(cli, serve):
    hold = Hold()
    chat = await serve(plain, [[hold, "late"]])
    result = await cli("ask", chat.id, "hi", "--id", "p", "--timeout", "0", code=124)
    assert f"wakeful wait {chat.id} p" in result.stderr
    hold.release()
    assert (await cli("wait", chat.id, "p")).stdout == "late\n"


async def test_piped_chat_answers_each_line_in_its_own_turn_in_order(cli, serve):
    chat = await serve(plain)
    result = await cli("chat", chat.id, input=b'\xef\xbb\xbfone\r\n\r\ncall shout {"text": "two"}\nthree')
    assert result.stdout.splitlines() == [
        "Echo: one",
        '→ shout {"text": "two"}',
        "← shout: TWO",
        "Result: TWO",
        "Echo: three",
    ]
    assert (await chat.status()).turns == 3


async def test_piped_chat_prints_a_retried_answer_once_and_goes_on_after_a_failure(cli, serve):
    chat = await serve(plain, [["half\n\nof\n\nit\n", Drop()], "whole", HttpError(401), "last"])
    result = await cli("chat", chat.id, input="a\nb\nc\n", code=3)
    assert "half" not in result.stdout
    assert result.stdout.count("whole") == result.stdout.count("Failed") == 1
    assert result.stdout.endswith("last\n")


async def test_control_characters_and_markup_stay_text_in_every_command(cli, serve):
    chat = await serve(plain, [use("shout", text=HOSTILE), HOSTILE, HOSTILE])
    commands = [("chat",), ("ask", HOSTILE), ("show",), ("export",), ("tail", "--no-follow"), ("status",)]
    for command, *rest in commands:
        output = (await cli(command, chat.id, *rest, input=HOSTILE)).output
        assert SPELT in output, command
        assert not {"\x1b", "\x07", "\u202e"} & set(output), command


async def test_send_steer_and_notify_reach_the_model(cli, serve, api):
    hold = Hold()
    chat = await serve(plain, [[hold, use("shout", text="a")], "done"])
    sent = await cli("send", chat.id, "first", "--json")
    assert sent.stderr == ""
    await hold.until_reached()
    queued = (await cli("send", chat.id, "promoted")).stdout.strip()
    await cli("steer", chat.id, "--queued", queued)
    await cli("steer", chat.id, "steered")
    await cli("notify", chat.id, "notified")
    await cli("remind", chat.id, "key", "reminded")
    hold.release()

    assert (await cli("wait", chat.id, sent.json["prompt_id"])).stdout == "done\n"
    last = json.dumps(api.requests[1]["messages"][-1])
    assert all(word in last for word in ("promoted", "steered", "notified", "reminded"))


async def test_with_no_worker_input_is_kept_and_the_command_says_so(cli, serve, api, tmp_path):
    id = tmp_path.name + "-early"
    for command in (("send", id, "early"), ("set-alarm", id, "--in", "1h"), ("chat", id)):
        result = await cli(*command, code=int(command[0] == "chat"))
        assert result.stderr.startswith("No worker is polling")
    assert "No worker is polling" in (await cli("ask", id, "asked", code=1)).stderr

    chat = (await serve(plain)).harness.chat(id)

    await until(lambda: len(api.requests) == 2)
    assert [prompt_of(each) for each in api.requests] == ["early", "asked"]
    assert len((await chat.status()).alarms) == 1


async def test_an_unknown_agent_is_named_with_those_that_are_served(cli, serve):
    chat = await serve(plain)
    result = await cli("ask", chat.id, "hi", "--agent", "plian", code=3)
    assert 'No agent named "plian"' in result.stderr
    assert "serves: plain" in result.stderr


async def test_a_wrong_store_is_reported_and_not_read_as_empty(cli, serve, run, monkeypatch, tmp_path):
    chat = await serve(plain)
    await chat.ask("hi")
    other = f"sqlite:///{tmp_path / 'other.db'}"
    monkeypatch.setenv("WAKEFUL_DB", other)
    assert "There is no store at" in (await cli("show", chat.id, code=1)).stderr
    await run(plain, db=other)
    for command in ("show", "tail", "chat"):
        assert "Set WAKEFUL_DB to the store" in (await cli(command, chat.id, code=1, input="hi")).stderr


async def test_no_temporal_server_is_one_line(cli, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address := f"127.0.0.1:{free_port()}")
    result = await cli("ask", "c", "hi", code=1)
    assert result.stderr.startswith(f"Cannot reach Temporal at {address}")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["ask", "c"], 2, "nothing to send"),
        (["ask", "c", "hi", "-a", "none.png"], 1, "Cannot read none.png"),
        (["ask", "c", "hi", "--properties", "{"], 2, "--properties is not JSON"),
        (["ask", "c", "hi", "--output-schema", "@none"], 2, "cannot read none"),
        (["ask", "c", "hi", "--set", "max_stepz=1"], 2, 'no setting "max_stepz"'),
        (["ask", "c", "hi", "--set", "id=1"], 2, 'no setting "id"'),
        (["ask", "c", "hi", "--set", "max_steps"], 2, "NAME=VALUE"),
        (["ask", "c", "hi", "--timeout", "soon"], 2, "not a duration"),
        (["send", " ", "hi"], 1, "Invalid chat id"),
        (["decide", "c", "call"], 2, "--approve"),
        (["set-alarm", "c"], 2, "exactly one"),
        (["status", "never-started"], 1, "never-started"),
    ],
)
async def test_bad_arguments_are_refused_with_the_cause(cli, args, code, message):
    assert message in (await cli(*args, code=code)).stderr
