"""Attention in the store: each change is told once, a hook holds up no other, and silence shows as stuck."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event as sql_event
from sqlalchemy import update
from structlog.testing import capture_logs
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from wakeful.activities.definitions import Activities
from wakeful.activities.runtime.runtime import Runtime
from wakeful.admin import pruning
from wakeful.agents import Agent, tool
from wakeful.client import ChatNotFound, InvalidInput
from wakeful.client.settings import Settings
from wakeful.protocol import Approval, Attention, Prompt
from wakeful.protocol import store_ops as ops
from wakeful.protocol.events import ApprovalRequested
from wakeful.protocol.inputs import PromptInput
from wakeful.protocol.work import ChatRef, PendingEvent, StepRequest, TurnRef
from wakeful.store.chat import deliveries
from wakeful.store.sql.tables import chats
from wakeful.store.sql.tables import deliveries as notices
from wakeful.testing import ScriptedModel, call

NOW = datetime.now(UTC)
FAILED = Attention(kind="failed", id="turn", since=NOW, message="The model is down.")
ASKED = Attention(kind="question", id="q1", since=NOW + timedelta(seconds=1), message="Which plan?")

on_both_databases = pytest.mark.parametrize("desk", ["sqlite", "postgresql"], indirect=True)


@tool(timeout=timedelta(hours=9))
def dig() -> str:
    """Takes all day."""
    return "dug"


@tool(background=True, timeout=timedelta(days=9))
def drill() -> str:
    """Takes all week."""
    return "drilled"


def respond(request):
    last = str(request.messages[-1])
    return call("dig") if "Dig" in last else call("drill") if "Drill" in last else "Yes."


class Desk:
    """Calls the activities as a chat's workflow would, though none runs."""

    def __init__(self):
        self.told, self.broken, self.counted, self.refs = [], set(), [], {}

    def hook(self, name):
        def hook(subject):
            if name in self.broken:
                raise ConnectionError("Slack is down")
            self.told.append((name, subject))

        return hook

    async def call(self, activity, request, **info):
        environment = ActivityEnvironment()
        environment.info = replace(environment.info, started_time=datetime.now(UTC), **info)
        return await environment.run(getattr(Activities(self.runtime), activity), request.wire())

    def ref(self, id):
        return self.refs[id].model_copy(update={"now": datetime.now(UTC)})

    async def open(self, id, life="life", **fields):
        self.refs[id] = ChatRef(id=id, store="", life=life, settings="", now=NOW)
        result = await self.write(id, operation=ops.Open(settings={}), **fields)
        opened = result["opened"]
        self.refs[id].store, self.refs[id].settings = opened["store"], opened["policy"]["settings"]
        return result

    async def write(self, id, **fields):
        chat = self.ref(id)
        return await self.call("store_operation", ops.StoreRequest(chat=chat, asked_at=chat.now, **fields))

    async def step(self, id, number, text="Hi", **fields):
        prompt, turn = (
            PromptInput(id=f"p{number}", body=Prompt(content=text)),
            TurnRef(number=number, cause="prompt"),
        )
        request = StepRequest(chat=self.ref(id), number=number, turn=turn, inputs=[prompt], lead=0, **fields)
        return await self.call("step", request)

    async def deliver(self, id, **info):
        await self.call("deliver", self.ref(id), **info)

    async def changes(self, id):
        events = [each async for each in self.runtime.client.chat(id).events(live=False)]
        return [(each.type[10:], each.attention.kind) for each in events if each.type.startswith("attention")]

    async def listed(self, attention=True):
        found = await self.runtime.client.chats(attention=attention)
        return {chat.id: [item.kind for item in chat.attention] for chat in found}


