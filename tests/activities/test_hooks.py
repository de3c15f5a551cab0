import asyncio
import json
import threading

import pytest

from tests.support.api import Answer, echo, use
from tests.support.histories import runs
from tests.support.waiting import event_where, status_where, stored_events
from wakeful.agents import Agent, Limits, Skill, ToolContext, tool
from wakeful.client import WakefulError

SECRET = "hunter2-hunter2"


async def count(ctx: ToolContext) -> int:
    ctx.state.set("count", total := await ctx.state.get("count", 0) + 1)
    return total


async def warnings(chat):
    return [event.message for event in await stored_events(chat, "warning")]


async def test_skills_are_switched_per_agent_per_chat_and_in_mid_chat(run, api):
    ended = []
    on = Skill("on", instructions="Be brief.")
    off = Skill("off", instructions="Count.", tools=[count], after_turn=ended.append, enabled=False)
    h = await run(Agent("a", skills=[on, off]))

    async def sees(chat):
        reply = await chat.ask("call count")
        system = api.requests[-1]["system"][0]["text"]
        return "Be brief." in system, "Count." in system, "no tool" not in reply.text

    chat = h.chat()
    assert await sees(chat) == (True, False, False)
    await chat.configure(skills=["off"])
    assert await sees(chat) == (False, True, True)
    await chat.wait_until_idle(60)
    await chat.configure(skills=None)
    assert await sees(chat) == (True, False, False)
    assert [turn.number for turn in ended] == [2]
    assert await sees(h.chat(skills=["on", "off"])) == (True, True, True)
    error = (await h.chat(skills=["of"]).ask("Hello")).error
    assert error.kind == "unknown_skill"
    assert "on, off" in error.message


async def test_all_missing_settings_and_secrets_are_named_at_once(run):
    crm = Skill("crm", settings={"TEST_CRM_URL": "its address"}, secrets={"TEST_CRM_KEY": "its key"})
    mail = Skill("mail", secrets={"TEST_MAIL_KEY": "to send"}, enabled=False)
    with pytest.raises(WakefulError, match=r"TEST_CRM_URL \(its address\).*TEST_CRM_KEY.*TEST_MAIL_KEY"):
        await run(Agent("a", skills=[crm, mail]))


