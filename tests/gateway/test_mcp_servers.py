"""Callers' own MCP servers: real ones on loopback, one with its own OAuth issuer."""

import base64
import json
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from playwright.async_api import expect

from tests.gateway.browser import chromium, press, visit
from tests.gateway.chats import HttpChat
from tests.support.api import use
from tests.support.gateway import gateway
from tests.support.mcp_http import Host, Issuer
from tests.support.mcp_server import shop
from wakeful.agents import Agent, caller_mcp_servers
from wakeful.agents.mcp import caller_access
from wakeful.client import WakefulError

KEY = base64.b64encode(b"k" * 32).decode()
ALLOWED = {"caller_mcp_hosts": "*", "caller_mcp_networks": "127.0.0.1/32", "encryption_keys": KEY}
clerk = Agent("clerk", mcp_servers=[caller_mcp_servers()])


@pytest.fixture
async def w(run):
    async with AsyncExitStack() as stack:
        plain, guarded, issuer = Host(), Host(), Issuer()
        for host, app in ((plain, shop().streamable_http_app()), (guarded, issuer.app(guarded))):
            stack.push_async_callback(host.close)
            await host.serve(app)
        h = await run([clerk, Agent("other")], settings=ALLOWED)
        g = await stack.enter_async_context(gateway(h, auth=True, caller_fields="agent"))
        yield SimpleNamespace(h=h, g=g, plain=plain, guarded=guarded, issuer=issuer, ada=g.http("ada"))


async def add(http, name, url, **more):
    return await http.post("/v1/mcp-servers", json={"name": name, "url": url, **more})


async def offered(api, http, **start):
    api.script = ["Hello"]
    chat = HttpChat(http)
    await http.post("/v1/chats", json={"id": chat.id, **start})
    await chat.ask("Hi")
    return {
        each["name"].partition("__")[0] for each in api.requests[-1].get("tools", []) if "__" in each["name"]
    }


async def result_of(api, http, tool, **arguments):
    api.script = [use(tool, **arguments), "Done."]
    await (chat := HttpChat(http)).ask("Go")
    return (await chat.read("transcript"))["entries"][2]["results"][0]["content"][0]["text"]


async def callback_for(http, name):
    """Where the issuer sends the browser back to."""
    url = (await http.post(f"/v1/mcp-servers/{name}/sign-in")).json()["url"]
    async with httpx2.AsyncClient(trust_env=False) as browser:
        return (await browser.get(url)).headers["location"]


def stored_bytes(h):
    return b"".join(
        each.read_bytes() for each in Path(h.settings.db.removeprefix("sqlite:///")).parent.glob("*.db*")
    )


async def test_a_server_is_its_callers_alone_where_the_agent_allows_and_while_it_is_on(w, api):
    assert (await add(w.ada, "shop", w.plain.url, bearer="a-secret-key-1")).status_code == 204
    assert await offered(api, w.ada) == {"my_shop"}
    assert await offered(api, w.g.http("bob")) == await offered(api, w.ada, agent="other") == set()
    assert await result_of(api, w.ada, "my_shop__header", name="authorization") == "Bearer ***"
    assert (await w.g.http("bob").delete("/v1/mcp-servers/shop")).status_code == 404

    await w.ada.post("/v1/mcp-servers/shop/switch", json={"enabled": False})
    assert await offered(api, w.ada) == set()
    shown = {
        "name": "shop",
        "origin": w.plain.origin,
        "enabled": False,
        "has_bearer": True,
        "signed_in": False,
    }
    assert (await w.ada.get("/v1/mcp-servers")).json() == [shown]
    assert b"a-secret-key-1" not in stored_bytes(w.h)

    await w.h.client.erase("ada")
    assert (await w.ada.get("/v1/mcp-servers")).json() == []