@pytest.fixture
async def desk(request, temporal, tmp_path):
    desk, db = Desk(), f"sqlite:///{tmp_path}/db"
    if getattr(request, "param", None) == "postgresql":
        db = request.getfixturevalue("postgres").create_database()
    hooks = {name: desk.hook(name) for name in ("on_reply", "on_approval", "on_attention")}
    agent = Agent("a", tools=[dig, drill], background_threshold=9 * 3_600, **hooks)
    settings = Settings.load(db=db, task_queue=f"unserved-{tmp_path.name}")
    desk.runtime = Runtime(temporal, [agent], settings, model=ScriptedModel(respond))
    desk.runtime.count_attention = desk.counted.append
    async with desk.runtime.running():
        yield desk


async def test_each_change_is_told_once_however_often_its_operation_is_repeated(desk):
    await desk.open("c", attention=[])
    with capture_logs() as logs:
        for _ in range(2):
            assert (await desk.write("c", attention=[FAILED, ASKED]))["notices"]
    assert [(each["event"], each["chat"], each["kind"]) for each in logs] == [
        ("attention raised", "c", "failed"),
        ("attention raised", "c", "question"),
    ]
    assert "Which plan" not in str(logs)
    reworded = ASKED.model_copy(update={"message": "Which plan, again?"})
    await desk.write("c", attention=[reworded])
    await desk.write("c", attention=None)
    assert (await desk.runtime.client.chats())[0].attention == [reworded]
    assert await desk.changes("c") == [("raised", "failed"), ("raised", "question"), ("cleared", "failed")]
    assert [(each["change"], each["kind"]) for each in desk.counted] == await desk.changes("c")
    for _ in range(2):
        assert (await desk.write("c", attention=[]))["notices"], "the hook has yet to hear of what is cleared"
    await desk.deliver("c")
    assert desk.told == [("on_attention", FAILED), ("on_attention", ASKED)]
    assert "notices" not in await desk.write("c", attention=[])


async def test_a_list_that_has_not_changed_is_not_read_or_written(desk):
    await desk.open("c", attention=[ASKED])
    statements = []
    engine = desk.runtime.store.database.engine
    sql_event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    await desk.write("c", attention=[ASKED])
    assert not [each for each in statements if "attention.body" in each or "INTO attention" in each]
    await desk.write("c", attention=[])
    assert [each for each in statements if "attention.body" in each]


@on_both_databases
async def test_a_listing_is_filtered_by_kind_and_has_a_delegation_only_for_what_its_parent_cannot_show(desk):
    for id, items in {"fine": [], "both": [FAILED, ASKED], "asks": [ASKED], "fails": [FAILED]}.items():
        await desk.open(id, attention=items)
    assert await desk.listed() == {"both": ["failed", "question"], "asks": ["question"], "fails": ["failed"]}
    assert list(await desk.listed("question")) == ["asks", "both"]
    assert list(await desk.listed(["budget", "failed"])) == ["fails", "both"]
    below = update(chats).where(chats.c.id.in_(["asks", "fails"])).values(parent="both")
    await desk.runtime.store.database.write(lambda c: c.execute(below))
    assert list(await desk.listed()) == ["fails", "both"]
    for bad in ("faild", [], ["failed", "nope"]):
        with pytest.raises(InvalidInput, match="The kinds are failed, approval"):
            await desk.listed(bad)


@pytest.mark.parametrize("stored_by", ["this release", "0.1.0"])
async def test_a_hook_that_fails_holds_up_only_its_own_deliveries(desk, stored_by):
    await desk.open("c")
    for number in (1, 2):
        await desk.step("c", number)
    approval = ApprovalRequested(approval=Approval(call_id="x", tool="pay", arguments={}))
    await desk.write("c", turns=2, events=[PendingEvent(key="k", event=approval)])
    if stored_by == "0.1.0":
        await desk.runtime.store.database.write(lambda c: c.execute(update(notices).values(hook=None)))
    await desk.write("c", turns=2, attention=[FAILED])
    desk.broken.add("on_reply")
    with pytest.raises(ApplicationError, match=r"on_reply failed.*Slack is down"):
        await desk.deliver("c", attempt=9)
    assert sorted(name for name, _ in desk.told) == ["on_approval", "on_attention"]
    assert await desk.listed() == {"c": ["failed"]}, "an open chat raises `delivery` itself"
    desk.broken.clear()
    await desk.deliver("c")
    assert [turn.number for _, turn in desk.told[2:]] == [1, 2]


