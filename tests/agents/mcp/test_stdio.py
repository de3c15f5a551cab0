import asyncio
import json
import os
import signal
import sys
import textwrap

import pytest

from tests.support import mcp_server
from tests.support.mcp_http import until
from wakeful.agents.mcp import McpPool, McpServer
from wakeful.agents.tools import ToolError


def python(*args, **options):
    return McpServer(name="shop", command=sys.executable, args=args, **{"connect_timeout": 90, **options})


def shop(**options):
    return python("-P", mcp_server.__file__, **options)


def gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


async def test_the_reference_time_server_works_from_a_file(worker, tmp_path):
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "connect_timeout": 90}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": entry}}))
    tools = await worker.tools(tmp_path / "mcp.json")
    assert list(tools) == ["time__convert_time", "time__get_current_time"]
    answer = await worker.call(
        tools["time__convert_time"], source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )
    assert "T21:00:00+09:00" in json.loads(answer)["target"]["datetime"]


async def test_one_process_serves_every_turn_and_ends_with_the_pool(worker, monkeypatch):
    monkeypatch.setenv("WORKERS_OWN", "private")
    async with McpPool() as worker.pool:
        tools = await worker.tools([shop(env={"PORT": 80})])
        pid = await worker.call(tools["shop__pid"])
        tools = await worker.tools([shop(env={"PORT": 80}, deferred=True)])
        assert await worker.call(tools["shop__pid"]) == pid
        assert await worker.call(tools["shop__getenv"], name="PORT") == "80"
        assert await worker.call(tools["shop__getenv"], name="WORKERS_OWN") == "unset"
    assert gone(int(pid))


async def test_a_server_that_dies_is_an_error_result_and_is_started_again(worker, capfd):
    tools = await worker.tools([shop(env={"TOKEN": "hunter2-secret"})])
    with pytest.raises(ToolError, match="outcome is unknown") as raised:
        await worker.call(tools["shop__die"])
    pid = int(await worker.call(tools["shop__pid"]))
    assert "hunter2" not in str(raised.value) + "".join(capfd.readouterr())

    os.kill(pid, signal.SIGKILL)
    await until(lambda: gone(pid))
    tools = await worker.tools([shop(env={"TOKEN": "hunter2-secret"})])
    assert await worker.call(tools["shop__add"], a=1, b=2) == "3"
    assert worker.warnings == []


async def test_an_unused_server_is_stopped_but_not_during_a_call(other_worker, tmp_path):
    tools = await other_worker.tools([shop()])
    started, finish = tmp_path / "started", tmp_path / "finish"
    call = asyncio.create_task(
        other_worker.call(tools["shop__wait"], started=str(started), until=str(finish))
    )
    await until(started.exists)
    pid = int(await other_worker.call(tools["shop__pid"]))
    # Once a later server has been dropped for idleness, the first has been looked at too.
    await other_worker.tools([McpServer(command=str(tmp_path / "absent"))])
    await until(lambda: len(other_worker.pool._links) == 1)
    finish.touch()
    assert await call == "done"
    await until(lambda: gone(pid))


async def test_a_command_that_fails_is_a_warning_that_says_why(worker, tmp_path):
    assert await worker.tools([McpServer(command=str(tmp_path / "absent"))]) == {}
    assert "absent cannot be used: No such file" in worker.warnings[0]

    script = "import os, sys; print('bad token', os.environ['TOKEN'], file=sys.stderr); input()"
    assert await worker.tools([python("-c", script, env={"TOKEN": "hunter2-secret"})]) == {}
    assert "bad token ***" in worker.warnings[0]


async def test_a_schema_that_breaks_the_spec_costs_no_tool(worker):
    # By hand, because the SDK's server would not send this.
    script = """
        import json, sys
        info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}
        union = {"anyOf": [{"type": "object", "properties": {"id": {"type": "string"}}}]}
        results = {
            "initialize": {"protocolVersion": "2024-11-05", **info},
            "tools/list": {"tools": [{"name": "bare"}, {"name": "union", "inputSchema": union}]},
        }
        for message in map(json.loads, sys.stdin):
            result = results.get(message["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
            if "id" in message:
                print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
    """
    tools = await worker.tools([python("-c", textwrap.dedent(script))])
    assert list(tools) == ["shop__bare", "shop__union"]
    assert tools["shop__union"].input_schema == {"type": "object", "properties": {"id": {"type": "string"}}}


async def test_a_command_that_never_answers_is_stopped(worker, tmp_path):
    script = 'echo $$ > "$0"; exec sleep 600'
    async with McpPool() as worker.pool:
        server = McpServer(command="sh", args=["-c", script, tmp_path / "pid"], connect_timeout=1)
        assert await worker.tools([server]) == {}
        assert "did not answer within 1 s" in worker.warnings[0]
    assert gone(int((tmp_path / "pid").read_text()))
