"""Corners of the plain state that random play seldom reaches, or that only show at full size."""

from datetime import UTC, datetime, timedelta

from tests.support.simulation import LOST, rolled_over
from wakeful.protocol import limits
from wakeful.protocol.controls import ById
from wakeful.protocol.effects import Wait
from wakeful.protocol.jobs import JOB_APPROVALS, JOB_ENDED
from wakeful.protocol.prompts import Failure, Prompt, Reply
from wakeful.protocol.status import Approval, Job
from wakeful.protocol.store_ops import Backlog, Policy, Recorded, StoreRequest
from wakeful.protocol.wire import json_size
from wakeful.protocol.work import OPERATION_FAILED, Call, CallResult, StepResult, TurnRef
from wakeful.workflows.state import (
    actions,
    calls,
    jobs,
    plan,
    prompts,
    rollover,
    signals,
    store_ops,
    turns,
    view,
)
from wakeful.workflows.state.chat import ChatState
from wakeful.workflows.state.parts.parent import Parent

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PAYLOAD_LIMIT = 2 * 2**20


def new_chat(**fields):
    return ChatState(id="chat", life="life", **fields)


def ids(chat):
    return lambda: f"p{chat.inbox.arrivals}"


def send(chat, name, *args):
    signals.receive(chat, name, list(args), NOW, ids(chat))


def act(chat):
    """The next action that is not a store operation."""
    while isinstance(action := plan.next_action(chat, NOW), StoreRequest):
        store_ops.returned(chat, action, {}, NOW)
    return action


def answer(chat, step, **fields):
    turn = step.turn.model_copy(update={"step": step.turn.step + 1})
    turns.step_returned(chat, step, StepResult(turn=turn, state="running", **fields), NOW)


def end(chat, step, outcome):
    answer(chat, step, reply=Reply(prompt_id="p", outcome=outcome))


def refuse(chat, request, now=NOW):
    store_ops.failed(chat, request, Failure(kind=OPERATION_FAILED, message="Never."), now)


def add_delegation(chat, id):
    jobs.add(chat, Job(id=id, kind="delegation", name="helper"), "")
    chat.jobs.watched.add(id)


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
    assert isinstance(act(chat), actions.RunCall)
    calls.returned(chat, CallResult(key="k", effects=[Wait()]), NOW, sealed=False)
    send(chat, JOB_ENDED, {"id": "early", "outcome": "completed"})
    send(chat, "rewind", 1)
    assert isinstance(act(chat), actions.CancelActivities)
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
    assert act(chat).commands[0].input["request"]["chat"]["settings"] == "old"


def test_a_delegation_whose_task_was_blocked_says_so_after_a_rollover():
    chat = new_chat(parent=Parent(id="parent"))
    send(chat, "prompt", {"id": "task", "content": "Go"})
    blocked = Reply(prompt_id="task", outcome="blocked", error=Failure(kind="blocked", message="No."))
    answer(chat, act(chat), skipped=True, dropped=[blocked])
    [command] = act(rolled_over(chat)).commands
    assert (command.args[0]["outcome"], command.args[0]["preview"]) == ("failed", "blocked: No.")


def test_all_the_approvals_that_can_wait_below_a_chat_fit_in_its_rollover():
    chat = new_chat()
    for n in range(limits.JOBS):
        add_delegation(chat, f"job{n}")
        ask_approvals(chat, f"job{n}", limits.APPROVALS_PASSED_UP)
    act(chat)
    assert rollover.fits(chat)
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
        assert json_size([command.wire() for command in batch.commands]) < PAYLOAD_LIMIT
        passed += [command.to for command in batch.commands]
        chat.outbox.sent()
    assert passed == list(chat.jobs.running)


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
    store_ops.returned(chat, plan.next_action(chat, NOW), Recorded(replies=[saved]).wire(), NOW)
    assert prompts.answer(chat, "p") == saved


def fail_an_operation(chat):
    store_ops.failed(chat, plan.next_action(chat, NOW), LOST, NOW)


