"""The agent that the gateway's tests talk to, and one of its chats over HTTP."""

import json
import secrets
from base64 import b64decode
from contextlib import asynccontextmanager
from urllib.parse import quote

from tests.support.waiting import until
from wakeful.agents import Agent, Blocked, ToolContext, tool
from wakeful.skills import alarms, page_tools, questions

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@tool
async def whoami(ctx: ToolContext) -> dict:
    """Who is calling."""
    return {"caller": ctx.caller, "metadata": ctx.metadata}


@tool(approval=True)
async def refund(amount: int, note: str = "") -> str:
    """Pay money back."""
    return f"Refunded {amount}{note[-20:]}"


@tool(approval=True, needs_approver=True)
async def write_off(amount: int) -> str:
    """Give up on a debt."""
    return f"Wrote off {amount}"


@tool
async def repeat(text: str) -> str:
    """Say something back."""
    return text


@tool
async def hand_over(ctx: ToolContext, name: str, text: str, times: int = 1) -> str:
    """Give the person a file."""
    return ctx.share(name, text * times).sha256


def no_swearing(prompt):
    if "darn" in prompt.text:
        raise Blocked("Mind your language.")


scout = Agent("scout", tools=[whoami, write_off])
clerk = Agent(
    "clerk",
    tools=[whoami, refund, write_off, repeat, hand_over],
    skills=[alarms(), questions(), page_tools("page_*")],
    delegates=[scout, Agent("strict", gate=no_swearing)],
)


def new_id():
    return f"chat-{secrets.token_hex(6)}"


class HttpChat:
    def __init__(self, http, id=None):
        self.http, self.id = http, id or new_id()
        self.path = f"/v1/chats/{quote(self.id, safe='')}"

    async def post(self, route, key=None, /, params=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return await self.http.post(f"{self.path}/{route}", json=body, headers=headers, params=params)

    async def do(self, route, key=None, /, **body):
        response = await self.post(route, key, **body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def read(self, route="", **params):
        response = await self.http.get(f"{self.path}/{route}".rstrip("/"), params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def ask(self, content, key=None):
        return (await self.do("ask", key, content=content))["text"]

    async def status_where(self, condition):
        async def check():
            return status if condition(status := await self.read()) else None

        return await until(check)

    @asynccontextmanager
    async def events(self, **options):
        async with self.http.stream("GET", f"{self.path}/events", **options) as response:
            assert response.status_code == 200
            yield _events(response)


async def _events(response):
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            id = int(line[4:])
        elif line.startswith("data: "):
            event = json.loads(line[6:])
            assert event["cursor"] == id
            yield event


async def up_to(events, type):
    taken = []
    async for event in events:
        taken.append(event)
        if event["type"] == type:
            return taken
    raise AssertionError(f"The stream ended before any {type}.")


def streamed(events):
    return "".join(event["text"] for event in events if event["type"] == "text_delta")
