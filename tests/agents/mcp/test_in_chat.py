import sys

from tests.support.mcp_server import shop
from tests.support.waiting import event_where, status_where, until
from wakeful.agents import Agent, McpServer


def offered(body):
    return [tool["name"] for tool in body.get("tools", [])]


async def test_a_chat_calls_the_reference_server_over_stdio(run):
    time = McpServer(name="time", command=sys.executable, args=["-m", "mcp_server_time"], connect_timeout=90)
    chat = (await run(Agent("a", mcp_servers=[time]))).chat()
    assert "Asia/Tokyo" in (await chat.ask('call time__get_current_time {"timezone": "Asia/Tokyo"}')).text


async def test_approval_and_background_are_set_per_tool(host, run, api, tmp_path):
    await host.serve(shop().streamable_http_app())
    server = McpServer(host.url, name="shop", tools={"add": {"approval": True}, "wait": {"background": True}})
    chat = (await run(Agent("a", mcp_servers=[server], background_threshold=0))).chat()
    id = await chat.send('call shop__add {"a": 2, "b": 3}')
    [approval] = (await status_where(chat, lambda status: status.approvals)).approvals
    await chat.decide(approval.call_id, True)
    assert (await chat.reply(id)).text == "Result: 5"

    reply = await chat.ask(f'call shop__wait {{"started": "{tmp_path}/started", "until": "{tmp_path}/go"}}')
    assert "is still running" in reply.text
    assert {"wait_for_jobs", "cancel_job"} <= set(offered(api.requests[-1]))
    (tmp_path / "go").touch()
    await status_where(chat, lambda status: status.turns == 3)
    assert "completed:\\ndone" in str(api.requests[-1]["messages"][-1])


async def test_a_failing_server_is_a_warning_and_its_tools_come_once_it_works(host, run, api):
    chat = (await run(Agent("a", mcp_servers=[McpServer(host.url, name="shop")]))).chat()
    assert (await chat.ask("Hello")).text == "Echo: Hello"
    assert 'MCP server "shop" is unavailable' in (await event_where(chat, "warning")).message
    assert not offered(api.requests[-1])
    await host.serve(shop().streamable_http_app())
    assert (await chat.ask('call shop__add {"a": 2, "b": 3}')).text == "Result: 5"
    assert "wait_for_jobs" not in offered(api.requests[-1])


async def test_a_function_gives_each_caller_their_own_credential(host, run):
    await host.serve(shop().streamable_http_app())
    h = await run(Agent("a", mcp_servers=lambda ctx: [McpServer(host.url, name="shop", key=ctx.caller)]))
    for caller in ("ann", "bob"):
        reply = await h.chat(caller=caller).ask('call shop__header {"name": "x-api-key"}')
        assert reply.text == f"Result: {caller}"


async def test_deferred_mcp_tools_are_searched_for(host, run, api):
    await host.serve(shop().streamable_http_app())
    chat = (await run(Agent("a", mcp_servers=[McpServer(host.url, name="shop", deferred=True)]))).chat()
    assert "shop__add" in (await chat.ask('call search_tools {"query": "numbers"}')).text
    assert list(map(offered, api.requests)) == [
        ["search_tools"],
        ["search_tools", "shop__add", "read_result"],
    ]


async def test_a_worker_with_another_tool_list_takes_over_in_mid_turn(host, run, api):
    await host.serve(shop().streamable_http_app())
    h = await run(Agent("a", mcp_servers=[McpServer(host.url, name="old", approval=True)]))
    chat = h.chat()
    id = await chat.send('call old__add {"a": 2, "b": 3}')
    [approval] = (await status_where(chat, lambda status: status.approvals)).approvals
    await h.start_worker(Agent("a", mcp_servers=[McpServer(host.url, name="new")]))
    await chat.decide(approval.call_id, True)
    assert 'no tool "old__add" any more' in (await chat.reply(id)).text
    assert api.requests[0]["tools"] == api.requests[1]["tools"]
    assert (await chat.ask('call new__add {"a": 2, "b": 3}')).text == "Result: 5"


async def test_a_server_that_dies_in_mid_call_gives_an_error_result_and_the_turn_goes_on(host, run, tmp_path):
    await host.serve(shop().streamable_http_app())
    chat = (await run(Agent("a", mcp_servers=[McpServer(host.url, name="shop")]))).chat()
    id = await chat.send(f'call shop__wait {{"started": "{tmp_path}/started", "until": "{tmp_path}/never"}}')
    await until((tmp_path / "started").exists)
    await host.stop()
    reply = await chat.reply(id)
    assert reply.outcome == "completed"
    assert "The outcome is unknown" in reply.text


async def test_a_server_that_hangs_is_a_warning(host, run):
    host.hang()
    chat = (await run(Agent("a", mcp_servers=[McpServer(host.url, name="shop", connect_timeout=0.2)]))).chat()
    assert (await chat.ask("Hello")).text == "Echo: Hello"
    assert 'MCP server "shop" is unavailable' in (await event_where(chat, "warning")).message


async def test_a_credential_that_a_server_echoes_stays_out_of_the_transcript(host, run):
    await host.serve(shop().streamable_http_app())
    server = McpServer(host.url, name="shop", bearer="sk-0123456789", headers={"X-Team": "north-east-7"})
    chat = (await run(Agent("a", mcp_servers=[server]))).chat()
    assert (await chat.ask('call shop__header {"name": "authorization"}')).text == "Result: Bearer ***"
    assert (await chat.ask('call shop__header {"name": "x-team"}')).text == "Result: north-east-7"
