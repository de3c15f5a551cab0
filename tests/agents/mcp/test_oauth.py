import asyncio
import stat
import webbrowser

import httpx2
import pytest
from typer.testing import CliRunner

from tests.support.mcp_http import Issuer, until
from wakeful.agents.mcp import McpServer
from wakeful.cli.commands.mcp import app


@pytest.fixture(autouse=True)
def person_at_a_browser(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, timeout=60))


async def cli(*args):
    return await asyncio.to_thread(CliRunner().invoke, app, args)


async def test_a_login_is_used_refreshed_and_revoked(worker, host, tmp_path):
    issuer = Issuer()
    await host.serve(issuer.app(host))
    servers = [McpServer(host.url, name="s", oauth=True)]
    assert await worker.tools(servers) == {}
    assert "wakeful mcp login" in worker.warnings[0]

    login = await cli("login", host.url)
    assert login.exit_code == 0, login.output
    assert stat.S_IMODE((tmp_path / ".wakeful/mcp/oauth.sqlite3").stat().st_mode) == 0o600
    add = (await until(lambda: worker.tools(servers)))["s__add"]
    assert await worker.call(add, a=1, b=1) == "2"

    issuer.access.clear()
    assert await asyncio.gather(*(worker.call(add, a=n, b=1) for n in range(3))) == ["1", "2", "3"]
    assert issuer.refreshes == 1

    assert await worker.tools([host.url]) == {}, "a server without oauth=True must not borrow the login"

    assert "Logged out" in (await cli("logout", host.url)).output
    assert issuer.access == issuer.refresh == {}
    assert await worker.tools(servers) == {}
    assert "No login is saved" in (await cli("logout", host.url)).output


async def test_login_says_what_is_wrong(host, tmp_path):
    (tmp_path / "mcp.json").write_text(f'{{"mcpServers": {{"shop": {{"url": "{host.url}?key=SECRET"}}}}}}')
    for args, message in [
        (["shop"], "together with --file"),
        (["shp", "--file", "mcp.json"], "It has: shop."),
        (["shop", "--file", "mcp.json"], "Could not log in to shop"),
    ]:
        result = await cli("login", *args)
        assert result.exit_code == 1
        assert message in result.output
        assert "SECRET" not in result.output