@on_both_databases
async def test_a_closed_chat_s_failing_hook_raises_attention_once_and_clears_it(desk):
    async def fail(id, attempt):
        with pytest.raises(ApplicationError):
            await desk.deliver(id, workflow_type="WakefulDelivery", attempt=attempt)

    desk.broken.add("on_reply")
    for id in ("mended", "dismissed", "revived"):
        await desk.open(id)
        await desk.step(id, 1, rest="closed")
        await fail(id, 7)
        assert id not in await desk.listed()
        await fail(id, 8)
        await fail(id, 9)
        assert (await desk.listed())[id] == ["delivery"]
    assert [(name, item.kind) for name, item in desk.told] == [("on_attention", "delivery")] * 3
    chat = desk.runtime.client.chat("dismissed")
    await chat.dismiss("failed")
    assert "dismissed" in await desk.listed()
    await chat.dismiss()
    await fail("dismissed", 10)
    assert (await desk.open("revived", life="second", attention=[]))["notices"]
    desk.broken.clear()
    await desk.deliver("mended", workflow_type="WakefulDelivery", attempt=10)
    assert await desk.listed() == {}
    for id in desk.refs:
        assert await desk.changes(id) == [("raised", "delivery"), ("cleared", "delivery")]
    assert await desk.runtime.store.read(lambda c: deliveries.waiting(c, "dismissed"))
    with pytest.raises(ChatNotFound):
        await desk.runtime.client.chat("nobody").dismiss()
    with pytest.raises(InvalidInput):
        await chat.dismiss("faild")


@on_both_databases
async def test_a_chat_that_is_silent_for_too_long_is_listed_as_stuck_and_no_other_is(desk, monkeypatch):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    for state in ("idle", "waiting", "running"):
        await desk.open(state, state=state)
    for state in ("sleeping", "paused", "closed"):
        await desk.open(state, state=state, wakes_at=tomorrow)
    for id, text in {"digging": "Dig", "drilling": "Drill"}.items():
        await desk.open(id)
        await desk.step(id, 1, text)
    await desk.open("after a turn")
    await desk.step("after a turn", 1, rest="sleeping", wakes_at=tomorrow)
    await desk.open("from 0.1.0")
    old = update(chats).where(chats.c.id == "from 0.1.0").values(longest_call=None)
    await desk.runtime.store.database.write(lambda c: c.execute(old))
    await desk.write("from 0.1.0", state="running")

    async def stuck_after(**time_passed):
        with monkeypatch.context() as patch:
            later = time.time() + timedelta(**time_passed).total_seconds()
            patch.setattr("wakeful.store.chat.attention.time", type("Clock", (), {"time": lambda: later}))
            found = await desk.listed("stuck")
        assert all(kinds == ["stuck"] for kinds in found.values())
        return set(found)

    assert await stuck_after(minutes=60) == set()
    assert await stuck_after(minutes=67) == await stuck_after(hours=9) == {"running"}
    assert await stuck_after(hours=10) == await stuck_after(hours=24) == {"running", "digging", "drilling"}
    assert await stuck_after(days=900) == {"running", "digging", "drilling", "sleeping", "after a turn"}

    # Retention finds that it was terminated. That must not hide it, and a person can then dismiss it.
    since = await desk.runtime.store.read(lambda c: pruning.open_since(c, "sleeping"))
    await desk.runtime.store.database.write(lambda c: pruning.mark_closed(c, "sleeping", since, since))
    assert await desk.listed() == {"sleeping": ["stuck"]}
    await desk.runtime.client.chat("sleeping").dismiss()
    assert "sleeping" not in await stuck_after(days=900)
