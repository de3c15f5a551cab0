"""Delegations: child chats, and the limits that keep a tree of them from spending without end."""

import pytest

from tests.support.agents import Gate, echo, results, said, whole
from tests.support.api import HttpError, use
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent, Limits, ToolContext, tool
from wakeful.skills import alarms


def is_task(body):
    return 'kind="task"' in said(body)


def team(*tools, **options):
    return Agent("lead", delegates=[Agent("helper", tools=tools, **options)])


async def test_children_run_in_parallel_with_their_own_transcripts_and_the_callers_identity(run, api):
    slow, seen = Gate(), []

    @tool
    async def who(ctx: ToolContext) -> None:
        seen.append((ctx.caller, ctx.metadata))

    def script(body):
        if said(body) == "Private":
            return [use("delegate", agent="helper", task=task) for task in ("A", "B")]
        return [use("slow"), use("who")] if is_task(body) else "x" * 300 + echo(body)

    h = await run(team(slow.tool, who), script)
    chat = h.chat(caller="u", metadata={"k": 1})
    id = await chat.send("Private")
    await slow.until_started(2)
    jobs = (await chat.wait_for("waiting")).jobs
    child = await h.client.temporal.get_workflow_handle(jobs[0].id).describe()
    assert ([job.kind for job in jobs], child.parent_id, child.workflow_type) == (
        ["delegation"] * 2,
        chat.id,
        "Chat",
    )
    slow.open()
    assert (await chat.reply(id)).text.count("slow done") == 2
    assert seen == [("u", {"k": 1})] * 2
    assert all("Private" not in whole(body) for body in api.requests if is_task(body))
    assert {event.preview for event in await stored_events(chat, "job_started")} == {"A", "B"}
    assert [len(event.preview) for event in await stored_events(chat, "job_ended")] == [200, 200]
    assert (await chat.wait_for("idle")).turns == 1


async def test_a_child_is_done_only_when_its_own_alarms_are(run, api):
    def script(body):
        if said(body) == "Go":
            return use("delegate", agent="helper", task="Check tomorrow", wait=False)
        if is_task(body):
            return use("set_alarm", in_seconds=86400)
        return "Checked it." if 'kind="alarm"' in said(body) else echo(body)

    h = await run(team(skills=[alarms()]), script, skipping=True)
    chat = h.chat()
    await chat.ask("Go")
    child = h.chat((await chat.status()).jobs[0].id)
    await until(child.exists)
    await child.wait_for("sleeping")
    await h.advance(86500)
    assert "Checked it." in (await chat.wait_for("idle")).last_reply.text


async def test_a_childs_failure_is_an_error_result(run, api):
    h = await run(team(), [use("delegate", agent="helper", task="A"), HttpError(401), "Oh."])
    await h.chat().ask("Go")
    [(text, is_error)] = results(api.requests[-1])
    assert (is_error, "failed" in text) == (True, True)


async def test_an_agent_that_delegates_to_itself_is_stopped_by_the_depth_limit(run, api):
    script = lambda body: use("delegate", agent="loop", task="Again") if said(body) else echo(body)  # noqa: E731
    h = await run(Agent("loop", delegates=["loop"]), script)
    assert "depth limit of 3" in (await h.chat().ask("Go")).text
    assert len(api.requests) == 8


async def test_fan_out_is_limited_for_one_chat_and_for_its_whole_tree(run, api):
    def script(body):
        if is_task(body) or len(body["messages"]) > 4:
            return "Done."
        return [use("delegate", agent="loop", task="Work") for _ in range(3)]

    h = await run(Agent("loop", delegates=["loop"], limits=Limits(max_fan_out=2, max_delegations=4)), script)
    await h.chat().ask("Go")
    first, second = (results(body) for body in api.requests if results(body))
    assert sorted("fan-out limit of 2" in text for text, is_error in first) == [False, False, True]
    assert sum("limit of 4 delegations" in text and is_error for text, is_error in second) == 2


async def test_the_token_budget_covers_the_whole_tree(run, api):
    @tool
    async def more() -> str:
        return "more"

    script = lambda body: use("delegate", agent="helper", task="A") if said(body) == "Go" else use("more")  # noqa: E731
    h = await run(team(more), script)
    reply = await h.chat(max_tokens=3000).ask("Go")
    assert (reply.outcome, reply.error.kind) == ("failed", "max_tokens")
    assert reply.usage.total_tokens < 3000
    assert 2 < len(api.requests) < 20


@pytest.mark.parametrize("how", ["close", "cancel", "abort"])
async def test_ending_a_parent_stops_its_tree(run, how):
    slow = Gate()
    leaf = Agent("leaf", tools=[slow.tool])
    root = Agent("root", delegates=[Agent("middle", delegates=[leaf])])
    script = [use("delegate", agent="middle", task="A"), use("delegate", agent="leaf", task="B"), use("slow")]
    h = await run(root, script)
    chat = h.chat()
    id = await chat.send("Go")
    await slow.until_started()
    middle = (await chat.status()).jobs[0].id
    temporal = h.client.temporal
    await {"close": chat.close, "abort": chat.abort, "cancel": temporal.get_workflow_handle(chat.id).cancel}[
        how
    ]()
    await until(lambda: slow.cancelled)
    assert (await temporal.get_workflow_handle(middle).result())["outcome"] == "cancelled"
    assert (await chat.reply(id)).outcome == "aborted"
    await chat.wait_for("idle" if how == "abort" else "closed")


async def test_a_child_whose_parent_was_terminated_ends_normally(run):
    slow = Gate()
    h = await run(team(slow.tool), [use("delegate", agent="helper", task="A"), use("slow"), "Done."])
    chat = h.chat()
    await chat.send("Go")
    await slow.until_started()
    child = (await status_where(chat, lambda status: status.jobs)).jobs[0].id
    await h.client.temporal.get_workflow_handle(chat.id).terminate()
    slow.open()
    assert (await h.client.temporal.get_workflow_handle(child).result())["outcome"] == "completed"
