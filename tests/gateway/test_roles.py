"""What each role may do, and the record of who did it."""

from hashlib import sha256

import pytest

from tests.gateway.chats import HttpChat, new_id
from tests.gateway.routes import CONTROLS, READS, operations
from tests.support import a2a
from tests.support.api import use
from tests.support.gateway import AUTH, ROLES
from tests.support.waiting import status_where, until
from wakeful.client import InvalidInput, attachment
from wakeful.gateway.roles import roles_in
from wakeful.gateway.settings import GatewaySettings

pytestmark = pytest.mark.long

on_shared_loop = pytest.mark.asyncio(loop_scope="module")

SETTLING = ("/decide", "/answer")
PROMPTS = {route: {"json": {"content": "Hi"}} for route in ("/send", "/notify", "/ask")}
PROMPTS["/attach"] = {"files": {"file": ("a.txt", b"Hi")}}
# Who may use each route on another's chat. The delete goes last.
ON_A_CHAT = [
    *(("GET", route, {}, {"operator", "approver"}) for route in READS),
    *(("POST", route, request, {"operator"}) for route, request in PROMPTS.items()),
    *(
        ("POST", route, {"json": body}, {"approver" if route in SETTLING else "operator"})
        for route, body in sorted(CONTROLS.items(), key=lambda each: each[0] == "/close")
    ),
    ("DELETE", "", {}, {"operator"}),
]
OPERATORS_ONLY = [
    ("GET", "/v1/overview", None),
    ("POST", "/v1/bulk", {"action": "pause", "filter": {"agent": "nobody"}}),
    ("GET", "/v1/bulk", None),
    ("GET", "/v1/bulk/{bulk_id}", None),
    ("DELETE", "/v1/bulk/{bulk_id}", None),
    ("POST", "/v1/erase", {"caller": "ada", "dry_run": True}),
]
EVERYBODYS = {
    # These reach only what is the caller's own, whatever its role.
    *(("POST", f"/v1/{each}") for each in ("ai-sdk", "ag-ui", "mcp-servers")),
    *(("GET", f"/v1/ai-sdk/{{chat_id}}/{each}") for each in ("stream", "messages")),
    *(("POST", f"/v1/mcp-servers/{{name}}/{each}") for each in ("switch", "sign-in")),
    ("GET", "/v1/mcp-servers"),
    ("DELETE", "/v1/mcp-servers/{name}"),
    ("GET", "/v1/caller"),
    ("GET", "/v1/chats"),
    ("POST", "/v1/chats"),
    ("GET", "/v1/inbox"),
}


async def theirs(http, chat):
    """Another's chat, as a caller with a role names it."""
    return HttpChat(http, f"~{(await chat.read())['workflow_id']}")


async def waiting_call(chat):
    return (await chat.status_where(lambda status: status["approvals"]))["approvals"][0]["call_id"]


@on_shared_loop
@pytest.mark.parametrize("role", [None, "operator", "approver"])
async def test_every_route_against_every_role(serve, role):
    _, g = await serve(**ROLES)
    listed = {(method, f"/v1/chats/{{chat_id}}{route}") for method, route, *_ in ON_A_CHAT}
    assert set(await operations(g)) == listed | {each[:2] for each in OPERATORS_ONLY} | EVERYBODYS

    own, http = HttpChat(g.http("ada")), g.http("eve", roles=role and [role])
    await own.ask([attachment(b"Hi"), {"type": "text", "text": "Hi"}], "secret")
    chat, before = await theirs(http, own), await own.read()
    fork = await http.post("/v1/chats", json={"fork_from": chat.id})
    assert fork.status_code == {None: 422, "approver": 403, "operator": 202}[role]
    seen = [each["id"] for each in (await http.get("/v1/chats", params={"caller": "ada"})).json()["chats"]]
    assert seen == [chat.id] * (role == "operator")

    for method, route, request, allowed in ON_A_CHAT:
        query = {"live": "false", "wait": 0, "entries": "x"}
        path = chat.path + route.format(prompt_id="secret", sha256=sha256(b"Hi").hexdigest())
        if role is None and route in PROMPTS:
            continue  # It would begin a chat of eve's own, under that id.
        status = (await http.request(method, path, params=query, **request)).status_code
        assert status < 300 if role in allowed else status == (403 if role else 404), (route, status)
    for method, path, body in OPERATORS_ONLY:
        response = await http.request(
            method, path.format(bulk_id="b"), json=body, headers={"Idempotency-Key": "b"}
        )
        assert response.is_success if role == "operator" else response.status_code == 403, path
    if role is None:
        assert await chat.ask("Mine") == "Echo: Mine"
        assert await own.read() == before


@on_shared_loop
async def test_with_no_setting_a_claim_gives_no_role_and_nothing_is_recorded(serve):
    _, g = await serve(auth=True)
    own, http = HttpChat(g.http("ada")), g.http("eve", roles=["operator", "approver"])
    await own.ask("Hi")
    assert (await http.get((await theirs(http, own)).path)).status_code == 404
    assert (await http.get("/v1/overview")).status_code == 403
    await own.do("pause")
    await own.status_where(lambda status: status["state"] == "paused")
    assert (await own.read("acts"))["acts"] == []


@on_shared_loop
@pytest.mark.parametrize("delegated", [False, True])
async def test_a_tool_can_need_an_approver_who_is_not_the_chats_caller(serve, delegated):
    script = [use("write_off", amount=5), "Done"]
    h, g = await serve(
        [use("delegate", agent="scout", task="Go"), *script, "Done"] if delegated else script, **ROLES
    )
    own = HttpChat(g.http("ada", roles=["approver"]))
    await own.do("send", "p", content="Write it off")
    call, boss = await waiting_call(own), await theirs(g.http("kim", name="Kim", roles=["approver"]), own)

    async def inbox():
        return (await boss.http.get("/v1/inbox")).json()["items"]

    [item] = await until(inbox)
    assert (item["chat"]["id"], item["approval"]["arguments"], item["may_decide"]) == (
        boss.id,
        {"amount": 5},
        True,
    )
    assert (await g.http("eve").get("/v1/inbox")).json()["items"] == []
    assert (await own.post("decide", call_id=call, approve=True)).status_code == 403

    # The chat holds the rule itself, for whoever signals it.
    direct = h.client.chat(boss.id[1:])
    with pytest.raises(InvalidInput, match="only an approver"):
        await direct.decide(call, True, by="kim", wait=5)
    await direct.decide(call, True, by="kim")
    await direct.decide(call, True, by="ada", approver=True)
    assert len((await status_where(direct, lambda status: len(status.rejected) == 2)).approvals) == 1

    assert (await boss.post("decide", params={"wait": 30}, call_id=call, approve=True)).json()[
        "kind"
    ] == "taken"
    await own.read("replies/p")
    assert "Wrote off 5" in str(
        [
            [e.wire() for e in await h.client.chat(c.id).transcript()]
            for c in await h.client.chats(delegations=True)
        ]
    )
    [act] = (await own.read("acts"))["acts"]
    assert (act["act"], act["by"]) == ("approve", {"id": "kim", "name": "Kim"})


@on_shared_loop
async def test_a_caller_can_deny_what_it_may_not_approve_also_by_a2a(serve):
    _, g = await serve([use("write_off", amount=5), "Understood"], **ROLES)
    async with await a2a.client(g, "ada") as agent:
        task = await a2a.send(agent, "Write it off")
        with pytest.raises(Exception, match="only an approver"):
            await a2a.send(agent, {"approve": True}, task=task.id)
        assert a2a.text(await a2a.send(agent, {"approve": False}, task=task.id)) == "Understood"


