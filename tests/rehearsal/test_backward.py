"""A comparison asks each recorded turn again from its own past, and finds what has changed."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest
from pydantic_evals.evaluators import EqualsExpected, Evaluator

from tests.support.agents import Gate
from tests.support.waiting import status_where
from wakeful.agents import Agent, Limits, Skill, ToolContext, tool
from wakeful.client import ChatNotFound, InvalidInput
from wakeful.models import ModelError
from wakeful.rehearsal import Unfinished, compare, same_calls
from wakeful.rehearsal.selection import chats_in, to_selection
from wakeful.skills import alarms, memory
from wakeful.testing import ScriptedModel, call


def shop():
    done = []

    @tool(approval=True)
    def refund(euros: int) -> str:
        done.append(euros)
        return f"Refund {len(done)}."

    def hang_up(ctx: ToolContext) -> str:
        done.append("hang_up")
        ctx.end_turn("Goodbye.")
        return "Hung up."

    skills = [alarms(), memory(scope="caller")]
    return Agent("clerk", instructions="Refund 10.", tools=[refund, hang_up], skills=skills), done


def clerk(request):
    """All that it says rests on its instructions, its memory, its context, the time and its results."""
    if request.results:
        return f"{request.results} {request.time[:24]}"
    if "Refund" in request.prompt:
        return call("refund", euros=int(re.search(r"Refund (\d+)", request.system)[1]))
    if "Remember" in request.prompt:
        return [call("edit_memory", content=request.prompt), call("set_alarm", in_seconds=86_400)]
    if "Bye" in request.prompt:
        return call("hang_up")
    return f"{re.findall('Remember [a-z]+|plan-[a-z]+', request.system)} {request.time[:24]}"


async def lived(start_harness, agent):
    h = await start_harness(agent, model=clerk)
    chat, other = h.chat("a", caller="ada", tz="Asia/Tokyo"), h.chat("b", caller="ada")
    await chat.configure(context={"plan": "plan-bee"})
    await chat.ask("Hello")
    await chat.ask("Remember tea")
    await h.advance(timedelta(days=2))
    await other.ask("Remember coffee")
    await chat.configure(context={"plan": "plan-wasp"})
    for approve in (True, False):
        id = await chat.send("Refund me")
        await chat.decide((await chat.wait_for("waiting")).approvals[0].call_id, approve)
        await chat.reply(id)
    await chat.ask("Bye")
    return h


async def test_it_finds_a_planted_regression_and_none_in_an_unchanged_agent(start_harness):
    agent, done = shop()
    h = await lived(start_harness, agent)
    really_done, transcript = list(done), await h.chat("a").transcript()

    model = ScriptedModel(clerk)
    same = await compare(agent, h.client, chats="all", model=model)
    assert [(turn.before.chat_id, turn.before.number, turn.differences) for turn in same.turns] == [
        (id, number, []) for id, number in zip("aaabaaa", [1, 2, 3, 1, 4, 5, 6], strict=True)
    ]
    assert same.passed
    assert same.turns[2].after.text.startswith("['Remember tea', 'plan-bee']")
    assert {call.source for turn in same.turns for call in turn.after.calls} == {"recorded"}
    assert len(model.requests) == len(h.model.requests)
    firsts = [
        [(r.system, r.tools, r.messages) for r in m.requests if not r.results] for m in (model, h.model)
    ]
    assert firsts[0] == firsts[1][::-1]

    generous = replace(agent, instructions="Refund 100.")
    changed = await compare(generous, h.client, chats="a", last=4, model=clerk)
    assert [(turn.before.number, turn.failures) for turn in changed.turns] == [
        (3, []),
        (4, ["same_calls"]),
        (5, ["same_calls"]),
        (6, []),
    ]
    before, after = changed.turns[1].before.calls[0], changed.turns[1].after.calls[0]
    assert (before.arguments, after.arguments, after.source) == ({"euros": 10}, {"euros": 100}, "missing")
    assert (changed.passed, changed.turns[1].differences[:2]) == (False, ["calls", "reply"])
    assert (done, await h.chat("a").transcript()) == (really_done, transcript)


@dataclass
class Length(Evaluator):
    def evaluate(self, ctx):
        return {"length": len(ctx.output), "heard": ctx.inputs == ctx.metadata.before.input}


async def test_checks_and_evaluators_decide_and_a_chats_own_cap_does_not_hold_it_up(start_harness):
    settings = {"prices": {"scripted": {"input": 1_000, "output": 1_000}}}
    agent = Agent("a", skills=[alarms()], limits=Limits(max_cost_per_day=0.01))
    h = await start_harness(agent, model=["One.", "Two."], settings=settings)
    chat = h.chat()
    for text in ("1", "2"):
        await chat.ask(text)
        await h.advance(timedelta(days=1))

    def script(request):
        # An alarm that is due at once must not begin a turn of its own.
        return (
            "One."
            if request.prompt == "1"
            else "Deux."
            if request.results
            else call("set_alarm", in_seconds=0)
        )

    async def is_english(turn):
        assert "Deux" not in turn.after.text, "It is French."

    checks = [same_calls, is_english, lambda turn: "yes", EqualsExpected(), Length()]
    model = ScriptedModel(script)
    report = await compare(agent, h.client, chats=[chat.id], checks=checks, model=model, settings=settings)
    first, second = ([each.split(":")[0] for each in turn.failures] for turn in report.turns)
    assert (first, second) == (["<lambda>"], ["same_calls", "is_english", "<lambda>", "EqualsExpected"])
    assert "It is French." in report.turns[1].failures[1]
    assert (report.turns[1].scores, len(model.requests)) == ({"length": 5}, 3)
    assert report.turns[1].differences == ["calls", "reply", "cost"]

    with pytest.raises(Unfinished, match=r"is spent.* 1 of 2 turns") as raised:
        await compare(agent, h.client, chats="all", model=["Two."], settings=settings, max_cost=0.01)
    assert (len(raised.value.report.turns), raised.value.report.passed) == (1, False)


async def test_chats_are_chosen_by_id_pattern_or_filter_and_nothing_to_compare_is_an_error(start_harness):
    agents = [Agent("clerk"), Agent("scout")]
    h = await start_harness(agents, model=lambda request: "Done.")
    for id, agent, text in [("t-1", "clerk", "late parcel"), ("t-2", "scout", "Hi"), ("u[1]", "clerk", "Hi")]:
        await h.chat(id, agent=agent).ask(text)
    store = await h.client._connection.store()
    await store.update_catalog(None)
    for given, ids in {
        ("all",): ["t-1", "t-2", "u[1]"],
        ("t-*",): ["t-1", "t-2"],
        ("u[1]", "t-2"): ["t-2", "u[1]"],
        ("t-*", "agent=clerk"): ["t-1"],
        ("q=late parcel, agent=clerk",): ["t-1"],
    }.items():
        found = await store.read(lambda c, given=given: chats_in(c, to_selection(given)))
        assert sorted(chat.id for chat in found) == ids

    with pytest.raises(ChatNotFound, match='no chat "t-3"'):
        await compare(agents, h.client, chats="t-3")
    for options, problem in [
        ({"chats": " "}, "Say which chats"),
        ({"chats": "agent="}, "agent is blank"),
        ({"chats": "colour=red"}, "colour"),
        ({"chats": "agent=scout"}, "nothing to compare"),
        ({"chats": "t-2"}, 'of the agent "scout"'),
        ({"chats": "all", "since": "2999-01-01"}, "no completed turn in that time"),
        ({"chats": "all", "checks": [EqualsExpected]}, "list of functions"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            await compare(agents[0], h.client, **options)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
async def test_steers_gates_delegations_forks_and_typed_replies_are_asked_again_whole(run, request, database):
    slow = Gate()

    def gate(ctx, prompt):
        ctx.state.set("last", prompt.text)

    async def instructions(ctx):
        return f"Last: {await ctx.state.get('last')}."

    def script(request):
        if request.output_schema:
            return "[7]"
        if request.results:
            return f"{request.results} {request.prompt}"
        if request.prompt == "Work":
            return [call("slow"), call("delegate", agent="scout", task="Look")]
        return request.system

    scout = Agent("scout", instructions="Look hard.")
    skills = [Skill("s", gate=gate, instructions=instructions)]
    boss = Agent("boss", tools=[slow.tool], skills=skills, delegates=[scout])
    db = request.getfixturevalue("postgres").create_database() if database == "postgresql" else None
    h = await run(boss, model=script, db=db)
    chat = h.chat()
    id = await chat.send("Work")
    await slow.until_started()
    await chat.steer("And go left")
    await status_where(chat, lambda status: status.steering)
    slow.open()
    assert (await chat.reply(id)).text.endswith("And go left")
    await chat.ask("Count", output=list[int])
    assert "Last: Hello." in (await h.chat(fork_from=chat.id).ask("Hello")).text

    same = await compare(boss, h.client, chats="all", model=script)
    assert [turn.differences for turn in same.turns] == [[]] * 4
    assert [[each.tool for each in turn.after.calls] for turn in same.turns[:2]] == [["slow", "delegate"], []]

    changed = replace(boss, tools=[], delegates=[replace(scout, instructions="Glance.")])
    found = await compare(changed, h.client, chats=chat.id, model=script)
    assert [turn.differences[:1] for turn in found.turns] == [["calls"], ["reply"], []]

    down = await compare(
        boss, h.client, chats=chat.id, last=1, checks=[], model=[ModelError("auth", "No key.")]
    )
    assert (down.passed, down.turns[0].failures) == (False, ["outcome: No key."])


async def test_a_turn_that_was_handed_off_is_asked_again_of_its_first_agent(start_harness):
    def script(request):
        return call("hand_off", agent="billing") if request.system.startswith("Route") else request.system[:4]

    triage = Agent("triage", instructions="Route.", handoffs=[Agent("billing", instructions="Bill.")])
    h = await start_harness(triage, model=script)
    await (chat := h.chat()).ask("A refund, please.")
    [turn] = (await compare(triage, h.client, chats=[chat.id], model=script)).turns
    assert ([each.tool for each in turn.after.calls], turn.after.text) == (["hand_off"], "Bill")
