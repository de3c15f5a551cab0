"""Corners of the plain state that random play seldom reaches, or that only show at full size."""

from datetime import UTC, datetime, timedelta

from tests.support.simulation import LOST, rolled_over
from wakeful.protocol import limits
from wakeful.protocol.chores import ChoreRequest, ChoreResult, Policy
from wakeful.protocol.controls import ById
from wakeful.protocol.effects import Wait
from wakeful.protocol.jobs import JOB_APPROVALS, JOB_ENDED
from wakeful.protocol.prompts import Failure, Prompt, Reply
from wakeful.protocol.status import Job
from wakeful.protocol.wire import json_size
from wakeful.protocol.work import Call, CallResult, StepResult, TurnRef
from wakeful.workflows.state import calls, chores, jobs, plan, prompts, signals, turns, view
from wakeful.workflows.state.chat import ChatState

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PAYLOAD_LIMIT = 2 * 2**20


def new_chat(**fields):
    return ChatState(id="chat", life="life", **fields)


def send(chat, name, *args):
    signals.receive(chat, name, list(args), NOW, lambda: f"p{chat.inbox.arrivals}")


def act(chat):
    """The next action that is not a chore."""
    while isinstance(action := plan.next_action(chat, NOW), ChoreRequest):
        chores.returned(chat, action, ChoreResult(), NOW)
    return action


def answer(chat, step, **fields):
    turn = step.turn.model_copy(update={"step": step.turn.step + 1})
    turns.step_returned(chat, step, StepResult(turn=turn, state="running", **fields), NOW)


def end(chat, step, outcome):
    answer(chat, step, reply=Reply(prompt_id="p", outcome=outcome))


def add_delegation(chat, id):
    jobs.add(chat, Job(id=id, kind="delegation", name="helper"), "")
    chat.watched.add(id)


def ask_approvals(chat, id, count):
    asked = [{"call_id": f"{id}-{n}", "tool": "t", "arguments": {"text": "x" * 3900}} for n in range(count)]
    send(chat, JOB_APPROVALS, {"id": id, "approvals": asked})


def test_a_rewind_keeps_an_earlier_jobs_result_that_a_call_had_claimed():
    chat = new_chat()
    add_delegation(chat, "early")
    add_delegation(chat, "slow")
    chat.turns = 1
    send(chat, "prompt", "Wait for them")
    answer(chat, act(chat), calls=[Call(key="k", tool="wait_for_jobs", timeout=1)])
    assert isinstance(act(chat), plan.RunCall)
    calls.returned(chat, CallResult(key="k", effects=[Wait()]), NOW, sealed=False)
    send(chat, JOB_ENDED, {"id": "early", "outcome": "completed"})
    send(chat, "rewind", 1)
    assert isinstance(act(chat), plan.CancelActivities)
    last = act(chat)
    assert [report.ended for report in last.reports] == [[]]
    end(chat, last, "aborted")
    assert [input.job.id for input in act(chat).inputs] == ["early"]


def test_resume_does_not_carry_on_a_turn_that_was_rewound_or_that_completed_after_all():
    for control, outcome in [(("rewind", 0), "aborted"), (("abort",), "completed")]:
        chat = new_chat()
        send(chat, "prompt", "Go")
        step = act(chat)
        send(chat, *control)
        send(chat, "resume")
        end(chat, step, outcome)
        assert (act(chat), view.state(chat, NOW)) == (None, "idle")


def test_a_background_call_runs_under_the_settings_of_its_turn():
    chat = new_chat(policy=Policy(settings="old"))
    send(chat, "prompt", "Go")
    step = act(chat)
    chat.policy = Policy(settings="new")
    answer(chat, step, calls=[Call(key="k", tool="crawl", timeout=1, job="j")])
    assert act(chat).errands[0].input["request"]["chat"]["settings"] == "old"


