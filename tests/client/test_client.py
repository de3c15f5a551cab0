"""The client: large content, listings, and a clear error for each thing that can be missing."""

import asyncio
import secrets
import subprocess
import sys
from datetime import date

import pytest
from pydantic import BaseModel

from tests.support.agents import echo, last_blocks
from tests.support.api import Hold
from tests.support.histories import runs
from tests.support.waiting import event_where, status_where
from wakeful.agents import Agent
from wakeful.client import ChatNotFound, InvalidInput, NoWorker, StoreError, Unavailable, attachment, connect
from wakeful.testing.processes import free_port

agent = Agent("a", compaction=None)


async def test_an_attachment_too_large_for_a_signal_goes_through_the_store(run, api, tmp_path):
    (path := tmp_path / "notes.txt").write_text("word " * 600_000, encoding="utf-8-sig")
    h = await run(agent, ["Read."])
    chat = h.chat()
    await chat.ask(["Read this", attachment(path)])
    document = last_blocks(api.requests[0])[1]
    assert (document["title"], document["source"]["data"][:10]) == ("notes.txt", "word word ")
    assert await chat.download("notes.txt") == path.read_bytes()
    assert (
        sum(event.ByteSize() for run in await runs(h.client.temporal, chat.id) for event in run.events)
        < 20_000
    )
    missing = await chat.ask([{"type": "stored", "id": "0" * 32}])
    assert missing.error.kind == "missing_attachment"


async def test_a_long_reply_is_cut_in_history_and_whole_in_the_client(run):
    h = await run(agent, ["é" * 100_000])
    chat = h.chat()
    reply = await chat.ask("Go")
    on_the_wire = (await chat.status()).last_reply
    assert (reply.text, reply.truncated) == ("é" * 100_000, False)
    assert (on_the_wire.truncated, 0 < len(on_the_wire.text) < 16_000) == (True, True)


async def test_transcripts_and_listings_come_a_page_at_a_time(run):
    h = await run(agent, echo)
    chats = [h.chat(caller=caller) for caller in ("u", "v", "u")]
    for chat in chats:
        await chat.ask("one")
    await chats[0].ask("two")
    last = await chats[0].transcript(limit=3)
    assert [*await chats[0].transcript(before=last[0].id, limit=3), *last] == await chats[0].transcript()
    with pytest.raises(InvalidInput, match="no entry"):
        await chats[1].transcript(before=last[0].id)

    await h.client.temporal.get_workflow_handle(chats[1].id).terminate()
    page = await h.client.chats(limit=2)
    page += await h.client.chats(before=page[-1].id)
    assert [(each.id, each.state, each.turns) for each in page] == [
        (chats[2].id, "idle", 1),
        (chats[1].id, "closed", 1),
        (chats[0].id, "idle", 2),
    ]
    assert [each.id for each in await h.client.chats(caller="v")] == [chats[1].id]


async def test_a_client_needs_no_store_to_ask_and_says_when_it_has_the_wrong_one(run, tmp_path):
    h, other = await run(agent, echo), await run(agent)
    id = h.chat().id
    for db, problem in [
        (f"sqlite:///{tmp_path}/none.db", "no store at"),
        (other.settings.db, "is kept in store"),
    ]:
        async with connect(h.client.temporal, task_queue=h.client.task_queue, db=db) as wakeful:
            assert (await wakeful.chat(id).ask("Hi")).text == "Hi"
            with pytest.raises(StoreError, match=problem):
                await wakeful.chat(id).transcript()
    assert list(tmp_path.iterdir()) == []


async def test_with_no_worker_ask_says_so_and_the_prompt_is_not_lost(run, temporal):
    queue, id = secrets.token_hex(4), secrets.token_hex(4)
    async with connect(temporal, task_queue=queue, worker_timeout=0.2) as wakeful:
        with pytest.raises(NoWorker, match=f'task queue "{queue}".*Prompt "p" is queued'):
            await wakeful.chat(id).ask("Hi", id="p")
    h = await run(agent, echo, settings={"task_queue": queue})
    assert (await h.chat(id).reply("p")).text == "Hi"


async def test_a_worker_that_temporal_still_lists_is_soon_given_up_on(run, temporal, monkeypatch):
    h = await run(agent, echo)
    await (chat := h.chat()).ask("Hi")
    await h.stop_worker()
    monkeypatch.setattr("wakeful.client.connection.ANSWER_SECONDS", 0.3)
    async with connect(temporal, task_queue=h.client.task_queue, worker_timeout=0.1) as wakeful:
        for call in (wakeful.chat(chat.id).status(), wakeful.chat(chat.id).ask("Again", id="p")):
            with pytest.raises(NoWorker, match=r"answered in 0\.3 s"):
                await call
    await h.start_worker()
    assert (await chat.reply("p")).text == "Again"


