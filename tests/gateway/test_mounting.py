"""The gateway inside another's application, behind that application's sign-in."""

from contextlib import asynccontextmanager

import httpx2
import pytest
from fastapi import FastAPI, HTTPException
from playwright.async_api import expect

from tests.gateway.browser import write
from tests.gateway.chats import HttpChat, new_id
from tests.gateway.hosting import hosting
from tests.support.api import use
from wakeful.client import WakefulError
from wakeful.gateway import Gateway, Identity

pytestmark = pytest.mark.asyncio(loop_scope="module")

PREFIX = "/t/my shop/agent"


def who(request):
    if (name := request.cookies.get("user")) == "banned":
        raise HTTPException(403, "Pay your bill")
    return request.app.state.people.get(name, name)


@asynccontextmanager
async def mounted(h):
    gateway = Gateway(authenticate=who, client=h.client)
    app = FastAPI(lifespan=gateway.lifespan)
    app.state.people = {"kim": Identity(7, name="Kim", roles=["operator"])}
    app.mount("/t/{tenant}/agent", gateway)
    async with hosting(app) as origin:
        yield origin


def client(origin, user=None):
    return httpx2.AsyncClient(
        base_url=origin + PREFIX, cookies={"user": user} if user else {}, timeout=60, trust_env=False
    )


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setenv("WAKEFUL_BACKEND_TIMEOUT", "60")


async def test_the_applications_function_names_the_caller_and_its_roles(shared, hosted):
    hosted.script = [use("whoami"), use("hand_over", name="a.txt", text="Hi"), "Done."]
    async with mounted(shared.h) as origin, client(origin, "ada") as ada, client(origin, "kim") as kim:
        chat = HttpChat(ada, f"a/b {new_id()}")
        await chat.ask("Who am I?")
        assert '"id": "ada"' in str(hosted.requests[-1]["messages"]).replace('":"', '": "')
        assert (await kim.get(chat.path)).status_code == 404
        [listed] = (await kim.get("/v1/chats")).json()["chats"]
        await (theirs := HttpChat(kim, listed["id"])).do("pause")
        await theirs.status_where(lambda status: status["state"] == "paused")
        assert [(act["act"], act["by"]["name"]) for act in (await chat.read("acts"))["acts"]] == [
            ("pause", "Kim")
        ]

        history = (await ada.get(chat.path.replace("chats", "ai-sdk") + "/messages")).json()
        assert (await ada.get(history["messages"][-1]["parts"][-1]["url"])).text == "Hi"
        assert (await ada.get("/openapi.json")).json()["servers"] == [{"url": PREFIX}]


async def test_nobody_and_another_sites_page_are_refused(shared, hosted, monkeypatch):
    monkeypatch.setenv("WAKEFUL_ALLOWED_ORIGINS", "https://friend.test")
    async with mounted(shared.h) as origin, client(origin) as http:

        async def status(user, **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()} | {
                "Cookie": f"user={user}"
            }
            return (await http.post("/v1/chats/none/pause", headers=headers)).status_code

        assert [await status(user) for user in ("", "banned", "ada")] == [401, 403, 404]
        assert await status("ada", origin=origin) == await status("ada", sec_fetch_site="same-origin") == 404
        assert await status("ada", origin="https://friend.test", sec_fetch_site="cross-site") == 404
        assert (
            await status("ada", origin="https://foe.test")
            == await status("ada", sec_fetch_site="same-site")
            == 403
        )
        assert "WAKEFUL_PUBLIC_URL" in (await http.get("/.well-known/agent-card.json")).text


async def test_a_gateway_that_was_not_started_says_how_and_one_alone_starts_itself(shared, hosted):
    gateway = Gateway(client=shared.h.client)
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(gateway), base_url="http://127.0.0.1"
    ) as http:
        with pytest.raises(WakefulError, match=r"lifespan=gateway\.lifespan"):
            await http.get("/healthz")
    async with hosting(gateway) as origin, httpx2.AsyncClient(trust_env=False) as http:
        assert (await http.get(f"{origin}/v1/caller")).json()["id"] is None
        assert gateway.client is shared.h.client


@pytest.mark.long
async def test_the_console_works_under_the_prefix_with_the_applications_cookie(shared, hosted, page):
    hosted.script = ["Hello, Ada."]
    async with mounted(shared.h) as origin:
        await page.goto(origin + PREFIX)
        await expect(page.get_by_text("Sign in to the application that")).to_be_visible()
        await page.context.add_cookies([{"name": "user", "value": "ada", "url": origin}])
        await page.get_by_role("button", name="Reload").click()
        await write(page, "Hi")
        await expect(page.get_by_text("Hello, Ada.").first).to_be_visible()
        await expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
