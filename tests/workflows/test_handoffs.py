"""A handoff changes a chat's agent, and nothing else."""

import re
from datetime import timedelta

import pytest

from tests.support.agents import Gate, signal
from tests.support.api import Hold, system_of, use
from tests.support.histories import runs
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent, Limits, Skill, ToolContext
from wakeful.client import ChatNotFound, WakefulError
from wakeful.skills import alarms
from wakeful.worker import build_worker

ALWAYS = {"rollover_events": 1}


def named(name, **options):
    return Agent(name, instructions=f"{name}.", **options)


def speaker(body):
    return system_of(body).partition(".")[0]


def refund(amount: int) -> str:
    """Pay money back."""
    return f"Paid {amount}."


async def handoffs(chat):
    return [each.detail for each in await stored_events(chat, "controlled") if each.signal == "hand_off"]


@pytest.mark.parametrize("point", ["after_tool", "after_step"])
async def test_the_next_step_is_the_new_agents_across_a_crash_and_rollovers(run, api, point):
    billing = named("billing", description="Refunds.", tools=[refund])
    script = [use("hand_off", agent="billing"), use("refund", amount=5), "Refunded.", "Anything else?"]
    h = await run(named("triage", handoffs=[billing]), script, skipping=True, settings=ALWAYS)
    h.crash_at(point, skip=point == "after_step")
    chat = h.chat()
    assert (await chat.ask("I want a refund.")).text == "Refunded."
    await chat.ask("Thanks.")

    assert list(map(speaker, api.requests)) == ["triage", "billing", "billing", "billing"]
    assert "- billing: Refunds." in api.requests[0]["tools"][0]["description"]
    assert [each["name"] for each in api.requests[1]["tools"]] == ["refund", "read_result"]
    assert (await handoffs(chat), (await chat.status()).agent) == (["billing"], "billing")
    assert [each.agent for each in await h.client.chats()] == ["billing"]
    assert len(await runs(h.client.temporal, chat.id)) > 2


async def test_the_queue_alarms_and_jobs_stay(run, api):
    gate = Gate(background=True)
    agents = [named("old", tools=[gate.tool], skills=[alarms()]), named("new")]
    h = await run(agents, [use("slow"), "Begun."], skipping=True)
    chat = h.chat()
    await chat.ask("Begin.")
    await gate.until_started()
    await chat.set_alarm(in_seconds=86_400)
    await chat.pause()
    queued = await chat.send("Queued.")
    await signal(h, chat, "hand_off", "new")
    status = await status_where(chat, lambda status: status.agent == "new")
    assert (status.queue, len(status.alarms), len(status.jobs)) == ([queued], 1, 1)

    api.script = speaker
    await chat.resume()
    assert (await chat.reply(queued)).text == "new"
    gate.open()
    await status_where(chat, lambda status: status.turns == 3)
    assert "slow done" in str(api.requests[-1]["messages"][-1])
    await h.advance(timedelta(days=2))
    status = await chat.wait_until_idle()
    assert (status.turns, status.last_reply.text) == (4, "new")


async def test_calls_that_the_old_agent_made_are_run_by_it(run, api):
    hold = Hold()
    h = await run([named("old", tools=[refund]), named("new")], [[hold, use("refund", amount=5)], "Done."])
    id = await (chat := h.chat()).send("Refund me.")
    await hold.until_reached()
    await chat.hand_off("new")
    await status_where(chat, lambda status: status.agent == "new")
    hold.release()
    await chat.reply(id)
    assert (speaker(api.requests[1]), "Paid 5." in str(api.requests[1]["messages"])) == ("new", True)


async def test_an_unknown_agent_is_refused_and_changes_nothing(run, api):
    def escalate(ctx: ToolContext) -> None:
        ctx.hand_off("nobody")

    h = await run(named("old", tools=[escalate]))
    with pytest.raises(ChatNotFound):
        await h.chat().hand_off("old")
    chat = h.chat()
    assert 'No agent named "nobody"' in (await chat.ask("call escalate")).text
    await chat.hand_off("nobody")
    await signal(h, chat, "hand_off", {"agent": 7, "to": "x"})
    await signal(h, chat, "configure", {"agent": "nobody"})
    status = await status_where(chat, lambda status: len(status.rejected) == 3)
    assert sorted(each.signal for each in status.rejected) == ["configure", "hand_off", "hand_off"]
    assert (await chat.ask("Hello")).text == "Echo: Hello"
    assert (status.agent, await handoffs(chat)) == ("old", [])


