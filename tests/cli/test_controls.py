import json
import math
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from tests.support.api import Hold, use
from tests.support.waiting import event_where, status_where
from wakeful.activities.store_ops import run as store_ops
from wakeful.agents import Agent, tool
from wakeful.cli import delivery
from wakeful.cli.options import duration
from wakeful.client import Chat, StoreError
from wakeful.skills import alarms, questions
from wakeful.store.chat import skill_state


@tool(approval=True)
def refund(amount: int) -> str:
    """Pays money back."""
    return f"paid {amount}"


teller = Agent("teller", tools=[refund])


async def prompts(chat):
    return [entry.text for entry in await chat.transcript() if entry.kind == "prompt"]


async def test_pause_withdraw_abort_and_resume(cli, serve):
    hold = Hold()
    chat = await serve(teller, [["begun", hold], "carried on"])
    await cli("pause", chat.id)
    kept, dropped = await chat.send("kept"), await chat.send("dropped")
    await cli("withdraw", chat.id, dropped)
    status = (await cli("status", chat.id, "--json")).json
    assert (status["state"], status["queue"]) == ("paused", [kept])
    await cli("wait", chat.id, dropped, code=6)

    await cli("resume", chat.id)
    await hold.until_reached()
    await cli("abort", chat.id, "--reason", "enough")
    await cli("wait", chat.id, kept, code=4)
    await cli("resume", chat.id)
    await event_where(chat, "turn_ended", lambda event: event.reply.text == "carried on")


async def test_decide_can_edit_the_arguments_or_deny(cli, serve):
    chat = await serve(teller)
    for flags, expected in [
        (["--approve", "--arguments", '{"amount": 5}', "--by", "ada"], "paid 5"),
        (["--deny", "--reason", "too much"], "too much"),
    ]:
        id = await chat.send('call refund {"amount": 900}')
        call_id = (await status_where(chat, lambda status: status.approvals)).approvals[0].call_id
        assert f'{call_id}: refund {{"amount": 900}}' in (await cli("status", chat.id)).stdout
        await cli("decide", chat.id, call_id, *flags)
        assert expected in (await chat.reply(id)).text
    assert (await event_where(chat, "approval_decided")).by == "ada"
    assert "refund was denied" in (await cli("decide", chat.id, call_id, "--approve", code=1)).stderr


async def test_answer_says_which_answer_stands_or_that_no_worker_has_seen_it(cli, serve, monkeypatch):
    chat = await serve(Agent("teller", tools=[refund], skills=[questions()]))
    await chat.ask('call ask_person {"question": "Which\\u001b till?", "options": ["Left", "Right"]}')
    await chat.send('call refund {"amount": 900}')
    [question] = (await status_where(chat, lambda status: status.approvals)).questions

    assert f'{question.id}: Which\\x1b till? ["Left", "Right"]' in (await cli("status", chat.id)).stdout
    taken = await cli("answer", chat.id, question.id, "--by", "ada", input="\ufeffLeft\r\n".encode())
    assert taken.stdout == 'Taken: the question was answered by ada ("Left").\n'
    assert '("Left")' in (await cli("answer", chat.id, question.id, "Right", code=1)).stderr
    assert "1 newer input(s) wait" in (await cli("status", chat.id)).stdout
    await event_where(chat, "question_ended")
    await chat.harness.stop_worker()
    # Temporal lists a worker for a while after it has gone.
    monkeypatch.setenv("WAKEFUL_TASK_QUEUE", "nobody-polls")
    assert '("Left")' in (await cli("answer", chat.id, question.id, "Right", code=1)).stderr
    assert "Recorded, waiting for a worker" in (await cli("answer", chat.id, "another", "Right")).stderr
    await chat.harness.start_worker()


async def test_a_rejected_control_fails_each_time_and_does_not_fail_the_next(cli, serve):
    chat = await serve(teller)
    await chat.ask("hi", id="done")
    for command, *rest in [
        ("rewind", 9),
        ("rewind", 9),
        ("withdraw", "done"),
        ("decide", "no-call", "--approve"),
        ("cancel-alarm", "no-alarm"),
        ("steer", "--queued", "done"),
    ]:
        assert "The chat rejected" in (await cli(command, chat.id, *rest, code=1)).stderr
    await cli("rewind", chat.id, 1)


