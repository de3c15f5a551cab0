"""Callers are verified, and kept apart."""

import json
import re

import pytest
from sqlalchemy import update

from tests.gateway.chats import HttpChat, new_id
from tests.gateway.routes import CONTROLS, PROMPTS, READS, operations
from tests.support.agents import last_blocks
from tests.support.api import results_of, use
from tests.support.gateway import bad_tokens, bearer, token
from wakeful.store.sql.tables import chats

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_every_route_refuses_a_token_that_does_not_verify(serve):
    _, g = await serve(auth=True)
    http = g.http()
    tokens = bad_tokens() | {
        "no subject": token(None),
        "a blank subject": token(" "),
        "another algorithm": token(key="s" * 32, algorithm="HS256"),
        "not a token": "x.y.z",
    }
    for method, path in [*await operations(g), ("POST", "/a2a"), ("GET", "/a2a/rest/tasks")]:
        for name, headers in {"none": {}, **{name: bearer(each) for name, each in tokens.items()}}.items():
            response = await http.request(method, re.sub(r"\{\w+\}", "x", path), headers=headers)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), (
                name,
                path,
            )
    for path in ("/", "/sign-in", "/console/main.js", "/healthz", "/readyz", "/.well-known/agent-card.json"):
        assert (await http.get(path)).status_code == 200


async def test_on_every_route_another_callers_chat_looks_like_one_that_does_not_exist(serve):
    _, g = await serve(auth=True)
    named = {
        path.removeprefix("/v1/chats/{chat_id}")
        for _, path in await operations(g)
        if "chats/{chat_id}" in path
    }
    assert named == {*READS, *CONTROLS, *PROMPTS}

    ada, bob = HttpChat(g.http("ada")), g.http("bob")
    await ada.ask('call delegate {"agent": "scout", "task": "classified"}', "secret")
    events = (await ada.read("timeline"))["events"]
    delegation = next(event["job"]["id"] for event in events if event["type"] == "job_started")
    await ada.do("send", content='call refund {"amount": 5}')
    before = await ada.status_where(lambda status: status["approvals"])
    transcript = (await ada.read("transcript"))["entries"]
    controls = CONTROLS | {"/decide": {"call_id": before["approvals"][0]["call_id"], "approve": True}}

    async def answers(id):
        path = HttpChat(bob, id).path
        found = [await bob.get(path + route.format(prompt_id="secret", sha256="0" * 64)) for route in READS]
        found += [await bob.post(path + route, json=body) for route, body in controls.items()]
        found.append(await bob.delete(path))
        assert {response.status_code for response in found} == {404}
        found.append(await bob.post("/v1/chats", json={"fork_from": id}))
        found.append(await bob.get("/v1/chats", params={"before": id}))
        return [(response.status_code, response.text) for response in found]

    for id in (ada.id, before["workflow_id"], delegation):
        assert await answers(id) == await answers(new_id())
    assert (await bob.get("/v1/chats")).json()["chats"] == []

    for id in (ada.id, before["workflow_id"], delegation):
        own = HttpChat(bob, id)
        for route in ("send", "steer", "notify"):
            await own.do(route, content="mine")
        assert (await bob.post(f"{own.path}/attach", files={"file": ("a.txt", b"mine")})).status_code == 202
        assert await own.ask("mine", "secret") == "Echo: mine"
        for params in ({}, {"after": transcript[0]["id"]}):
            assert "classified" not in json.dumps(await own.read("transcript", **params))
        assert (
            await bob.get(f"{own.path}/transcript", params={"before": transcript[-1]["id"]})
        ).status_code == 422
    assert await ada.read() == before
    assert (await ada.read("transcript"))["entries"] == transcript
    assert [chat["id"] for chat in (await ada.http.get("/v1/chats")).json()["chats"]] == [ada.id]


async def test_a_delegation_acts_for_its_caller_who_can_read_it_but_not_control_it(serve, hosted):
    h, g = await serve([use("delegate", agent="scout", task="Who?"), use("whoami"), "Ada", "Done"], auth=True)
    chat = HttpChat(g.http("ada"))
    await chat.ask("Hi")
    assert json.loads(results_of(hosted.requests[2])[0])["caller"] == {"id": "ada"}
    events = (await chat.read("timeline"))["events"]
    child = HttpChat(
        chat.http, next(event["job"]["id"] for event in events if event["type"] == "job_started")
    )
    assert (await child.read())["parent"] == chat.id
    assert (await child.read("transcript"))["entries"][0]["cause"] == "task"
    assert (await child.post("pause")).status_code == 403

    async def stuck(caller, **params):
        page = (await g.http(caller).get("/v1/chats", params={"attention": "stuck"} | params)).json()
        return [(each["id"], each["parent"]) for each in page["chats"]], page["more"]

    # Nothing on its parent shows that a delegation is stuck. Closed chats write no more.
    for each in (child, chat):
        await h.client.chat((await each.read())["workflow_id"]).close()
    store = await h.client._connection.store()
    await store.database.write(lambda c: c.execute(update(chats).values(stuck_at=1)))
    assert await stuck("ada", limit=1) == ([(child.id, chat.id)], True)
    assert await stuck("ada", before=child.id) == ([(chat.id, None)], False)
    assert await stuck("bob") == await stuck("bob", before=child.id) == ([], False)


