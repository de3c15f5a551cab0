"""A gateway that is killed, and one that has lost Temporal, its workers or its store."""

import asyncio
import signal
from types import SimpleNamespace

import httpx2
import pytest
from temporalio.client import Client

from tests.gateway.chats import HttpChat, clerk, new_id
from tests.support.api import Hold
from tests.support.gateway import gateway, wakeful_serve
from tests.support.servers import DevServer
from wakeful.client import connect

pytestmark = pytest.mark.long


async def test_a_request_that_dies_with_its_gateway_is_answered_once_by_another(run, api, dev_server):
    hold = Hold()
    h = await run(clerk, [["Once", hold]])
    async with (
        wakeful_serve(h.settings, dev_server.address) as (process, url),
        httpx2.AsyncClient(base_url=url) as http,
    ):
        http.timeout = 60
        chat = HttpChat(http)
        asking = asyncio.create_task(chat.ask("Hi", "key"))
        await hold.until_reached()
        process.send_signal(signal.SIGKILL)
        with pytest.raises(httpx2.TransportError):
            await asking
    hold.release()
    async with gateway(h) as other:
        assert await HttpChat(other.http(), chat.id).ask("Hi", "key") == "Once"
    assert len(api.requests) == 1


async def test_without_temporal_the_answer_is_503(run, tmp_path):
    h = await run(clerk)
    chat = h.chat()
    await chat.ask("Hi")
    with DevServer(tmp_path) as server:
        gone = await Client.connect(server.address)
    async with (
        connect(gone, db=h.settings.db) as client,
        gateway(SimpleNamespace(client=client), backend_timeout=0.3) as g,
    ):
        over_http = HttpChat(g.http(), chat.id)
        for response in (await over_http.post("send", content="Hi"), await g.http().get(over_http.path)):
            assert (response.status_code, "Retry-After" in response.headers) == (503, True)
        ready = await g.http().get("/readyz")
        assert (ready.status_code, ready.json()["temporal"]) == (503, False)
        assert (await g.http().get("/healthz")).status_code == 200


async def test_without_a_worker_or_a_store_prompts_queue_and_reads_are_503(temporal, tmp_path):
    db = f"sqlite:///{tmp_path}/none.db"
    async with (
        connect(temporal, task_queue=new_id(), db=db, worker_timeout=0.05) as client,
        gateway(SimpleNamespace(client=client)) as g,
    ):
        chat = HttpChat(g.http())
        asked = await chat.post("ask", "key", content="Hi")
        assert (asked.status_code, 'Prompt "key" stays queued' in asked.json()["message"]) == (503, True)
        listed = await chat.http.get("/v1/chats")
        assert (listed.status_code, listed.json()["kind"], "none.db" in listed.text) == (
            503,
            "no_store",
            False,
        )
        ready = await chat.http.get("/readyz")
        assert (ready.status_code, ready.json()["store"], ready.json()["worker"]) == (503, False, False)
