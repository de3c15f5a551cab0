import asyncio
import json

import pytest
from typer.testing import CliRunner

from wakeful.agents import Agent
from wakeful.cli.app import build_app
from wakeful.client import InvalidInput
from wakeful.skills import Tasks, agreements, tasks
from wakeful.testing import ScriptedModel


@pytest.fixture
async def shop(run, dev_server, postgres, monkeypatch):
    """A paused chat on PostgreSQL, which the other tests of peers leave out, and commands that reach it."""
    agent = Agent("maker", skills=[tasks(), agreements()])
    h = await run(agent, model=ScriptedModel(lambda _: "Noted."), db=(db := postgres.create_database()))
    monkeypatch.setenv("TEMPORAL_ADDRESS", dev_server.address)
    monkeypatch.setenv("WAKEFUL_TASK_QUEUE", h.settings.task_queue)
    monkeypatch.setenv("WAKEFUL_DB", db)
    await (chat := h.chat()).pause()
    return h, chat.id


async def cli(*args, code=0):
    result = await asyncio.to_thread(CliRunner().invoke, build_app(), args, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


async def test_a_person_agrees_on_terms_and_assigns_tasks_from_the_terminal(shop, tmp_path):
    h, chat = shop
    (brief := tmp_path / "brief.txt").write_text("Oak.")
    made = await cli("agreements", "propose", chat, "Chairs \x1b[2J", "--standing", "--attach", str(brief))
    id = made.split()[0]
    assert "Allowed acts: attach, share, revoke." in await cli("agreements", "approve", id, code=1)
    await cli("agreements", "counter", id, "Stools \x1b[2J", "--as", chat)
    assert "now at claim 2" in await cli("agreements", "approve", id, "--claim", "1", code=1)
    assert await cli("agreements", "approve", id, "--claim", "2") == f"{id} is approved.\n"
    shown = await cli("agreements", "show", id)
    assert "Stools \\x1b[2J" in shown
    assert "brief.txt" in shown
    assert id in await cli("agreements", "ls")

    first, second = [(await cli("tasks", "assign", chat, text, "--agreement", id)).strip() for text in "AB"]
    assert [task["id"] for task in json.loads(await cli("tasks", "ls", "--json"))] == [second, first]
    await Tasks(h.client, party=chat).complete(first, "A stool.")
    assert await cli("tasks", "wait", first) == "A stool.\n"
    await cli("agreements", "revoke", id)
    assert "Its agreement ended." in await cli("tasks", "wait", second, code=1)
    assert "state: failed" in await cli("tasks", "show", second)
    assert "There is no chat" in await cli("tasks", "assign", "nobody", "A", code=1)


async def test_records_are_paged_in_order_and_by_folder(shop):
    records = shop[0].client.records
    await records.write({("a", "2"): [2], ("a", "1"): {"n": 1}, ("a", "3"): 3, ("b", "0"): 0})
    await records.write({("a", "3"): None})
    assert await records.read("a", limit=1) == {"1": {"n": 1}}
    assert await records.read("a", after="1") == {"2": [2]}
    with pytest.raises(InvalidInput):
        await records.write({("a", ""): 1})