@on_shared_loop
async def test_an_operators_acts_are_recorded_in_order_and_the_chat_stays_its_callers(serve):
    _, g = await serve(**ROLES)
    own = HttpChat(g.http("ada"))
    await own.ask("Hi")
    chat = await theirs(g.http("kim", roles="operator"), own)
    await chat.do("pause")
    await chat.do("rewind", turn=99)
    await chat.do("configure", max_steps=3)
    await chat.do("resume")
    assert '"ada"' in await chat.ask("call whoami", "mine")
    assert await chat.read("settings") == {"max_steps": 3, "agent": "clerk"}
    assert await own.read("settings") == {}
    await chat.do("close")
    page = await own.read("acts", limit=4)
    earlier = await own.read("acts", before=page["acts"][0]["cursor"])
    assert [(each["act"], each["by"]["id"]) for each in earlier["acts"] + page["acts"]] == [
        (act, "kim") for act in ("pause", "configure", "resume", "prompt", "close")
    ]
    assert (page["more"], earlier["more"]) == (True, False)


@on_shared_loop
@pytest.mark.parametrize("signed_in", [True, False])
async def test_a_fork_is_its_makers(serve, signed_in):
    h, g = await serve(**ROLES) if signed_in else await serve()
    source = h.chat(caller="ada")
    await source.ask("Hi")
    fork = HttpChat(g.http("kim", roles=["operator"]), new_id())
    await fork.http.post("/v1/chats", json={"id": fork.id, "fork_from": "~" * signed_in + source.id})
    assert '"ada"' not in await fork.ask("call whoami")
    assert len((await fork.read("transcript"))["entries"]) == 6
    assert [each.id for each in await h.client.chats(caller="ada")] == [source.id]


@on_shared_loop
async def test_the_list_takes_filters_and_cursors_and_refuses_what_it_does_not_know(serve):
    _, g = await serve(**ROLES)
    for id in ("one", "two"):
        await HttpChat(g.http("ada", name="Ada"), id).ask(f"A parcel, number {id}")
    await HttpChat(g.http("bob"), "one").ask("A parcel")

    async def listed(query, sub="kim", **claims):
        return await g.http(sub, **(claims or {"roles": ["operator"]})).get(f"/v1/chats?{query}")

    first = (await listed("attention=&state=idle&agent=&caller=&q=parcel+ada&order=activity&limit=1")).json()
    assert [(each["own_id"], each["caller_name"]) for each in first["chats"]] == [("two", "Ada")]
    rest = (await listed(f"q=parcel+ada&order=activity&cursor={first['cursor']}")).json()
    assert ([each["own_id"] for each in rest["chats"]], rest["more"]) == (["one"], False)
    assert [each["caller"] for each in (await listed("q=parcel", "bob", roles=[])).json()["chats"]] == ["bob"]
    for query in ("state=failed", "attention=idle", "order=cost", "cursor=x"):
        response = await listed(query)
        assert (response.status_code, query.split("=")[0] in response.json()["message"]) == (422, True)


@on_shared_loop
async def test_a_dismissal_is_recorded_on_a_chat_that_has_closed_too(serve):
    h, _ = await serve([use("refund", amount=1)])
    await (chat := h.chat()).send("Refund me")
    await until(lambda: h.client.chats(attention="approval"))
    await h.client.temporal.get_workflow_handle(chat.id).terminate()
    await chat.by("kim").dismiss()
    assert [(act.act, act.by.id) for act in await chat.acts()] == [("dismiss", "kim")]


@pytest.mark.parametrize(
    ("path", "claims", "roles"),
    [
        ("roles", {"roles": ["approver", "other"]}, ("approver",)),
        ("scope", {"scope": "openid operator approver"}, ("operator", "approver")),
        ("realm_access.roles", {"realm_access": {"roles": ["operator"]}}, ("operator",)),
        (
            "https://app.test/roles",
            {"https://app.test/roles": {"operator": True, "approver": False}},
            ("operator",),
        ),
        ("roles", {"roles": "not-operator", "operator": True}, ()),
        ("a.b", {"a": [{"b": "operator"}]}, ()),
    ],
)
def test_roles_are_read_in_the_forms_that_providers_issue(path, claims, roles):
    assert roles_in(claims, GatewaySettings.load(**AUTH, roles_claim=path)) == roles
