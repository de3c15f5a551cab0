"""Drives a chat's plain state with the real activities and a real store, at random and with no server."""

import json
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from tests.support.api import problems
from wakeful.activities.definitions import Activities
from wakeful.agents import Agent, Blocked, Limits, Skill, ToolContext, tool
from wakeful.models import ModelError
from wakeful.protocol import patches
from wakeful.protocol.jobs import CALL_WORKFLOW, JOB_ENDED, JobReport
from wakeful.protocol.prompts import Failure
from wakeful.protocol.store_ops import StoreRequest
from wakeful.protocol.work import (
    CallResult,
    Delivered,
    HooksRequest,
    HooksResult,
    SealRequest,
    StepRequest,
    StepResult,
)
from wakeful.skills import alarms, questions
from wakeful.testing import ScriptedModel, call
from wakeful.workflows.state import actions, calls, hooks, plan, rollover, signals, store_ops, turns, view
from wakeful.workflows.state.chat import ChatState

MAX_SELF_WAKES = 3
LOST = Failure(kind="worker_error", message="Lost.", retryable=True)


def new_id():
    return uuid4().hex


def rolled_over(chat, run="run"):
    """The next run's state, with its input as Temporal's converter writes it."""
    carried = json.loads(json.dumps(rollover.dump(chat), sort_keys=True))
    return rollover.load(carried, run)


class World:
    """An agent whose model acts at random, and what it and its tools have seen."""

    def __init__(self, rng):
        self.runs, self.risky_runs, self.invalid = Counter(), [], []

        @tool
        async def plain(ctx: ToolContext) -> str:
            self.runs[ctx.call_id] += 1
            return "plain"

        @tool(background=True)
        async def job(ctx: ToolContext) -> str:
            self.runs[ctx.call_id] += 1
            return f"result-of-{ctx.idempotency_key}."

        async def risky(ctx: ToolContext) -> str:
            self.risky_runs.append(ctx.call_id)
            return "risky"

        @tool
        async def hush(ctx: ToolContext) -> None:
            ctx.end_turn(rng.choice([None, "Hushed."]))

        def gate(prompt):
            if prompt.text == "forbidden":
                raise Blocked("No.")

        def answer(request):
            self.invalid += problems({"model": "m", "max_tokens": 9, "messages": list(request.messages)})
            choices = [
                *(call(name) for name in ("plain", "job", "job", "risky", "risky_job", "hush", "missing")),
                *(call(name) for name in ("ordered", "ordered_job")),
                call("wait_for_jobs", timeout_seconds=5),
                call("set_alarm", in_seconds=rng.randint(0, 20)),
                *(call("ask_person", question="Which?", timeout_seconds=each) for each in (None, 5, 20)),
                call("delegate", agent="helper", task="Help", wait=rng.random() < 0.5),
            ]
            endings = ["Done.", "Done.", "Done.", [], ModelError("billing", "No credit.")]
            endings += [ModelError("overloaded", "Busy.", retryable=True)] * 2
            return rng.choice(endings) if rng.random() < 0.55 else rng.choices(choices, k=rng.randint(1, 3))

        tools = [plain, job, hush, tool(risky, approval=True, approval_timeout=30)]
        tools.append(tool(risky, name="risky_job", approval=True, background=True))

        tools.append(tool(plain.function, name="ordered", in_order=True))
        tools.append(tool(job.function, name="ordered_job", in_order=True, background=True))

        async def count_turns(ctx, turn):
            ctx.state.set("turns", await ctx.state.get("turns", 0) + 1)

        counter = Skill("counter", after_turn=count_turns, on_idle=lambda: None, on_job_end=lambda job: None)
        self.agent = Agent(
            "a",
            tools=tools,
            skills=[alarms(), questions(), counter],
            delegates=[Agent("helper")],
            gate=gate,
            limits=Limits(model_attempts=1, retry_for=150),
            on_reply=lambda turn: None,
        )
        self.model = ScriptedModel(answer)


