"""Signing in to the console, in real Chromium, with a real OpenID provider."""

import re
from contextlib import AsyncExitStack
from datetime import datetime
from types import SimpleNamespace

import jwt
import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.gateway import bearer, gateway, token
from tests.support.oidc import SECRET, Provider, new_key
from wakeful.gateway import issuer
from wakeful.gateway.settings import GatewaySettings
from wakeful.protocol.errors import WakefulError
from wakeful.testing.processes import HOST, free_port

on_shared_loop = pytest.mark.asyncio(loop_scope="module")
CODE = {"code": "made-up", "verifier": "v" * 43, "nonce": "n", "redirect_uri": f"http://{HOST}/"}


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared, hosted):
    """`provider, g = await site(...)`: a provider, and a gateway that is its client."""
    async with AsyncExitStack() as stack:

        async def start(*, refresh=False, **settings):
            port = free_port()
            provider = Provider(f"http://{HOST}:{port}/")
            stack.callback(provider.stop)
            provider.start(refresh=refresh)
            settings = {"jwt_issuer": provider.url, "oidc_client_id": "public"} | settings
            return provider, await stack.enter_async_context(gateway(shared.h, port=port, **settings))

        yield start


@pytest.fixture
def outlast(monkeypatch):
    """Moves the clock by which the gateway reads tokens to just past this one's end."""

    def move(token):
        end = jwt.decode(token, options={"verify_signature": False})["exp"]
        later = SimpleNamespace(now=lambda tz: datetime.fromtimestamp(end + 60, tz))
        monkeypatch.setattr(jwt.api_jwt, "datetime", later)

    return move


def held(page):
    return page.evaluate("sessionStorage.getItem('token')")


async def sign_in(page, login):
    await page.get_by_role("button", name="Sign in").click()
    await page.get_by_label("Login").fill(login)
    await page.keyboard.press("Enter")


async def chat_and_leave_a_draft(page):
    box = page.get_by_role("textbox", name="Message")
    await box.fill("A private matter")
    await box.press("Enter")
    await expect(page.locator(".answer:not(.draft)")).to_contain_text("A private matter")
    await box.fill("A private draft")
    return box


@pytest.mark.long
@on_shared_loop
async def test_a_person_signs_in_is_renewed_in_place_and_signs_out(site, page, outlast):
    _, g = await site(refresh=True, oidc_client_id="confidential", oidc_client_secret=SECRET)
    await page.goto(g.url)
    await sign_in(page, "eve")
    await expect(page.get_by_role("alert")).to_contain_text("refused: <b>Nobody</b> of that name")
    await sign_in(page, "bob")
    box = await chat_and_leave_a_draft(page)
    await expect(page.locator(".person")).to_contain_text("Bob")
    assert "code=" not in page.url

    outlast(first := await held(page))
    await box.press("Enter")
    await expect(page.locator(".answer:not(.draft)").last).to_contain_text("A private draft")
    assert await held(page) != first
    assert (await g.http().get("/v1/caller", headers=bearer(first))).status_code == 401

    await page.get_by_role("button", name="Sign out").click()
    await page.get_by_role("button", name="Leave").click()
    await expect(page.get_by_text("Signed out")).to_be_visible()
    await page.goto(g.url)
    await sign_in(page, "ada")
    await expect(page.locator("nav footer")).to_contain_text("Ada")


@pytest.mark.long
@on_shared_loop
async def test_after_expiry_a_person_finds_their_draft_and_the_next_person_nothing(site, page, outlast):
    _, g = await site()
    await page.goto(g.url)
    await sign_in(page, "bob")
    box = await chat_and_leave_a_draft(page)

    async def expire():
        outlast(await held(page))
        await expect(page.get_by_role("alert")).to_contain_text("expired")
        assert "private" not in await page.content() + page.url
        await page.context.clear_cookies()

    await expire()
    await sign_in(page, "bob")
    await expect(box).to_have_value("A private draft")
    await expire()
    await sign_in(page, "ada")
    await expect(page.locator("nav footer")).to_contain_text("Ada")
    kept = await page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert "private" not in await page.content() + page.url + kept