async def test_a_worker_refuses_an_agent_that_hands_off_to_one_it_lacks(temporal):
    with pytest.raises(WakefulError, match='hands off to "nobody"'):
        async with build_worker(temporal, named("a", handoffs=["nobody"], model="demo")):
            pass


async def test_two_agents_that_hand_a_chat_back_and_forth_are_stopped(run, api):
    limits = Limits(max_steps=6)
    agents = [
        named("ping", handoffs=["pong"], limits=limits),
        named("pong", handoffs=["ping"], limits=limits),
    ]
    h = await run(agents, lambda body: use("hand_off", agent={"ping": "pong", "pong": "ping"}[speaker(body)]))
    reply = await h.chat().ask("Who helps me?")
    assert (reply.error.kind, list(map(speaker, api.requests))) == ("max_steps", ["ping", "pong"] * 3)


async def test_two_hooks_that_do_so_from_turn_to_turn_are_stopped_too(run, api):
    def passing(name, to):
        def after_turn(ctx, turn):
            ctx.hand_off(to)
            ctx.enqueue("Yours.")

        return named(name, skills=[Skill("pass", after_turn=after_turn)], limits=Limits(max_self_wakes=3))

    h = await run([passing("ping", "pong"), passing("pong", "ping")], speaker)
    await (chat := h.chat()).ask("Who helps me?")
    status = await status_where(chat, lambda status: status.attention)
    assert (status.attention[0].kind, list(map(speaker, api.requests))) == (
        "budget",
        ["ping", "pong"] * 2,
    )


@pytest.mark.parametrize("closed", [False, True])
async def test_it_rescues_a_chat_whose_agent_was_renamed(run, api, closed):
    h = await run(named("old", skills=[Skill("gone")]), speaker)
    chat = h.chat(agent="old", skills=["gone"])
    await chat.ask("Hello")
    await h.start_worker(named("new"))
    assert (await chat.ask("Still there?")).error.kind == "unknown_agent"
    if closed:
        await chat.close()
    await chat.hand_off("new")
    assert (await chat.ask("And now?")).text == "new"
    assert "Hello" in str(api.requests[-1]["messages"][0])

    # This handle still names the old agent and its skill as it starts the chat again.
    await chat.close()
    assert (await chat.ask("And later?")).text == "new"


async def test_a_reply_goes_to_the_hook_of_the_agent_that_gave_it(run):
    told, down = [], [True]

    def hook(name):
        def on_reply(turn):
            if down:
                raise ConnectionError
            told.append((name, turn.text))

        return on_reply

    agents = [named(name, on_reply=hook(name)) for name in ("old", "new")]
    chat = (await run(agents, speaker, settings={"retry_delay": 0.05})).chat()
    await chat.ask("One")
    await chat.hand_off("new")
    await chat.ask("Two")
    down.clear()
    await until(lambda: len(told) == 2)
    assert told == [("old", "old"), ("new", "new")]


@pytest.mark.parametrize("hook", ["gate", "before_step"])
async def test_a_hook_routes_a_prompt_before_any_model_is_asked(run, api, hook):
    def route(ctx):
        ctx.hand_off("new")

    router = Skill("router", **{hook: (lambda ctx, prompt: route(ctx)) if hook == "gate" else route})
    h = await run([named("old", skills=[router]), named("new", skills=[router])], speaker)
    assert ((await h.chat().ask("Hello")).text, len(api.requests)) == ("new", 1)


async def test_a_choice_of_skills_says_nothing_of_those_that_only_the_new_agent_has(run, api):
    faq, tone, audit = (Skill(name, instructions=f"[{name}]") for name in ("faq", "tone", "audit"))
    h = await run([named("old", skills=[faq, tone]), named("new", skills=[tone, audit])])
    chat, on = h.chat(skills=["faq"]), []
    await chat.ask("Hello")
    for agent in ("new", "old"):
        await chat.hand_off(agent)
        await chat.ask("Hello")
        on.append(re.findall(r"\[(\w+)\]", system_of(api.requests[-1])))
    assert on == [["audit"], ["faq"]]


async def test_the_default_agent_is_the_one_that_chats_are_handed_back_to(run):
    billing = named("billing", handoffs=["triage"])
    h = await run([billing, named("triage", handoffs=[billing]), named("nightly")], speaker)
    assert (await h.chat().ask("Hello")).text == "triage"