def test_a_chat_rolls_over_while_the_store_is_down_and_stores_its_long_prompt_later():
    chat = new_chat()
    signals.start(chat, ["long " * 1000], NOW, ids(chat))
    assert not rollover.is_possible(chat, NOW)
    fail_an_operation(chat)
    assert (rollover.is_possible(chat, NOW), rollover.next_preparation(chat, NOW)) == (True, None)
    assert rollover.fits(chat)
    chat = rolled_over(chat)
    assert plan.next_action(chat, NOW + timedelta(minutes=1)).operation.do == "open"
    assert [each.input for each in chat.inbox.bulky] == [chat.inbox.queue["p0"]]


def test_a_state_that_temporal_would_refuse_is_not_rolled_over():
    chat = new_chat()
    for _ in range(3):
        send(chat, "prompt", "x" * 1_000_000)
    fail_an_operation(chat)
    assert (rollover.next_preparation(chat, NOW), rollover.fits(chat)) == (None, False)


def test_an_abort_seals_a_call_that_a_rollover_interrupted():
    chat = new_chat()
    send(chat, "prompt", "Go")
    answer(chat, act(chat), calls=[Call(key="k", tool="pay", timeout=1)])
    assert isinstance(act(chat), actions.RunCall)
    send(chat := rolled_over(chat), "abort")
    assert isinstance(act(chat), actions.CancelActivities)
    assert act(chat).why == "aborted"


def test_a_backlog_that_can_never_be_read_is_tried_for_minutes_and_then_reported():
    chat, now = new_chat(), NOW
    chat.inbox.backlog = Backlog(first=0, end=60, count=60)
    while (request := plan.next_action(chat, now)).operation is not None:
        refuse(chat, request, now)
        now = plan.next_deadline(chat, now) or now
    assert now - NOW > timedelta(minutes=5)
    assert [each.reason for each in chat.rejected] == ["60 queued prompts are lost. Never."]


def test_a_decision_that_comes_in_one_task_with_its_steps_result_is_taken():
    chat = new_chat(rules=2)
    send(chat, "prompt", "Go")
    step = act(chat)
    for id in ("c", "unknown"):
        send(chat, "decide", {"call_id": id, "approve": True})
    approval = Approval(call_id="c", tool="pay", arguments={})
    answer(chat, step, calls=[Call(key="k", tool="pay", timeout=1, approval=approval)])
    chat = rolled_over(chat)
    assert act(chat).request.verdict.approve
    plan.next_action(chat, plan.next_deadline(chat, NOW))
    assert ["unknown" in each.reason for each in chat.rejected] == [True]


def rewind(chat, turn, then):
    send(chat, "rewind", {"turn": turn, "state": True, "then": {"id": then, "content": "Edited."}})


def test_a_refused_rewind_fails_the_prompt_of_one_that_it_replaced():
    chat = new_chat(rules=2, turns=3)
    rewind(chat, 2, "first")
    rewind(chat, 1, "second")
    rewind(chat, 9, "no such turn")
    assert list(chat.inbox.queue) == ["first", "second"]
    chat = rolled_over(chat)
    refuse(chat, plan.next_action(chat, NOW))
    assert not chat.inbox.queue
    assert [each.error.kind for each in chat.replies.known.values()] == ["bad_rewind"] * 3


def test_a_refused_rewind_leaves_one_that_came_while_it_ran():
    chat = new_chat(rules=2, turns=3)
    rewind(chat, 1, "first")
    running = plan.next_action(chat, NOW)
    rewind(chat, 2, "second")
    refuse(chat, running)
    assert list(chat.inbox.queue) == ["second"]
    assert plan.next_action(chat, NOW).operation.turn == 2


def test_a_change_of_settings_is_no_undecided_handoff():
    chat = new_chat(rules=2)
    send(chat, "configure", {"instructions": "Be brief."})
    assert store_ops.will_decide(chat, "configure")
    assert not store_ops.will_decide(chat, "hand_off")