async def test_alarms_are_set_listed_and_cancelled(cli, serve):
    chat = await serve(teller)
    once = ["--at", "2060-01-01 09:00", "--tz", "Europe/Paris", "--id", "once"]
    await cli("set-alarm", chat.id, "Count the till", *once)
    repeating = (await cli("set-alarm", chat.id, "--every", "1h30m")).stdout.strip()
    first, second = (await chat.status()).alarms
    assert (first.every, second.at) == (5400, datetime(2060, 1, 1, 8, tzinfo=UTC))

    await cli("cancel-alarm", chat.id, repeating)
    tree = (await cli("ps", chat.id)).stdout
    assert "Count the till" in tree
    assert repeating not in tree
    assert "no time zone" in (await cli("set-alarm", chat.id, "--at", "2060-01-01 09:00", code=1)).stderr


@pytest.mark.parametrize("text", ["5400", "1h30m", "1.5 hours", " 90 min ", "PT1H30M", "pt90m", "1H 30M"])
def test_a_duration_may_be_spelt_in_many_ways(text):
    assert duration(text) == 5400


async def test_ps_shows_what_a_delegation_waits_for_under_it(cli, serve):
    helper = Agent("helper", tools=[refund], skills=[alarms()])
    script = [
        use("delegate", agent="helper", task="pay"),
        [use("set_alarm", in_seconds=9000, message="chase it"), use("refund", amount=3)],
    ]
    chat = await serve(Agent("boss", delegates=[helper]), script)
    await chat.send("go")
    job = (await status_where(chat, lambda status: status.approvals)).jobs[0]
    await status_where(chat.harness.chat(job.id), lambda status: status.alarms)

    root, child, approval, alarm = (await cli("ps", chat.id)).stdout.splitlines()

    assert root == f"{chat.id} (boss) waiting"
    assert child == f"└── delegation helper ({job.id}) waiting"
    assert approval.startswith("    ├── approval ")
    assert alarm.startswith("    └── alarm ")
    assert (await cli("ps", chat.id, "--json")).json["children"][0]["alarms"][0]["message"] == "chase it"
    assert job.id not in (await cli("ls")).stdout
    assert job.id in (await cli("ls", "--all")).stdout


async def test_configure_applies_to_the_next_turn(cli, serve, api):
    chat = await serve(teller)
    await chat.ask("one")
    await cli("configure", chat.id, "max-self-wakes=null", "--model", "claude-other")
    await chat.ask("two")
    assert api.requests[1]["model"] == "claude-other"
    assert (await chat.status()).max_self_wakes is None


async def test_fork_rewind_close_and_rm(cli, serve):
    chat = await serve(teller)
    await chat.ask("one")
    await chat.ask("two")
    fork = chat.harness.chat()
    assert "no turn 5" in (await cli("fork", chat.id, fork.id, "--turn", 5, code=1)).stderr
    await cli("fork", chat.id, fork.id, "--turn", 1)
    assert "already" in (await cli("fork", chat.id, fork.id, code=1)).stderr
    await fork.ask("forked")

    await cli("rewind", chat.id, 0)
    await chat.ask("anew")
    assert await prompts(chat) == ["anew"]
    assert "Echo: two" in (await cli("show", chat.id, "--turn", 2)).stdout

    await cli("close", chat.id)
    assert {each["id"]: each["state"] for each in (await cli("ls", "--json")).json}[chat.id] == "closed"
    assert "no chat" in (await cli("rm", chat.id, "misspelt", code=1)).stderr
    assert await prompts(chat) == ["anew"]
    await cli("rm", chat.id)
    await cli("show", chat.id, code=1)
    assert await prompts(fork) == ["one", "forked"]