def test_a_delegation_whose_task_was_blocked_says_so_after_a_rollover():
    chat = new_chat(parent="parent")
    send(chat, "prompt", {"id": "task", "content": "Go"})
    blocked = Reply(prompt_id="task", outcome="blocked", error=Failure(kind="blocked", message="No."))
    answer(chat, act(chat), skipped=True, dropped=[blocked])
    [errand] = act(rolled_over(chat)).errands
    assert (errand.args[0]["outcome"], errand.args[0]["preview"]) == ("failed", "blocked: No.")


def test_all_the_approvals_that_can_wait_below_a_chat_fit_in_its_rollover():
    chat = new_chat()
    for n in range(limits.JOBS):
        add_delegation(chat, f"job{n}")
        ask_approvals(chat, f"job{n}", limits.APPROVALS_PASSED_UP)
    act(chat)
    assert plan.fits_in_a_rollover(chat)
    waiting = view.approvals(rolled_over(chat))
    assert [each.truncated for each in waiting] == [False] * 100 + [True] * 900


def test_large_decisions_are_passed_down_in_several_workflow_tasks():
    chat = new_chat()
    for n in range(20):
        add_delegation(chat, f"job{n}")
        ask_approvals(chat, f"job{n}", 1)
        send(chat, "decide", {"call_id": f"job{n}-0", "approve": True, "arguments": {"text": "x" * 250_000}})
    passed = []
    while batch := act(chat):
        assert json_size([errand.wire() for errand in batch.errands]) < PAYLOAD_LIMIT
        passed += [errand.to for errand in batch.errands]
        chat.outbox.sending = False
    assert passed == list(chat.jobs)


def test_the_replies_of_many_steered_duplicates_fit_in_a_steps_result():
    old = [Reply(prompt_id=str(n), outcome="completed", text="x" * 16_000) for n in range(limits.JOINING)]
    turn = TurnRef(number=1, cause="prompt")
    result = StepResult(turn=turn, state="running", dropped=old)
    assert json_size(result.wire()) < PAYLOAD_LIMIT
    assert [reply.truncated for reply in result.dropped] == [True] * limits.JOINING
    assert StepResult(turn=turn, state="running", dropped=old[:1]).dropped == old[:1]


def test_a_withdrawal_that_the_store_has_not_had_yet_can_be_asked_for_after_a_rollover():
    chat = new_chat()
    send(chat, "prompt", {"id": "p", "content": "Go"})
    send(chat, "withdraw", "p")
    chat = rolled_over(chat)
    prompts.ask(chat, ById(id="p"), "p")
    act(chat)
    assert prompts.answer(chat, "p").outcome == "withdrawn"


def test_an_id_that_has_run_gets_its_saved_reply_even_from_a_chat_that_is_closing():
    chat, saved = new_chat(), Reply(prompt_id="p", outcome="completed")
    send(chat, "close")
    prompts.ask(chat, Prompt(content="Again"), "p")
    assert prompts.answer(chat, "p") is None
    chores.returned(chat, plan.next_action(chat, NOW), ChoreResult(replies=[saved]), NOW)
    assert prompts.answer(chat, "p") == saved


def fail_a_chore(chat):
    chores.failed(chat, plan.next_action(chat, NOW), LOST, NOW)


def test_a_chat_rolls_over_while_the_store_is_down_and_stores_its_long_prompt_later():
    chat = new_chat()
    signals.start(chat, ["long " * 1000], NOW, lambda: "p")
    assert not plan.may_roll_over(chat, NOW)
    fail_a_chore(chat)
    assert (plan.may_roll_over(chat, NOW), plan.before_rollover(chat, NOW)) == (True, None)
    assert plan.fits_in_a_rollover(chat)
    chat = rolled_over(chat)
    assert plan.next_action(chat, NOW + timedelta(minutes=1)).chore.do == "open"
    assert chat.bulky == [chat.inbox.queue["p"]]


def test_a_state_that_temporal_would_refuse_is_not_rolled_over():
    chat = new_chat()
    for _ in range(3):
        send(chat, "prompt", "x" * 1_000_000)
    fail_a_chore(chat)
    assert (plan.before_rollover(chat, NOW), plan.fits_in_a_rollover(chat)) == (None, False)