@pytest.mark.long
@on_shared_loop
async def test_the_providers_keys_can_rotate_and_its_claims_give_roles(site, page, monkeypatch):
    monkeypatch.setattr(issuer, "_REFETCH_SECONDS", 0)
    provider, g = await site(roles_claim="roles")

    async def token_of(login):
        await page.goto(f"{g.url}/healthz")
        await page.evaluate("sessionStorage.clear()")
        await page.goto(g.url)
        await sign_in(page, login)
        await expect(page.locator("nav footer")).to_contain_text(login.title())
        return await held(page)

    async def roles(token):
        response = await g.http().get("/v1/caller", headers=bearer(token))
        return response.json()["roles"] if response.is_success else response.status_code

    old = await token_of("ada")
    provider.keys.insert(0, new_key())
    provider.start()
    new = await token_of("bob")
    assert jwt.get_unverified_header(new)["kid"] == provider.keys[0]["kid"]
    assert [await roles(old), await roles(new)] == [["operator"], []]

    provider.keys.pop()
    provider.start()
    monkeypatch.setattr(issuer, "_FRESH_SECONDS", 0)
    await page.goto("about:blank")
    assert [await roles(new), await roles(old)] == [[], 401]
    provider.stop()
    assert await roles(new) == []


@pytest.mark.long
@on_shared_loop
async def test_a_code_works_only_with_the_state_verifier_and_nonce_of_its_tab(site, page):
    _, g = await site()
    await page.goto(f"{g.url}/?code=stolen&state=another")
    await expect(page.get_by_role("alert")).to_contain_text("not begun in this tab")
    for field, refusal in [("verifier", "refused the sign-in"), ("nonce", "another sign-in")]:

        async def altered(route, _, field=field):
            body = route.request.post_data_json
            await route.continue_(post_data=body and body | {field: "x" * 43})

        await page.route("**/sign-in", altered)
        await page.context.clear_cookies()
        await sign_in(page, "bob")
        await expect(page.get_by_role("alert")).to_contain_text(refusal)
        assert await held(page) is None


@on_shared_loop
async def test_bad_grants_and_an_absent_provider_are_refused_in_words(site, serve):
    provider, g = await site()

    async def refusal(g, body):
        response = await g.http().post("/sign-in", json=body)
        return f"{response.status_code} {response.json()['message']}"

    assert re.match(r"401 The provider refused", await refusal(g, CODE))
    assert re.match(r"401 The provider refused", await refusal(g, {"refresh_token": "made-up"}))
    assert re.match(r"422 ", await refusal(g, {"code": "alone"}))
    assert re.match(r"413 ", await refusal(g, {"refresh_token": "x" * 100_000}))
    assert (await g.http().get("/v1/caller", headers=bearer(token(iss=provider.url)))).status_code == 401

    _, misnamed = await serve(jwt_issuer=f"{provider.url}/", oidc_client_id="public")
    assert f'calls itself "{provider.url}"' in await refusal(misnamed, CODE)
    provider.stop()
    assert re.match(r"503 The identity provider does not answer", await refusal(g, CODE))

    _, plain = await serve(auth=True)
    assert (await plain.http().get("/sign-in")).json() == {"provider": None, "by_application": False}
    assert re.match(r"404 .*WAKEFUL_OIDC_CLIENT_ID", await refusal(plain, CODE))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"oidc_client_id": "console"}, "WAKEFUL_JWT_ISSUER"),
        ({"oidc_client_id": "console", "jwt_issuer": HOST}, "WAKEFUL_JWT_ISSUER"),
        ({"oidc_client_secret": "dummy"}, "WAKEFUL_OIDC_CLIENT_ID"),
        (
            {"oidc_client_id": "console", "jwt_issuer": f"http://{HOST}", "jwt_key": "k" * 32},
            "WAKEFUL_JWT_KEY",
        ),
    ],
)
def test_settings_that_cannot_sign_anybody_in_are_refused(settings, fix):
    with pytest.raises(WakefulError, match=fix):
        GatewaySettings.load(**settings)