class Simulation:
    def __init__(self, runtime, rng, id, **start):
        self.rng, self.activities = rng, Activities(runtime)
        self.now, self.run = datetime(2030, 1, 1, 23, 57, tzinfo=UTC), 0
        self.chat = ChatState(id=id, life="life", rules=patches.RULES)
        self.in_flight, self.children, self.asked = [], {}, []
        self.sent, self.approved, self.replies = [], set(), {}
        self.finished = self.dismissed = False
        signals.start(self.chat, [start], self.now, new_id)

    async def _execute(self, activity, request, attempt=1):
        environment = ActivityEnvironment()
        environment.info = replace(
            environment.info, workflow_run_id=f"run-{self.run}", attempt=attempt, started_time=self.now
        )
        return await environment.run(activity, request)

    async def _retried(self, activity, request):
        """At times the first attempt's result never reaches Temporal."""
        result = await self._execute(activity, request)
        return await self._execute(activity, request, 2) if self.rng.random() < 0.15 else result

    def signal(self, name, *args):
        if name in ("dismiss", "retry"):
            self.dismissed = name == "dismiss"
        if not self.finished:
            signals.receive(self.chat, name, list(args), self.now, new_id)

    def prompt(self, signal="prompt"):
        id = self.rng.choice(self.sent) if self.sent and self.rng.random() < 0.15 else f"p{len(self.sent)}"
        self.sent.append(id)
        content = self.rng.choice(["Hi", "Hi", "Hi", "long " * 300, "forbidden"])
        self.signal(
            signal, {"id": id, "content": content, "sender": {"role": self.rng.choice(["user", "agent"])}}
        )

    def control(self):
        rng, some_id = self.rng, self.rng.choice(self.sent[-4:] or ["none"])
        self.signal(
            *rng.choice(
                [
                    ("steer", {"id": some_id}),
                    ("withdraw", some_id),
                    ("abort", rng.choice([{}, {"force": True}, {"prompt_id": some_id}])),
                    ("remind", {"key": "k", "content": "Remember " * rng.choice([1, 300])}),
                    ("pause",),
                    ("resume",),
                    ("resume",),
                    ("set_alarm", {"id": "a", rng.choice(["every", "in_seconds"]): 15}),
                    ("cancel_alarm", "a"),
                    ("rewind", {"turn": rng.randint(0, self.chat.turns + 1)}),
                    ("configure", {"instructions": str(rng.random())}),
                    ("prompt", 42),
                    (rng.choice(["retry", "dismiss"]),),
                ]
            )
        )

    def answer(self):
        """A question that waits, or one that has ended."""
        self.asked += [each.id for each in view.questions(self.chat) if each.id not in self.asked]
        if self.asked:
            id = self.rng.choice([*(each.id for each in view.questions(self.chat)), self.asked[-1]])
            self.signal(
                "answer", {"id": id, "content": f"answer-to-{id}." + " long" * self.rng.choice([0, 300])}
            )

    def decide(self):
        self.answer()
        if waiting := view.approvals(self.chat):
            id, approve = self.rng.choice(waiting).call_id, self.rng.random() < 0.6
            self.approved |= {id} if approve else set()
            self.signal(
                "decide", {"call_id": id, "approve": approve, "arguments": self.rng.choice([None, {}])}
            )

    def pass_time(self):
        self.now += timedelta(seconds=self.rng.choice([0.5, 2, 11, 40]))

    async def _store_operation(self, request):
        request.asked_at = self.now
        fate = self.rng.choices(["well", "never", "lost"], [38, 1, 1])[0]
        result = fate != "never" and await self._retried(self.activities.store_operation, request.wire())
        if fate == "well":
            store_ops.returned(self.chat, request, result, self.now)
        else:
            store_ops.failed(self.chat, request, LOST, self.now)

    async def act(self):
        """Do what the workflow's loop does in one workflow task."""
        self.now += timedelta(milliseconds=1)
        while not self.finished and (action := plan.next_action(self.chat, self.now)):
            match action:
                case StoreRequest():
                    await self._store_operation(action)
                case actions.Deliver():
                    self.in_flight.append((action, None))
                case StepRequest() | SealRequest() | HooksRequest():
                    self.in_flight.append((action, action.wire()))
                case actions.RunCall():
                    self.in_flight.append((action, action.request.wire()))
                case actions.SendCommands():
                    self._commands(action)
                case actions.Finish():
                    self.finished = True
        self._note_replies()
        assert not self._has_stopped_in_silence(), self.chat.wire()

    def _has_stopped_in_silence(self):
        chat, status = self.chat, view.status(self.chat, self.now)
        has_input = status.queued or status.steering or chat.jobs.finished or chat.turn or chat.retries.work
        alarm_is_due = any(alarm.at <= self.now for alarm in status.alarms) or chat.alarms.dropped
        if self.finished or not (has_input or alarm_is_due):
            return False
        working = self.children or any(not isinstance(each, actions.Deliver) for each, _ in self.in_flight)
        seen_to = status.attention or self.dismissed or chat.paused
        return not (working or seen_to or plan.next_deadline(chat, self.now))

    def _note_replies(self):
        self.replies |= {id: reply.outcome for id, reply in self.chat.replies.known.items()}

    def _commands(self, action):
        self.children |= {command.to: command for command in action.commands if command.do == "start"}
        self.chat.outbox.sent()

    async def complete(self):
        """End one activity: well, or lost before it ran, or lost after."""
        if not self.in_flight:
            return
        action, wire = self.in_flight.pop(self.rng.randrange(len(self.in_flight)))
        if isinstance(action, actions.Deliver):
            hooks.delivery_ended(self.chat, action.request, Delivered())
            return
        if isinstance(action, HooksRequest):
            result = HooksResult.model_validate(await self._retried(self.activities.hooks, wire))
            hooks.ended(self.chat, result, self.now)
            return
        if isinstance(action, SealRequest):
            result = CallResult.model_validate(await self._retried(self.activities.seal, wire))
            calls.returned(self.chat, result, self.now, sealed=True)
            return
        is_step = isinstance(action, StepRequest)
        fate = (
            "well" if is_step and action.stop else self.rng.choices(["well", "never", "lost"], [8, 1, 1])[0]
        )
        result = None
        if fate != "never":
            try:
                result = await self._retried(self.activities.step if is_step else self.activities.call, wire)
            except Exception as error:
                if getattr(error, "type", None) != "superseded":
                    raise
        if is_step and result and fate == "well":
            turns.step_returned(self.chat, action, StepResult.model_validate(result), self.now)
        elif is_step:
            turns.step_failed(self.chat, action, LOST, self.now)
        elif result and fate == "well":
            calls.returned(self.chat, CallResult.model_validate(result), self.now, sealed=False)
        else:
            calls.failed(self.chat, action.request.key, timed_out=False)

    async def end_child(self):
        if not self.children:
            return
        child = self.children.pop(self.rng.choice(list(self.children)))
        report = JobReport(id=child.to, outcome="completed", preview=f"result-of-{child.to}.")
        if child.workflow == CALL_WORKFLOW:
            result = CallResult.model_validate(
                await self._retried(self.activities.call, child.input["request"])
            )
            report.preview, report.result = result.preview, result.key
        for _ in range(self.rng.randint(1, 2)):
            self.signal(JOB_ENDED, report.wire())

    async def roll_over(self):
        chat = self.chat
        if not rollover.is_possible(chat, self.now) or (rollover.is_busy(chat) and self.rng.random() < 0.8):
            return
        while action := rollover.next_preparation(chat, self.now):
            if isinstance(action, StoreRequest):
                await self._store_operation(action)
            else:
                self._commands(action)
        self._note_replies()
        self.chat = rolled_over(chat, f"run-{self.run}")
        await self._go_on_unheard()
        self.run, self.in_flight = self.run + 1, []

    async def _go_on_unheard(self):
        """Some of the activities that a rollover interrupts have done their work already."""
        kinds = {
            StepRequest: self.activities.step,
            SealRequest: self.activities.seal,
            HooksRequest: self.activities.hooks,
        }
        for action, wire in self.in_flight:
            if wire and self.rng.random() < 0.5:
                with suppress(ApplicationError):
                    await self._execute(kinds.get(type(action), self.activities.call), wire)

    async def play(self, moves):
        rng: random.Random = self.rng
        for _ in range(moves):
            match rng.choices(
                ["prompt", "control", "decide", "time", "activity", "child"], [3, 3, 2, 2, 10, 2]
            )[0]:
                case "prompt":
                    self.prompt(rng.choice(["prompt", "prompt", "steer", "notify"]))
                case "control":
                    self.control()
                case "decide":
                    self.decide()
                case "time":
                    self.pass_time()
                case "activity":
                    await self.complete()
                case "child":
                    await self.end_child()
            if rng.random() < 0.5:
                await self.roll_over()
            if rng.random() < 0.8:
                await self.act()

    async def run_until(self, condition):
        for _ in range(3000):
            await self.act()
            if condition():
                return
            self.decide()
            await self.complete()
            await self.end_child()
            self.pass_time()
        raise AssertionError(f"The chat is stuck: {self.chat.wire()}")
