import asyncio
import json
import logging
from datetime import timedelta

import pytest
from starlette.responses import JSONResponse, Response

from tests.support.mcp_http import Host, listing, until
from tests.support.mcp_server import shop
from wakeful.agents.mcp import McpServer, sources
from wakeful.agents.tools import ToolError

EMPTY = {"type": "object"}


def with_sessions(app):
    """The app as a server from before `server/discover`, which keeps a session for each client."""

    async def older(scope, receive, send):
        if (b"mcp-method", b"server/discover") in scope.get("headers", ()):
            return await Response(status_code=400)(scope, receive, send)
        return await app(scope, receive, send)

    return older


async def test_a_plain_url_gives_tools_that_run(worker, host):
    await host.serve(shop().streamable_http_app())
    tools = await worker.tools([host.url])
    add = tools["127_0_0_1__add"]
    assert add.description == "Adds two numbers."
    assert await worker.call(add, a=2, b=3) == "5"
    with pytest.raises(ToolError, match="'b' is a required property"):
        add.validate({"a": 2})
    with pytest.raises(ToolError, match="cannot use glue"):
        await worker.call(tools["127_0_0_1__complain"], about="glue")
    assert await worker.blocks(tools["127_0_0_1__picture"]) == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}}
    ]


async def test_a_result_of_megabytes_arrives_whole(worker, host):
    await host.serve(with_sessions(shop().streamable_http_app()))
    tools = await worker.tools([McpServer(host.url, name="s")])
    assert len(await worker.call(tools["s__large"])) == 3_000_000


async def test_each_caller_can_have_a_credential_of_their_own(worker, host):
    await host.serve(shop().streamable_http_app())

    def servers(ctx):
        return [McpServer(host.url, name="s", bearer=f"{ctx}\n", key="k-1", headers={"X-Team": "red"})]

    first, second = await worker.tools(servers, ctx="one"), await worker.tools(servers, ctx="two")
    assert await worker.call(first["s__header"], name="authorization") == "Bearer one"
    assert await worker.call(second["s__header"], name="authorization") == "Bearer two"
    assert await worker.call(first["s__header"], name="x-api-key") == "k-1"
    assert await worker.call(first["s__header"], name="x-team") == "red"


async def test_policy_is_set_for_a_server_and_for_single_tools(worker, host):
    await host.serve(shop().streamable_http_app())
    own = {
        "add": {"approval": lambda a: a > 9, "idempotent": True},
        "pid": {"approval": False, "background": True},
        "large": {"approval": lambda a, b: True},
        "typo": {"approval": True},
    }
    server = McpServer(host.url, name="s", approval=True, approval_timeout=5, timeout=9, tools=own)
    tools = await worker.tools([server])
    add, pid, other = tools["s__add"], tools["s__pid"], tools["s__picture"]
    assert [await add.needs_approval({"a": a, "b": 0}) for a in (9, 10)] == [False, True]
    assert (add.idempotent, add.timeout) == (True, timedelta(seconds=9))
    assert (pid.approval, pid.background) == (False, True)
    assert (other.approval, other.idempotent, other.background) == (True, False, None)
    assert "s__large" not in tools
    assert "has no tool typo" in worker.warnings[0]
    assert "'large' of MCP server \"s\" is left out" in worker.warnings[1]


async def test_names_are_valid_distinct_and_do_not_depend_on_the_other_tools(worker, other_worker, host):
    names = ["a.b", "a_b", "a b", "x" * 100, "x" * 101, "mine", "日本"]
    schemas = dict.fromkeys(names, EMPTY)
    await host.serve(listing(schemas))
    servers = [McpServer(host.url, name="s")]
    tools = await worker.tools(servers, taken={"s__mine"})
    reached = {name: (await worker.call(tool)).removesuffix(" {}") for name, tool in tools.items()}
    assert list(reached.values()) == sorted(names)
    assert "s__mine" not in tools

    del schemas["a_b"], schemas["x" * 100]
    schemas["a.b"] = schemas.pop("a.b")
    fewer = await other_worker.tools(servers, taken={"s__mine"}, refresh=False)
    assert list(fewer) == [name for name in tools if reached[name] in schemas]


async def test_a_list_holds_for_a_turn_and_is_read_again_at_the_next(worker, host):
    schemas = {"old": EMPTY}
    await host.serve(listing(schemas))
    servers = [McpServer(host.url, name="s")]
    await worker.tools(servers)
    schemas["new"] = EMPTY
    assert list(await worker.tools(servers, refresh=False)) == ["s__old"]
    assert list(await worker.tools(servers)) == ["s__new", "s__old"]


async def test_an_argument_that_the_api_cannot_name_reaches_the_server_under_its_own(worker, host):
    await host.serve(listing({"find": {"type": "object", "properties": {"$filter": {"type": "string"}}}}))
    find = (await worker.tools([McpServer(host.url, name="s")]))["s__find"]
    [argument] = find.input_schema["properties"]
    assert await worker.call(find, **{argument: "x"}) == "find {'$filter': 'x'}"