async def test_a_slow_turn_is_not_taken_for_a_dead_worker(run, temporal, monkeypatch):
    hold = Hold()
    h = await run(agent, [[hold, "At last."]])
    monkeypatch.setattr("wakeful.client.connection.ANSWER_SECONDS", 3)
    async with connect(temporal, task_queue=h.client.task_queue, worker_timeout=2) as wakeful:
        asking = asyncio.create_task((chat := wakeful.chat(h.chat().id)).ask("Hi"))
        await hold.until_reached()
        waiting = asyncio.create_task(chat.wait_until_idle())
        await asyncio.wait([asking], timeout=5)
        hold.release()
        assert (await asking).text == (await waiting).last_reply.text == "At last."


async def test_a_record_is_read_by_its_key(run):
    records = (await run(agent)).client.records
    await records.write({("shelf", "a"): {"units": 3}, ("floor", "b"): 1})
    assert [await records.get("shelf", key) for key in "ab"] == [{"units": 3}, None]


async def test_with_no_worker_asks_past_ten_in_flight_say_so_too(temporal):
    async with connect(temporal, task_queue=secrets.token_hex(4), worker_timeout=1) as wakeful:
        chat = wakeful.chat(secrets.token_hex(4))
        async with asyncio.timeout(60):
            errors = await asyncio.gather(*(chat.ask("Hi") for _ in range(12)), return_exceptions=True)
    assert {(type(error), "is queued" in str(error)) for error in errors} == {(NoWorker, True)}


async def test_with_no_server_connect_names_the_address(monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address := f"127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match=f"Cannot reach Temporal at {address}"):
        async with connect():
            pass


async def test_bad_arguments_are_refused_before_anything_is_sent(run):
    h = await run(agent)
    chat = h.chat()
    with pytest.raises(InvalidInput, match="is empty"):
        await chat.send(" ")
    with pytest.raises(InvalidInput, match="no time zone"):
        await chat.set_alarm(at="2031-01-01 09:00")
    with pytest.raises(InvalidInput, match="agnet: unknown field"):
        h.chat(agnet="a")
    with pytest.raises(InvalidInput, match="is empty"):
        attachment(b"")
    for missing in (chat.status, chat.transcript, chat.delete):
        with pytest.raises(ChatNotFound):
            await missing()


async def test_wait_for_names_the_state_that_it_found(run):
    h = await run(agent, echo)
    chat = h.chat()
    await chat.ask("Hi")
    with pytest.raises(TimeoutError, match="not sleeping"):
        await chat.wait_for("sleeping", timeout=0.2)
    with pytest.raises(InvalidInput, match="idle, running"):
        await chat.wait_for("idel")


async def test_a_terminated_chat_is_closed_with_nothing_pending(run):
    h = await run(agent, echo)
    chat = h.chat()
    await chat.ask("Hi")
    await chat.pause()
    await chat.send("Held")
    await status_where(chat, lambda status: status.queued)
    await h.client.temporal.get_workflow_handle(chat.id).terminate()
    status = await chat.status()
    assert (status.state, status.turns, status.queued, status.queue) == ("closed", 1, 0, [])


async def test_the_start_prompt_does_not_run_again_when_its_handle_resumes_the_chat(run):
    h = await run(agent, echo)
    chat = h.chat(prompt="first")
    await chat.ask("second")
    await chat.close()
    await chat.ask("third")
    said = [entry.text for entry in await chat.transcript() if entry.kind == "prompt"]
    assert said == ["first", "second", "third"]


async def test_a_strict_output_type_is_read_as_json(run):
    class Due(BaseModel, strict=True):
        day: date

    h = await run(agent, ['{"day": "2031-01-02"}'])
    assert await h.chat().ask("When?", output=Due) == Due(day=date(2031, 1, 2))


async def test_an_ask_past_ten_in_flight_is_signalled_with_no_retries_by_the_sdk(run, monkeypatch):
    h = await run(agent, echo)
    service, retried = h.client.temporal.service_client, set()
    call = service._rpc_call

    async def recording(**request):
        if request["rpc"] in ("execute_multi_operation", "update_workflow_execution"):
            retried.add(request["retry"])
        return await call(**request)

    monkeypatch.setattr(service, "_rpc_call", recording)
    chat = h.chat()
    await chat.pause()
    asks = []
    for n in range(12):
        # One at a time: a refusal makes Temporal drop a workflow task that is running, and the SDK then
        # sometimes fails the next one too.
        asks.append(asyncio.create_task(chat.ask(str(n))))
        await event_where(chat, "prompt_queued", lambda event, n=n: event.preview == str(n))
        await chat.status()
    await chat.resume()
    assert [reply.text for reply in await asyncio.gather(*asks)] == [str(n) for n in range(12)]
    assert retried == {False}


def test_importing_the_client_imports_neither_anthropic_nor_sqlalchemy():
    code = "import sys, wakeful.client; print([m for m in ('anthropic', 'sqlalchemy') if m in sys.modules])"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )
