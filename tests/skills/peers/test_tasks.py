import asyncio
from datetime import timedelta

import pytest

from tests.support.waiting import status_where
from wakeful.client import ChatNotFound, InvalidInput
from wakeful.models import ModelError
from wakeful.skills import Refused
from wakeful.testing import call


def completing(request, facts):
    return call("complete_task", id=facts["id"], deliverable="42") if "description" in facts else None


async def test_the_assigner_is_told_once_and_a_second_result_is_ignored(team):
    team.react = completing
    await team.do("team-a", "assign_task", to="team-b", description="Count.")
    [told] = await team.hears("team-a", "task_result")
    id = told.properties["task_result"]["id"]
    assert '"deliverable": "42"' in told.text

    second = await team.do("team-b", "fail_task", id=id, reason="On second thoughts.")
    assert "ignored" in second.text
    task = await team.tasks().get(id)
    assert (task.state, task.deliverable, task.reason) == ("completed", "42", None)
    assert len(await team.heard("team-a")) == 1


async def test_an_agent_that_stops_is_reminded_and_then_the_task_fails(team):
    task = await team.tasks().wait((await team.tasks("team-a").assign("team-b", "Count.")).id)
    assert (task.state, task.reason) == ("failed", "The agent stopped with no result, after 2 reminders.")
    assert [each.properties["task"]["reminders"] for each in await team.heard("team-b")] == [0, 1, 2]
    assert [each.properties["task_result"]["state"] for each in await team.hears("team-a")] == ["failed"]


async def test_an_alarm_set_for_the_task_holds_off_reminders_but_an_older_one_does_not(team):
    await team.h.chat("team-b").set_alarm(every=timedelta(hours=20))
    assert (await team.tasks().wait((await team.tasks().assign("team-b", "Count.")).id)).reminders == 2

    team.react = lambda request, facts: (
        call("set_alarm", in_seconds=3600, message=facts["id"])
        if facts
        else call("complete_task", id=task.id, deliverable="Later.")
    )
    task = await team.tasks().assign("team-b", "Count.")
    await status_where(team.h.chat("team-b"), lambda s: s.state == "sleeping" and len(s.alarms) == 2)
    await team.h.advance(3601)
    done = await team.tasks().wait(task.id)
    assert (done.deliverable, done.reminders) == ("Later.", 0)


async def test_an_agent_that_waits_for_a_task_of_its_own_is_not_reminded(team):
    await team.h.chat("team-b").pause()
    team.react = lambda request, facts: (
        call("assign_task", to="team-b", description="Part.")
        if facts.get("description") == "Whole."
        else call("complete_task", id=facts["id"] if "description" in facts else whole.id, deliverable="42")
    )
    whole = await team.tasks().assign("team-a", "Whole.")
    await team.hears("team-a", "task")
    await team.h.chat("team-b").resume()
    done = await team.tasks().wait(whole.id)
    assert (done.state, done.reminders) == ("completed", 0)


async def test_a_task_still_queued_fails_when_its_chat_closes(team):
    chat = team.h.chat("team-b")
    await chat.pause()
    task = await team.tasks().assign("team-b", "Count.")
    await status_where(chat, lambda status: status.queued)
    await chat.close()
    assert (await team.tasks().wait(task.id)).reason == "The chat closed with no result."


async def test_the_deadline_ends_a_task_whose_chat_is_paused(team):
    chat = team.h.chat("team-a")
    await chat.pause()
    task = await team.tasks().assign("team-a", "Count.", within="PT2H")
    await status_where(chat, lambda status: status.queued)
    await team.h.advance(timedelta(hours=3))
    assert (await team.tasks().wait(task.id)).reason == "Its deadline passed with no result."

    await chat.resume()
    assert not await team.heard("team-a"), "no turn is spent on a task that has ended"


async def test_a_task_that_never_reaches_the_skill_fails_long_before_its_deadline(team):
    await team.open("plain", agent="plain")
    await team.open("gated", agent="gated")
    for id in ("team-a", "team-b"):
        await team.h.chat(id).pause()
    given = [await team.tasks().assign(id, "Count.") for id in ("plain", "gated", "team-a", "team-b")]
    queued = [await status_where(team.h.chat(id), lambda s: s.queued) for id in ("team-a", "team-b")]
    await team.h.chat("team-a").withdraw(queued[0].queue[0])
    await team.h.client.temporal.get_workflow_handle("team-b").terminate()
    for task, why in zip(given, ("tasks() skill", "as blocked", "as withdrawn", "chat closed"), strict=True):
        assert why in (await team.tasks().wait(task.id)).reason


async def test_cancelling_its_workflow_fails_a_task_visibly(team):
    await team.h.chat("team-b").pause()
    task = await team.tasks("team-a").assign("team-b", "Count.")
    await team.h.client.temporal.get_workflow_handle(f"wakeful-{task.id}").cancel()
    [told] = await team.hears("team-a", "task_result")
    assert "Its workflow was cancelled." in told.text


async def test_waiting_for_a_task_whose_workflow_was_terminated_says_so(team):
    await team.h.chat("team-b").pause()
    task = await team.tasks().assign("team-b", "Count.")
    await team.h.client.temporal.get_workflow_handle(f"wakeful-{task.id}").terminate()
    with pytest.raises(Refused, match="terminated"):
        await team.tasks().wait(task.id)


async def test_long_texts_arrive_whole_and_stay_out_of_history(team):
    await team.h.chat("team-b").pause()
    task = await team.tasks().assign("team-b", "q" * 300_000)
    await team.tasks("team-b").complete(task.id, "a" * 900_000)
    done = await team.tasks().wait(task.id)
    assert (done.description, done.deliverable) == ("q" * 300_000, "a" * 900_000)
    history = await team.h.client.temporal.get_workflow_handle(f"wakeful-{task.id}").fetch_history()
    assert sum(event.ByteSize() for event in history.events) < 100_000


async def test_one_key_is_one_task_and_tasks_are_listed_by_party(team):
    await team.h.chat("team-b").pause()
    same = await asyncio.gather(*(team.tasks().assign("team-b", "One.", key="k") for _ in range(3)))
    [first] = {task.id for task in same}
    await team.h.advance(1)
    second = await team.tasks("team-a").assign("team-b", "Two.")
    await team.tasks().cancel(first)

    async def ids(party=None, **options):
        return [task.id for task in await team.tasks(party).list(**options)]

    assert await ids(ended=True) == [second.id, first]
    assert await ids(ended=True, before=second.id) == [first]
    assert await ids("team-b") == await ids("team-a", ended=True) == [second.id]


async def test_bad_input_and_strangers_change_nothing(team):
    await team.open("team-c")
    await team.h.chat("team-b").pause()
    with pytest.raises(ChatNotFound):
        await team.tasks().assign("team-x", "Count.")
    for description, within in ((" ", 60), ("Count.", "soon"), ("Count.", -1), ("x" * 1_000_001, 60)):
        with pytest.raises(InvalidInput):
            await team.tasks().assign("team-b", description, within=within)
    task = await team.tasks("team-a").assign("team-b", "Count.")
    stranger = await team.do("team-c", "complete_task", id=task.id, deliverable="Mine.")
    assert stranger.is_error
    assert "Allowed acts: none." in stranger.text
    assert (await team.do("team-c", "get_task", id=task.id)).is_error
    with pytest.raises(Refused, match=r"Allowed acts: cancel\."):
        await team.tasks("team-a").complete(task.id, "Mine.")
    assert await team.tasks().list(ended=True) == [task]


async def test_a_scripts_tasks_never_stall_on_the_self_wake_budget(team):
    await team.h.chat("team-b").configure(max_self_wakes=1)
    team.react = completing
    for _ in range(3):
        task = await team.tasks("team-a").assign("team-b", "Count.")
        assert (await team.tasks().wait(task.id)).state == "completed"
    await team.hears("team-a", "task_result", 3)


async def test_an_agents_tasks_count_as_self_wakes_and_one_past_the_budget_fails_visibly(team):
    await team.h.chat("team-b").configure(max_self_wakes=2)
    team.react = lambda request, facts: (
        completing(request, facts)
        or (
            None if "reason" in facts else call("assign_task", to="team-b", description="Again.", within=3600)
        )
    )
    await team.do("team-a", "assign_task", to="team-b", description="Count.")
    await status_where(team.h.chat("team-b"), lambda status: status.steering and status.state == "idle")
    await team.h.advance(timedelta(hours=2))
    told = await team.hears("team-a", "task_result", 3)
    assert [each.properties["task_result"]["state"] for each in told] == ["completed", "completed", "failed"]
    assert [(await team.h.chat(id).status()).self_wakes for id in ("team-a", "team-b")] == [3, 2]


async def test_a_task_whose_turns_fail_fails_long_before_its_deadline(team):
    def refuse(request, facts):
        raise ModelError("invalid_request", "No.")

    team.react = refuse
    task = await team.tasks().wait((await team.tasks().assign("team-b", "Count.")).id)
    assert (task.state, task.reminders) == ("failed", 2)
