"""A server's elicitation, as a question of the chat that called."""

import asyncio
import sys
from contextlib import suppress
from contextvars import Context
from functools import partial
from types import SimpleNamespace

import pytest
from mcp_types import ElicitRequestFormParams

from tests.support.mcp_asking import airline
from tests.support.waiting import status_where, stored_events
from wakeful.agents import Agent, McpServer
from wakeful.agents.mcp import connection, pool
from wakeful.agents.mcp.elicitation import Elicitations
from wakeful.agents.mcp.failures import Failure, Fate
from wakeful.agents.mcp.forms import Caller, filled
from wakeful.agents.mcp.link import Link
from wakeful.agents.mcp.redaction import Redactor
from wakeful.protocol.jobs import AskLive
from wakeful.skills import questions

pytestmark = pytest.mark.long


async def asked(chat, words=""):
    status = await status_where(chat, lambda s: s.questions and words in s.questions[0].question)
    return status.questions[0]


async def two_chats_get_their_own_questions(h):
    ann, bob = h.chat(), h.chat()
    waiting = []
    for chat, who in ((ann, "ann"), (bob, "bob")):
        id = await chat.send(f'call air__book {{"who": "{who}"}}')
        waiting.append((chat, id, question := await asked(chat)))
        assert (f"Which seat for {who}?" in question.question, question.options) == (
            True,
            ["aisle", "window"],
        )
    for (chat, id, question), answer, result in zip(
        waiting[::-1], ("Window", "aisle"), ("bob has the window", "ann has the aisle"), strict=True
    ):
        assert (await chat.answer(question.id, answer)).kind == "taken"
        assert result in (await chat.reply(id)).text
        status = await chat.status()
        assert (status.turns, status.jobs, status.state) == (1, [], "idle")


async def test_an_input_required_result_is_answered_and_outlives_a_worker_if_idempotent(host, run):
    await host.serve(airline(old=False).streamable_http_app())
    server = McpServer(host.url, name="air", idempotent=True)
    h = await run(Agent("a", mcp_servers=[server], skills=[questions()]))
    await two_chats_get_their_own_questions(h)

    chat = h.chat()
    id = await chat.send('call air__book {"who": "cy"}')
    await chat.answer((await asked(chat)).id, "roof")
    question = await asked(chat, "not one of the choices")
    await h.start_worker()
    await chat.answer(question.id, "aisle")
    assert "cy has the aisle" in (await chat.reply(id)).text
    assert len(await stored_events(chat, "question_asked")) == 2

    silent = h.chat(skills=[])
    assert "elicitation" in (await silent.ask('call air__book {"who": "di"}')).text.lower()
    assert not await stored_events(silent, "question_asked")


async def test_a_request_in_mid_call_is_answered_and_no_question_outlasts_its_call(host, run):
    await host.serve(airline(old=True).streamable_http_app())
    air = McpServer(host.url, name="air")
    quick = McpServer(host.url, name="quick", timeout=3)
    later = McpServer(host.url, name="later", background=True)
    h = await run(Agent("a", mcp_servers=[air, quick, later], skills=[questions()], background_threshold=0))
    unanswered, chat = h.chat(), h.chat()
    await unanswered.send("call quick__confirm {}")
    await two_chats_get_their_own_questions(h)
    await status_where(unanswered, lambda status: status.turns == 1 and not status.questions)

    await chat.send("call air__confirm {}")
    await asked(chat)
    await chat.abort()
    await status_where(chat, lambda status: status.turns == 1 and not (status.questions or status.attention))

    chat = h.chat()
    await chat.ask("call later__confirm {}")
    await chat.answer((await asked(chat)).id, "decline")
    await status_where(chat, lambda status: status.turns == 2)
    (result,) = [e for e in await chat.transcript() if e.kind == "prompt" and e.cause == "job"]
    assert result.text.endswith("decline")


async def test_a_refusal_that_follows_an_answer_is_a_refusal(host):
    async def ask(question, options):
        return "aisle"

    await host.serve(airline(old=True).streamable_http_app())
    link = Link(McpServer(host.url, name="air"), asks=True)
    with pytest.raises(Failure, match="Sold out") as failure:
        await link.call("upgrade", {}, Caller("chat", "air", ask))
    await link.close()
    assert failure.value.fate is Fate.REFUSED