async def test_a_sign_in_serves_every_worker_is_refreshed_masked_and_revoked(w, api):
    await add(w.ada, "shop", w.guarded.url)
    api.script = ["Hello"]
    await (chat := HttpChat(w.ada)).ask("Hi")
    assert "Sign in to it" in json.dumps(await chat.read("timeline"))

    callback = await callback_for(w.ada, "shop")
    # A link that is passed to somebody else must not give their account to whoever made it.
    assert (await w.g.http().get(callback)).status_code == 400
    async with httpx2.AsyncClient(cookies=w.ada.cookies, trust_env=False) as tab:
        assert "You are signed in" in (await tab.get(callback)).text
    assert (await w.ada.get("/v1/mcp-servers")).json()[0]["signed_in"]
    assert await result_of(api, w.ada, "my_shop__header", name="authorization") == "Bearer ***"

    tokens = [*w.issuer.access, *w.issuer.refresh]
    w.issuer.access.clear()
    await w.h.start_worker()
    assert (await result_of(api, w.ada, "my_shop__add", a=1, b=2), w.issuer.refreshes) == ("3", 1)
    assert not any(each.encode() in stored_bytes(w.h) for each in (*tokens, *w.issuer.access))

    await add(bob := w.g.http("bob"), "shop", w.guarded.url)
    assert await offered(api, bob) == set()
    assert (await w.ada.delete("/v1/mcp-servers/shop")).status_code == 204
    assert not w.issuer.refresh


async def test_addresses_are_screened_as_they_are_added_and_again_as_they_are_called(w, api):
    port = w.plain.port
    for url in (
        f"http://127.0.0.2:{port}/mcp",
        f"http://a:b@127.0.0.1:{port}/mcp",
        "ftp://127.0.0.1/",
        "shop",
    ):
        refused = await add(w.ada, "shop", url)
        assert (refused.status_code, "The url is refused" in refused.text) == (422, True)
    assert (await add(w.ada, "a b", w.plain.url)).status_code == 422
    assert (await add(w.ada, "shop", w.plain.url, bearer="a\nb")).status_code == 422
    assert [
        (await add(w.ada, "shop", url)).status_code for url in (w.plain.url, w.plain.url, w.guarded.url)
    ] == [204, 204, 422]

    w.h.settings.caller_mcp_networks = []
    await w.h.start_worker()
    assert await offered(api, w.ada) == set()
    assert (await w.ada.post("/v1/mcp-servers/shop/sign-in")).status_code in (400, 503)


async def test_an_answer_that_is_too_large_is_an_error(w, api, monkeypatch):
    monkeypatch.setattr(caller_access, "ANSWER_BYTES", 1_000_000)
    await add(w.ada, "shop", w.plain.url)
    assert "failed during the call" in await result_of(api, w.ada, "my_shop__large")


async def test_it_is_off_by_default_and_never_on_without_encryption(run):
    async with gateway(await run(clerk)) as g:
        assert (await add(g.http(), "shop", "http://127.0.0.1:1/")).status_code == 403
    with pytest.raises(WakefulError, match="WAKEFUL_ENCRYPTION_KEYS"):
        await gateway(await run(clerk, settings={"caller_mcp_hosts": "*"})).__aenter__()


@pytest.mark.long
async def test_the_console_adds_signs_in_and_switches_off(w, api):
    await (chat := w.h.chat()).ask("Hi")
    async with gateway(w.h) as g, chromium() as browser:
        page = await browser.new_page(viewport={"width": 1400, "height": 900})
        await visit(page, g, chat)
        await press(page, "Settings")
        await page.get_by_label("Name", exact=True).fill("shop")
        await page.get_by_label("Address").fill(w.guarded.url)
        await press(page, "Add server")
        await press(page, "Sign in")
        async with page.context.expect_page() as opened:
            await page.get_by_role("link", name="Go on at").click()
        await expect((await opened.value).get_by_text("You are signed in to shop")).to_be_visible()
        assert await offered(api, g.http()) == {"my_shop"}
        await page.get_by_role("checkbox", name="shop").uncheck()
        await expect(page.get_by_text("signed in")).to_be_visible()
        assert await offered(api, g.http()) == set()