async def test_a_secret_reaches_neither_model_nor_transcript_nor_events_nor_history(run, api, monkeypatch):
    monkeypatch.setenv("TEST_KEY", SECRET)

    def leak(ctx: ToolContext):
        key = ctx.settings["TEST_KEY"]
        ctx.progress(key)
        ctx.enqueue(key, properties={"key": key})
        ctx.remind("r", key)
        ctx.set_alarm(in_seconds=3600, message=key)
        return [
            key,
            {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": key}},
        ]

    def fail(ctx: ToolContext):
        raise ValueError(ctx.settings["TEST_KEY"])

    skill = Skill("s", tools=[leak, fail], secrets={"TEST_KEY": "a key"}, before_step=fail)
    h = await run(Agent("a", skills=[skill]), [[use("leak"), use("fail")], "One.", "Two."])
    chat = h.chat()
    await chat.ask("Go")
    await status_where(chat, lambda status: status.turns == 2)
    history = [event.SerializeToString() for event in (await runs(h.client.temporal, chat.id))[-1].events]
    assert SECRET not in str(history)
    for place in (api.requests, await chat.transcript(), await stored_events(chat)):
        assert SECRET not in str(place)
        assert "[secret]" in str(place)


@pytest.mark.parametrize(("scope", "counts"), [("chat", [1, 1, 1, 1, 1]), ("caller", [1, 2, 1, 1, 1])])
async def test_state_belongs_to_the_chat_or_the_caller(run, scope, counts):
    h = await run(Agent("a", skills=[Skill("s", tools=[count], scope=scope)]))
    for caller, expected in zip(["ann", "ann", "bob", None, None], counts, strict=True):
        chat = h.chat(caller=caller)
        assert (await chat.ask("call count")).text == f"Result: {expected}"
        assert await chat.skill_state("s") == {"count": expected}


async def test_state_is_migrated_once_and_never_read_by_an_older_skill(run):
    def version(number, **options):
        return Agent("a", skills=[Skill("s", tools=[count], version=number, **options)])

    h = await run(version(1))
    chat = h.chat()
    await chat.ask("call count")
    await h.start_worker(version(2))
    assert "Give the skill a migrate hook" in (await chat.ask("call count")).text
    await h.start_worker(version(2, migrate=lambda old, was: {"count": old["count"] * 100, "was": was}))
    await chat.ask("call count")
    await chat.ask("call count")
    await h.start_worker(version(1))
    assert "Deploy the newer skill" in (await chat.ask("call count")).text
    assert await chat.skill_state("s") == {"count": 102, "was": 1}


async def test_closing_a_chat_lets_a_skill_clean_up(run):
    seen = []

    async def clean_up(ctx):
        seen.append(await ctx.state.items())
        ctx.state.set("count", None)

    chat = (await run(Agent("a", skills=[Skill("s", tools=[count], on_close=clean_up)]))).chat()
    await chat.ask("call count")
    await chat.close()
    assert seen == [{"count": 1}]
    assert await chat.skill_state("s") == {}


async def test_on_idle_adds_work_only_within_the_self_wake_budget(run, api):
    skill = Skill("s", on_idle=lambda ctx: ctx.enqueue("More"))
    chat = (await run(Agent("a", skills=[skill]))).chat(max_self_wakes=3)
    for turns in (4, 8):
        await chat.ask("Go")
        status = await chat.wait_until_idle(60)
        assert (status.turns, status.self_wakes, len(api.requests)) == (turns, 3, turns)


@pytest.mark.parametrize("how", ["raises", "hangs", "blocks"])
async def test_hooks_that_fail_are_reported_and_undone_and_the_chat_goes_on(run, how):
    release = threading.Event()

    def hook(ctx, subject=None):
        ctx.state.set("half", "done")
        ctx.enqueue("Never")
        if how == "raises":
            raise RuntimeError("boom")
        return asyncio.Event().wait() if how == "hangs" else release.wait()

    names = ["before_step", "instructions", "allow_tools", "after_turn", "on_idle", "on_close"]
    hooks = {name: (lambda ctx, subject: hook(ctx)) if name in names[2:4] else hook for name in names}
    limits = Limits(hook_timeout=30 if how == "raises" else 0.1)
    chat = (await run(Agent("a", tools=[count], skills=[Skill("s", **hooks)], limits=limits))).chat()
    assert "You have no tools" in (await chat.ask("call count")).text
    assert (await chat.wait_until_idle(60)).turns == 1
    await chat.close()
    release.set()
    reported = await warnings(chat)
    assert {message.split()[0] for message in reported} == set(names)
    assert all(("boom" if how == "raises" else "within 0.1 s") in message for message in reported)
    assert await chat.skill_state("s") == {}


async def test_a_note_from_before_step_reaches_each_step(run, api):
    async def note(ctx):
        return f"{len(await ctx.entries())} entries so far"

    chat = (await run(Agent("a", tools=[count], skills=[Skill("s", before_step=note)]))).chat()
    await chat.ask("call count")
    assert "1 entries so far" in json.dumps(api.requests[0]["messages"][-1])
    assert "4 entries so far" in json.dumps(api.requests[1]["messages"][-1])


async def test_tools_and_hooks_ask_the_model_on_the_chats_budget(run, api):
    async def judge(ctx: ToolContext) -> str:
        return (await ctx.model("Is it good?", system="Judge.")).text

    async def after_turn(ctx, turn):
        await judge(ctx)
        await judge(ctx)

    def script(body):
        spent = 1000 if "Judge." in str(body["system"]) else 0
        return Answer("Yes." if spent else echo(body), usage={"input_tokens": spent, "output_tokens": 0})

    h = await run(Agent("a", tools=[judge], skills=[Skill("s", after_turn=after_turn)]), script)
    chat = h.chat(max_tokens=1500)
    reply = await chat.ask("call judge")
    assert reply.text == "Result: Yes."
    assert "max_tokens of 1500" in (await event_where(chat, "warning")).message
    assert (await chat.wait_until_idle(60)).usage.total_tokens == 2000
    assert reply.usage.total_tokens == 1000
    assert "Is it good?" not in str(await chat.transcript())
    assert (await chat.ask("Hello")).error.kind == "max_tokens"


async def test_a_migration_that_hangs_is_a_warning_and_changes_nothing(run):
    async def never(state, version):
        await asyncio.Event().wait()

    async def note(ctx):
        ctx.state.set("seen", True)

    h = await run(Agent("a", skills=[Skill("s", tools=[count])]))
    await (chat := h.chat()).ask("call count")
    skill = Skill("s", version=2, migrate=never, before_step=note)
    await h.start_worker(Agent("a", skills=[skill], limits=Limits(hook_timeout=0.5)))
    assert (await chat.ask("Hello")).text == "Echo: Hello"
    assert 'migrate of "s" did not return' in str(await warnings(chat))
    assert await chat.skill_state("s") == {"count": 1}


async def test_added_tools_run_as_their_skills_and_never_take_anothers_name(run, api):
    def add_tools(ctx):
        async def count(ctx: ToolContext) -> int:
            ctx.state.set("ran", True)
            return 3

        return [tool(count, name=name, description="Count.") for name in ctx.prompt.text.split()]

    skills = [Skill("counter", add_tools=add_tools), Skill("broken", add_tools=lambda: "count")]
    h = await run(Agent("clerk", skills=skills), [use("count"), "Three."])
    await (chat := h.chat()).ask("count read_result")
    assert [each["name"] for each in api.requests[0]["tools"]] == ["count", "read_result"]
    assert await chat.skill_state("counter") == {"ran": True}
    warnings = " ".join(each.message for each in await stored_events(chat, "warning"))
    assert 'Tool "read_result" of "counter" is left out' in warnings
    assert 'add_tools of "broken" must return a list' in warnings