async def test_a_union_at_the_root_of_a_schema_becomes_an_object(worker, host):
    union = {
        "anyOf": [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "name")]
    }
    await host.serve(listing({"find": {"type": "object", **union}}))
    find = (await worker.tools([McpServer(host.url, name="s")]))["s__find"]
    assert list(find.input_schema) == ["type", "properties"]
    assert await worker.call(find, name="x") == "find {'name': 'x'}"


async def test_a_refused_connection_costs_only_that_server_and_renames_nothing(worker, host):
    await host.serve(listing({"go": EMPTY}))
    down = Host()
    try:
        before = await worker.tools([down.url, host.url])
        assert len(before) == 1
        assert "is unavailable: ConnectError" in worker.warnings[0]
        await down.serve(listing({"go": EMPTY}))
        after = await until(lambda: both(worker.tools([down.url, host.url])))
        assert before.keys() < after.keys()
    finally:
        await down.close()


async def both(tools):
    tools = await tools
    return len(tools) == 2 and tools


async def test_a_server_that_hangs_is_waited_for_once_and_comes_back_by_itself(worker, host):
    host.hang()
    servers = [McpServer(host.url, name="s", connect_timeout=2)]
    assert await worker.tools(servers) == {}
    next_turn = asyncio.create_task(worker.tools(servers))
    for _ in range(20):  # Turns of the loop, not time: it waits for nothing outside.
        await asyncio.sleep(0)
    assert next_turn.result() == {}
    assert "did not answer within 2 s" in worker.warnings[0]

    await host.serve(listing({"go": EMPTY}))
    assert list(await until(lambda: worker.tools(servers))) == ["s__go"]
    assert worker.warnings == []


@pytest.mark.parametrize(("idempotent", "error"), [(False, ToolError), (True, ConnectionError)])
async def test_a_death_in_mid_call_is_retryable_only_if_idempotent(worker, host, tmp_path, idempotent, error):
    await host.serve(shop().streamable_http_app())
    tools = await worker.tools([McpServer(host.url, name="s", idempotent=idempotent)])
    started = tmp_path / "started"
    call = asyncio.create_task(
        worker.call(tools["s__wait"], started=str(started), until=str(tmp_path / "no"))
    )
    await until(started.exists)
    await host.stop()
    with pytest.raises(error, match="outcome is unknown"):
        await call
    with pytest.raises(error, match="did not run"):
        await worker.call(tools["s__add"], a=1, b=1)


async def test_a_call_survives_a_restart_that_lost_the_session(worker, host):
    await host.serve(with_sessions(shop().streamable_http_app()))
    header = (await worker.tools([McpServer(host.url, name="s")]))["s__header"]
    session = await worker.call(header, name="mcp-session-id")
    assert await worker.call(header, name="mcp-session-id") == session
    await host.stop()
    await host.serve(with_sessions(shop().streamable_http_app()))
    assert await worker.call(header, name="mcp-session-id") not in (session, "unset")


async def test_cancelling_one_call_leaves_the_others_running(worker, host, tmp_path):
    await host.serve(shop().streamable_http_app())
    wait = (await worker.tools([McpServer(host.url, name="s")]))["s__wait"]
    marks, finish = [tmp_path / "a", tmp_path / "b"], tmp_path / "finish"
    first, second = (asyncio.create_task(worker.call(wait, started=str(m), until=str(finish))) for m in marks)
    await until(lambda: all(mark.exists() for mark in marks))
    first.cancel()
    await asyncio.wait([first])
    finish.touch()
    assert first.cancelled()
    assert await second == "done"


@pytest.mark.parametrize("status", [400, 401])
async def test_secrets_reach_no_warning_repr_or_log(worker, host, caplog, status):
    async def quotes_the_request(scope, receive, send):
        if scope["type"] == "http":
            message = json.dumps([scope["query_string"].decode(), [v.decode() for _, v in scope["headers"]]])
            error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}
            await JSONResponse(error, status)(scope, receive, send)

    await host.serve(quotes_the_request)
    caplog.set_level(logging.DEBUG)
    url = host.url.replace("//", "//user:SECRET-1@") + "?token=SECRET-2"
    server = McpServer(url, key="SECRET-3", headers={"X-Other": "SECRET-4"})
    assert await worker.tools([server]) == {}
    assert f"HTTP {status}" in worker.warnings[0]
    assert "HTTP Request" in caplog.text
    assert "SECRET" not in worker.warnings[0] + caplog.text + repr(server)


async def test_a_function_that_fails_or_hangs_is_a_warning(worker, monkeypatch):
    def fails():
        raise PermissionError("token SECRET was refused")

    assert await worker.tools(fails) == {}
    assert "raised PermissionError at" in worker.warnings[0]
    assert "SECRET" not in worker.warnings[0]

    async def hangs():
        await asyncio.Event().wait()

    monkeypatch.setattr(sources, "FUNCTION_SECONDS", 0.01)
    assert await worker.tools(hangs) == {}
    assert "took over" in worker.warnings[0]