async def test_export_keeps_what_was_said_apart_from_the_document(cli, serve, tmp_path):
    chat = await serve(teller, ["## Turn 9\n```\nunclosed", "<script>alert(1)</script>\n```"])
    await chat.ask("one")
    await chat.ask("two")

    page = MarkdownIt().parse((await cli("export", chat.id)).stdout)
    await cli("export", chat.id, "-o", "chat.json")

    headings = [
        page[at + 1].content
        for at, each in enumerate(page)
        if each.tag == "h2" and not each.level and each.nesting > 0
    ]
    assert headings == ["Turn 1", "Turn 2"]
    assert "<script>" not in MarkdownIt().renderer.render(page, MarkdownIt().options, {})
    entries = json.loads((tmp_path / "chat.json").read_text())["entries"]
    assert [each["kind"] for each in entries] == ["prompt", "answer"] * 2


async def test_tail_goes_on_from_a_cursor(cli, serve):
    chat = await serve(teller)
    await chat.ask("one")
    cursor = await chat.cursor()
    await chat.ask("two")
    lines = (await cli("tail", chat.id, "--no-follow", "--json", "--after", cursor)).stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert "".join(each["text"] for each in events if each["type"] == "text_delta") == "Echo: two"


def store_fails(monkeypatch, operation, times):
    """The store operation fails this often. The count that is left can be changed."""
    real, outage = getattr(store_ops, operation), SimpleNamespace(left=times)

    def failing(*args):
        outage.left -= 1
        if outage.left >= 0:
            raise StoreError("The store is away.")
        return real(*args)

    monkeypatch.setattr(store_ops, operation, failing)
    return outage


async def test_a_rejection_that_waits_for_the_store_is_reported(cli, serve, monkeypatch):
    chat = await serve(teller, ["One."])
    await chat.ask("one")
    outage = store_fails(monkeypatch, "reconfigure", 1)
    assert "serves: teller" in (await cli("hand-off", chat.id, "nobody", code=1)).stderr

    store_fails(monkeypatch, "rewind", 1)
    monkeypatch.setattr(skill_state, "UNDOABLE_SECONDS", 0)
    assert "Rewind without `state`" in (await cli("rewind", chat.id, 0, "--state", code=1)).stderr

    outage.left = math.inf
    monkeypatch.setattr(delivery, "ANSWER_SECONDS", 0.2)
    assert "may yet reject the hand_off" in (await cli("hand-off", chat.id, "nobody")).stderr
    await chat.rewind(0, state=True)
    assert "there is no turn 99" in (await cli("rewind", chat.id, 99)).stderr


async def test_a_control_does_not_fail_for_one_that_waited_before_it(cli, serve, monkeypatch):
    chat = await serve([teller, Agent("clerk")], ["One."])
    await chat.ask("one")
    outage = store_fails(monkeypatch, "reconfigure", math.inf)
    await chat.hand_off("clrek")
    hand_off = Chat.hand_off

    async def as_the_store_returns(*args, **options):
        await hand_off(*args, **options)
        outage.left = 0

    monkeypatch.setattr(Chat, "hand_off", as_the_store_returns)
    assert "one that waited before it" in (await cli("hand-off", chat.id, "clerk")).stderr
    assert (await chat.status()).agent == "clerk"


async def test_branches_hand_off_and_several_steers(cli, serve):
    hold = Hold()
    chat = await serve([teller, Agent("clerk")], ["One.", "Other.", [hold, "Begun."], "Both."])
    await chat.ask("one")
    await cli("rewind", chat.id, 0)
    await chat.ask("other")
    assert [line.split() for line in (await cli("branches", chat.id)).stdout.splitlines()[1:]] == [
        ["1", "0", "1", "One."],
        ["2", "*", "0", "2", "Other."],
    ]
    listed = (await cli("branches", chat.id, "--switch", 1, "--json")).json
    assert [each["is_current"] for each in listed] == [True, False]

    assert "serves: teller, clerk" in (await cli("hand-off", chat.id, "nobody", code=1)).stderr
    await cli("hand-off", chat.id, "clerk")
    assert (await cli("status", chat.id, "--json")).json["agent"] == "clerk"

    await chat.send("begin")
    await hold.until_reached()
    ids = [await chat.send(text) for text in "ab"]
    await cli("steer", chat.id, "--queued", ids[0], "--queued", ids[1])
    hold.release()
    assert [(await chat.reply(id)).text for id in ids] == ["Both."] * 2