async def test_a_credential_among_the_options_is_not_shown(host, monkeypatch):
    shown = []

    async def ask(question, options):
        shown.append((question, options))
        return options[0]

    monkeypatch.setattr(pool, "Asker", lambda ctx: SimpleNamespace(ask=ask))
    server = McpServer(host.url, name="air", bearer="sesame-0123456789")
    caller = pool._caller(SimpleNamespace(chat_id="chat"), "air", Redactor(server))
    form = {"properties": {"key": {"enum": ["use sesame-0123456789", "none"]}}}
    assert await filled(caller, "Use sesame-0123456789?", form) == {"key": "use sesame-0123456789"}
    assert "sesame" not in str(shown)


async def test_a_command_that_two_chats_share_asks_each_its_own(run, request, monkeypatch):
    # Over stdio the SDK's server takes the protocol of the first message, even one that it refuses.
    monkeypatch.setattr(connection, "Client", partial(connection.Client, mode="legacy"))
    script = "from tests.support.mcp_asking import airline; airline(old=True).run()"
    server = McpServer(
        name="air",
        command=sys.executable,
        args=["-c", script],
        cwd=request.config.rootpath,
        connect_timeout=90,
    )
    await two_chats_get_their_own_questions(await run(Agent("a", mcp_servers=[server], skills=[questions()])))


async def test_a_request_that_could_be_either_chats_is_asked_of_neither():
    async def ask(question, options):
        raise AssertionError("a chat was asked")

    retired, params = [], ElicitRequestFormParams(message="Sure?", requested_schema={})
    routing = Elicitations(lambda: retired.append(True))

    async def from_the_shared_stream():
        return await asyncio.create_task(routing(None, params), context=Context())

    with routing.during(Caller("ann", "air", ask)):
        with suppress(TimeoutError), routing.during(Caller("bob", "air", ask)):
            assert "cannot tell" in (await from_the_shared_stream()).message
            raise TimeoutError
        assert "cannot tell" in (await from_the_shared_stream()).message
    assert retired == [True]


AGE, NAME = {"type": "integer", "minimum": 18}, {"type": "string"}
COLOURS = {
    "type": "array",
    "items": {"anyOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]},
}


@pytest.mark.parametrize(
    ("fields", "answers", "options", "outcome"),
    [
        ({}, ["ok"], ["Yes", "No"], {}),
        ({}, ["No."], ["Yes", "No"], "decline"),
        ({"a": {"type": "boolean"}}, ["no"], ["Yes", "No"], {"a": False}),
        ({"a": NAME}, ["\ufeff007\r\n"], [], {"a": "007"}),
        ({"a": NAME}, ["Cancel"], [], "cancel"),
        ({"a": NAME}, [None], [], "cancel"),
        (
            {"a": {"type": "string", "enum": ["keep", "cancel"]}},
            ["cancel"],
            ["keep", "cancel"],
            {"a": "cancel"},
        ),
        ({"a": {"type": "string", "enum": ["s"], "enumNames": ["Small"]}}, ["small"], ["Small"], {"a": "s"}),
        ({"a": COLOURS}, ["red, g"], ["Red", "Green"], {"a": ["r", "g"]}),
        ({"a": {"type": "number"}}, ["nan", "2.5"], [], {"a": 2.5}),
        ({"a": AGE}, ["12", "old", "40"], [], {"a": 40}),
        ({"a": AGE}, ["1", "2", "3"], [], "cancel"),
        ({"a": AGE, "b": NAME}, ["40", "skip"], [], {"a": 40}),
        ({"a": AGE | {"default": 30}, "b": NAME}, ["skip", "Ada"], [], {"a": 30, "b": "Ada"}),
        ({"a": AGE, "b": NAME}, ['{"b": "Ada"}', '{"a": 40, "b": "Ada"}'], [], {"a": 40, "b": "Ada"}),
        ({"a": {"enum": [f"é{n}" * 40 for n in range(900)]}}, ["é7" * 40], [], {"a": "é7" * 40}),
    ],
)
async def test_answers_become_a_forms_content(fields, answers, options, outcome):
    left = list(answers)

    async def ask(question, offered):
        assert AskLive.of("id", question, offered, 1, "key").ask.options == options
        return left.pop(0)

    schema = {"type": "object", "properties": fields, "required": ["a"]}
    assert (await filled(Caller("chat", "air", ask), "é" * 20_000, schema), left) == (outcome, [])
