"""Fork, rewind and reset only move a head."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.support.agents import Gate, echo, said, whole
from tests.support.api import use
from tests.support.waiting import status_where, stored_events, until
from wakeful.agents import Agent
from wakeful.client import ChatNotFound, InvalidInput
from wakeful.skills import alarms

NO_ROLLOVER = {"rollover_events": 1000, "rest_rollover_events": 1000}


async def prompts(chat, **page):
    return [entry.text for entry in await chat.transcript(**page) if entry.kind == "prompt"]


async def three_turns(run, **options):
    h = await run(Agent("a"), echo, **options)
    chat = h.chat(instructions="Inherited.")
    for text in ("one", "two", "three"):
        await chat.reply(await chat.send(text))
    return h, chat


async def test_a_fork_shares_its_sources_entries_and_goes_its_own_way(run, api):
    h, source = await three_turns(run)
    fork, latest = h.chat(fork_from={"chat": source.id, "turn": 2}), h.chat(fork_from=source.id)
    await fork.ask("other")
    await latest.ask("four")
    assert await prompts(fork) == ["one", "two", "other"]
    assert await prompts(latest) == ["one", "two", "three", "four"]
    assert await prompts(source) == ["one", "two", "three"]
    assert (await fork.transcript())[:4] == (await source.transcript())[:4]
    assert "Inherited." in str(api.requests[-1]["system"])
    await fork.rewind(0)
    await fork.ask("again")
    assert await prompts(fork) == ["one", "two", "again"]


async def test_a_fork_during_a_turn_leaves_out_that_turn_and_those_that_were_rewound(run):
    gate = Gate()
    h = await run(Agent("a", tools=[gate.tool]), lambda body: use("slow") if said(body) == "slow" else "Yes.")
    source = h.chat()
    for text in ("one", "two", "three"):
        await source.ask(text)
    await source.rewind(1)
    await source.send("slow")
    await gate.until_started()
    fork = h.chat(fork_from=source.id)
    await fork.ask("other")
    assert await prompts(fork) == ["one", "other"]
    gate.open()


@pytest.mark.parametrize("origin", [{"chat": "nobody"}, {"turn": 4}])
async def test_a_fork_of_nothing_never_answers_from_an_empty_transcript(run, origin):
    h, source = await three_turns(run)
    reply = await h.chat(fork_from={"chat": source.id} | origin).ask("Hi")
    assert (reply.outcome, reply.error.kind) == ("failed", "bad_fork")


async def test_rewind_moves_the_head_back_and_the_old_branch_stays_readable(run, api):
    _, chat = await three_turns(run)
    await chat.rewind(1)
    await chat.ask("other")
    assert (await prompts(chat), "two" in whole(api.requests[-1])) == (["one", "other"], False)
    assert await prompts(chat, turn=3) == ["one", "two", "three"]
    await chat.rewind(3)
    await chat.ask("back")
    assert (await prompts(chat), (await chat.status()).turns) == (["one", "two", "three", "back"], 5)


async def test_rewind_aborts_the_turn_ends_later_jobs_and_alarms_and_keeps_the_queue(run, api):
    job, slow = Gate("job", background=True), Gate()
    script = [
        use("set_alarm", in_seconds=999, id="early"),
        "1",
        [use("set_alarm", in_seconds=999), use("job")],
        "2",
    ]
    agent = Agent("a", tools=[job.tool, slow.tool], skills=[alarms()], background_threshold=0)
    h = await run(agent, [*script, use("slow"), "4"])
    chat = h.chat()
    await chat.ask("one")
    await chat.ask("two")
    running, queued = await chat.send("three"), await chat.send("four")
    await slow.until_started()
    await job.until_started()
    await chat.rewind(1)
    assert [(await chat.reply(id)).outcome for id in (running, queued)] == ["aborted", "completed"]
    await until(lambda: job.cancelled)
    status = await chat.status()
    assert ([alarm.id for alarm in status.alarms], status.jobs, await prompts(chat)) == (
        ["early"],
        [],
        ["one", "four"],
    )


async def reset(h, chat, after_event, occurrence, exclude=()):
    """Reset to the end of the workflow task that follows an event."""
    temporal = h.client.temporal
    events = (await temporal.get_workflow_handle(chat.id).fetch_history()).events
    start = [event.event_id for event in events if event.event_type == after_event][occurrence]
    task = next(e for e in events[start:] if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
    await temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=chat.id),
            workflow_task_finish_event_id=task.event_id,
            request_id=chat.id,
            reset_reapply_exclude_types=exclude,
        )
    )


@pytest.mark.parametrize(
    ("event", "exclude", "expected"),
    [
        (EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, [], ["one", "two", "three"]),
        (EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, [], ["one", "two", "three"]),
        (
            EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED,
            [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL],
            ["one"],
        ),
    ],
)
async def test_a_reset_grows_a_new_branch(run, event, exclude, expected):
    h, chat = await three_turns(run, settings=NO_ROLLOVER)
    await reset(h, chat, event, 0, exclude)
    await chat.ask("after")
    assert await prompts(chat) == [*expected, "after"]
    assert (await chat.status()).turns == len(expected) + 1


async def test_after_a_reset_a_job_that_had_started_is_adopted_and_not_run_again(run, api):
    job = Gate("job", background=True)
    script = lambda body: use("job") if said(body) == "Go" else echo(body)  # noqa: E731
    h = await run(Agent("a", tools=[job.tool], background_threshold=0), script, settings=NO_ROLLOVER)
    chat = h.chat()
    await chat.ask("Go")
    await job.until_started()
    await reset(h, chat, EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, 0)
    await status_where(chat, lambda status: status.turns == 1)
    job.open()
    assert "job done" in (await chat.wait_for("idle")).last_reply.text
    assert len(job.started) == 1


async def test_asks_and_signals_that_a_reset_applies_again_are_not_lost_on_replay(run):
    """The SDK hands them over in one order when they first come, and in another when they are replayed."""
    released, asked = asyncio.Event(), []

    async def model(request):
        asked.append(request.prompt)
        if len(asked) > 3:
            await released.wait()
        return "Yes."

    h = await run(Agent("a"), model=model, settings=NO_ROLLOVER)
    chat = h.chat()
    await chat.ask("one")
    await chat.ask("by update")
    await chat.reply(await chat.send("by signal"))
    await reset(h, chat, EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, 0)
    await until(lambda: len(asked) > 3)
    await h.start_worker()
    released.set()
    await status_where(chat, lambda status: status.state == "idle")
    assert sorted(await prompts(chat)) == ["by signal", "by update", "one"]


async def test_a_prompt_after_an_earlier_turn_rewinds_once_however_often_it_is_sent(run):
    h = await run(Agent("clerk"), ["One", "Two", "Three"])
    chat = h.chat()
    await chat.ask("First")
    await chat.ask("Second")
    await h.stop_worker()
    for _ in range(2):
        await chat.send("Edited", id="edit", rewind_to=1)
    await h.start_worker()
    await chat.reply("edit")
    await chat.send("Edited", id="edit", rewind_to=1)
    await chat.wait_until_idle()
    assert [entry.text for entry in await chat.transcript()] == ["First", "One", "Edited", "Three"]

    for _ in range(2):
        assert (await chat.reply(await chat.send("Lost", rewind_to=99))).error.kind == "bad_rewind"
        await chat.close()


async def test_a_prompt_does_not_run_if_the_store_refuses_its_rewind(run):
    h, chat = await three_turns(run, skipping=True)
    await h.advance(timedelta(days=36))
    rewind = {"turn": 1, "state": True, "then": {"id": "edit", "content": "Edited"}}
    await h.client.temporal.get_workflow_handle(chat.id).signal("rewind", rewind)
    error = (await chat.reply("edit")).error
    assert error.kind == "bad_rewind"
    assert "kept for 35 days" in error.message
    assert await prompts(chat) == ["one", "two", "three"]


async def branches(chat):
    return [(each.after_turn, each.last_turn, each.is_current) for each in await chat.branches()]


async def test_branches_are_listed_named_and_switched_across_a_crash_and_rollovers(run):
    h, chat = await three_turns(run, skipping=True, settings={"rollover_events": 1})
    assert await branches(chat) == [(0, 3, True)]
    await chat.rewind(1)
    h.crash_at("in_step")
    await chat.ask("other")
    assert await branches(chat) == [(0, 3, False), (1, 4, True)]
    assert [each.preview for each in await chat.branches()] == ["three", "other"]

    for number in (1, 2, 1):
        await chat.switch_branch(number)
    await chat.ask("four")
    assert await prompts(chat) == ["one", "two", "three", "four"]
    await chat.rewind(0)
    await chat.ask("afresh")
    await chat.switch_branch(2)
    await chat.ask("more")
    assert await prompts(chat) == ["one", "other", "more"]
    assert await branches(chat) == [(0, 5, False), (1, 7, True), (0, 6, False)]
    for kind in ("turn_started", "turn_ended"):
        assert [each.branch for each in await stored_events(chat, kind)] == [1, 1, 1, 2, 1, 3, 2]
    with pytest.raises(InvalidInput, match="The chat has: 1, 2, 3"):
        await chat.switch_branch(4)
    with pytest.raises(ChatNotFound):
        await h.chat().branches()


async def test_a_forks_branches_are_its_own(run):
    h, source = await three_turns(run)
    await (fork := h.chat(fork_from=source.id)).ask("a")
    await fork.rewind(0)
    await fork.ask("b")
    assert await branches(fork) == [(0, 1, False), (0, 2, True)]
    assert await branches(source) == [(0, 3, True)]