async def test_the_token_names_the_sender_the_caller_and_the_approver(serve, hosted):
    _, g = await serve(auth=True)
    chat = HttpChat(g.http("ada", name="Ada", email="ada@example.com"))
    seen = json.loads((await chat.ask("call whoami")).removeprefix("Result: "))
    assert seen["caller"] == {"id": "ada", "name": "Ada", "email": "ada@example.com"}
    assert "ada@example.com" in last_blocks(hosted.requests[0])[0]["text"]
    assert (await chat.read("transcript"))["entries"][0]["chat_id"] == chat.id

    await chat.do("send", "r", content='call refund {"amount": 5}')
    call = (await chat.status_where(lambda status: status["approvals"]))["approvals"][0]["call_id"]
    await chat.do("decide", call_id=call, approve=True, arguments={"amount": 3})
    assert "Refunded 3" in (await chat.read("replies/r"))["text"]
    events = (await chat.read("timeline"))["events"]
    assert [event["by"] for event in events if event["type"] == "approval_decided"] == ["ada"]

    unverified = g.http("bob", email="ada@example.com", email_verified=False)
    assert (await unverified.get("/v1/caller")).json()["email"] is None


async def test_a_body_cannot_name_an_identity_or_what_the_operator_stores(serve):
    _, g = await serve(auth=True)
    chat = HttpChat(g.http("ada"))
    await chat.ask("Hi")
    stored = [{"type": "stored", "id": "0" * 32}]
    uploaded = [{"type": "document", "source": {"type": "file", "file_id": "file_1"}}]
    for path, body, field in [
        ("/v1/chats", {"caller": "bob"}, "caller"),
        ("/v1/chats", {"prompt": {"content": "x", "sender": {"id": "bob"}}}, "prompt"),
        ("/v1/chats", {"prompt": stored}, "stored block"),
        (f"{chat.path}/configure", {"caller": "bob"}, "caller"),
        (f"{chat.path}/decide", {"call_id": "c", "approve": True, "by": "bob"}, "by"),
        (f"{chat.path}/remind", {"key": "k", "content": stored}, "stored block"),
        *(
            (f"{chat.path}/{route}", body, field)
            for route in ("send", "ask", "steer", "notify")
            for body, field in [
                ({"content": "x", "sender": {"id": "bob"}}, "sender"),
                ({"content": stored}, "stored block"),
                ({"content": uploaded}, "file id"),
            ]
        ),
    ]:
        response = await chat.http.post(path, json=body)
        assert (response.status_code, field in response.json()["message"]) == (422, True), (path, body)


async def test_a_caller_sets_only_the_fields_that_the_author_allows(serve):
    _, g = await serve(auth=True, caller_fields="metadata, idle_timeout")
    chat = HttpChat(g.http("ada"))
    start = {"id": chat.id, "metadata": {"plan": "ant"}, "idle_timeout": "PT1H"}
    assert (await chat.http.post("/v1/chats", json=start)).status_code == 202
    assert "ant" in await chat.ask("call whoami")
    await chat.do("configure", metadata={"plan": "bee"})
    assert "bee" in await chat.ask("call whoami")
    for field in (
        {"instructions": "x"},
        {"model": "m"},
        {"skills": []},
        {"max_tokens": None},
        {"max_cost_per_day": None},
        {"context": {}},
    ):
        for path in ("/v1/chats", f"{chat.path}/configure"):
            response = await chat.http.post(path, json=field)
            assert (response.status_code, response.json()["message"].split(":")[0]) == (403, *field)
    assert (await chat.http.post("/v1/chats", json={"agent": "scout"})).status_code == 403


async def test_only_without_authentication_may_every_field_be_set_by_default(serve):
    for settings, status in [({}, 202), ({"auth": True}, 403), ({"caller_fields": "model"}, 403)]:
        _, g = await serve(**settings)
        chat = HttpChat(g.http("ada"))
        start = {"id": chat.id, "agent": "scout", "instructions": "x"}
        assert (await chat.http.post("/v1/chats", json=start)).status_code == status
        if status == 202:
            await chat.status_where(lambda status: status["agent"] == "scout")


async def test_a_caller_hands_off_only_to_the_agents_that_the_settings_allow(serve):
    for settings, allowed in [({}, []), ({"handoff_agents": ["scout"]}, ["scout"])]:
        _, g = await serve(auth=True, **settings)
        await (chat := HttpChat(g.http("ada"))).ask("Hello")
        for agent in ("strict", "scout"):
            response = await chat.post("hand_off", agent=agent)
            assert response.status_code == (204 if agent in allowed else 403)
        await chat.ask("Who is there?")
        assert (await chat.read())["agent"] == (allowed or ["clerk"])[0]


async def test_branches_and_approvals_are_named_as_the_caller_knows_them(serve):
    _, g = await serve(auth=True)
    await (chat := HttpChat(g.http("ada"))).ask("One")
    await chat.do("rewind", turn=0)
    await chat.ask("Other")
    assert [each["preview"] for each in await chat.read("branches")] == ["Echo: One", "Echo: Other"]
    assert (await chat.post("switch_branch", number=3)).status_code in (400, 422)
    await chat.do("switch_branch", number=1)
    await chat.do("send", content='call refund {"amount": 5}')
    [approval] = (await chat.status_where(lambda status: status["approvals"]))["approvals"]
    assert approval["chat_id"] == chat.id
    assert [each["is_current"] for each in await chat.read("branches")] == [True, False]
