"""Drives a chat's plain state with the real activities and a real store, at random and with no server."""

import json
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from temporalio.testing import ActivityEnvironment

from tests.support.api import problems
from wakeful.activities.definitions import Activities
from wakeful.agents import Agent, Blocked, ToolContext, tool
from wakeful.models import ModelError
from wakeful.protocol.chores import ChoreRequest, ChoreResult
from wakeful.protocol.jobs import CALL_WORKFLOW, JOB_ENDED, JobReport
from wakeful.protocol.prompts import Failure
from wakeful.protocol.work import CallResult, SealRequest, StepRequest, StepResult
from wakeful.skills import alarms
from wakeful.testing import ScriptedModel, call
from wakeful.workflows.state import calls, chores, plan, prompts, signals, turns, view
from wakeful.workflows.state.chat import ChatState

MAX_SELF_WAKES = 3
LOST = Failure(kind="worker_error", message="Lost.", retryable=True)


def rolled_over(chat):
    """The next run's state, with its input as Temporal's converter writes it."""
    carried = json.loads(json.dumps(chat.wire(), sort_keys=True))
    return prompts.after_rollover(ChatState.model_validate(carried))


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
                call("wait_for_jobs", timeout_seconds=5),
                call("set_alarm", in_seconds=rng.randint(0, 20)),
                call("delegate", agent="helper", task="Help", wait=rng.random() < 0.5),
            ]
            endings = ["Done.", "Done.", "Done.", [], ModelError("billing", "No credit.")]
            return rng.choice(endings) if rng.random() < 0.55 else rng.choices(choices, k=rng.randint(1, 3))

        tools = [plain, job, hush, tool(risky, approval=True, approval_timeout=30)]
        tools.append(tool(risky, name="risky_job", approval=True, background=True))
        self.agent = Agent("a", tools=tools, skills=[alarms()], delegates=[Agent("helper")], gate=gate)
        self.model = ScriptedModel(answer)


class Simulation:
    def __init__(self, runtime, rng, id):
        self.rng, self.activities = rng, Activities(runtime)
        self.now, self.run = datetime(2030, 1, 1, tzinfo=UTC), 0
        self.chat = ChatState(id=id, life="life")
        self.in_flight, self.children = [], {}
        self.sent, self.approved, self.replies = [], set(), {}
        self.finished = False
        signals.start(self.chat, [{"max_self_wakes": MAX_SELF_WAKES}], self.now, str)

    async def _execute(self, activity, request, attempt=1):
        environment = ActivityEnvironment()
        environment.info = replace(environment.info, workflow_run_id=f"run-{self.run}", attempt=attempt)
        return await environment.run(activity, request)

    async def _retried(self, activity, request):
        """At times the first attempt's result never reaches Temporal."""
        result = await self._execute(activity, request)
        return await self._execute(activity, request, 2) if self.rng.random() < 0.15 else result

    def signal(self, name, *args):
        if not self.finished:
            signals.receive(self.chat, name, list(args), self.now, str)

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
                ]
            )
        )

    def decide(self):
        if waiting := view.approvals(self.chat):
            id, approve = self.rng.choice(waiting).call_id, self.rng.random() < 0.6
            self.approved |= {id} if approve else set()
            self.signal(
                "decide", {"call_id": id, "approve": approve, "arguments": self.rng.choice([None, {}])}
            )

    def pass_time(self):
        self.now += timedelta(seconds=self.rng.choice([0.5, 2, 11, 40]))

    async def _chore(self, request):
        fate = self.rng.choices(["well", "never", "lost"], [38, 1, 1])[0]
        result = fate != "never" and await self._retried(self.activities.chore, request.wire())
        if fate == "well":
            chores.returned(self.chat, request, ChoreResult.model_validate(result), self.now)
        else:
            chores.failed(self.chat, request, LOST, self.now)

    async def act(self):
        """Do what the workflow's loop does in one workflow task."""
        self.now += timedelta(milliseconds=1)
        while not self.finished and (action := plan.next_action(self.chat, self.now)):
            match action:
                case ChoreRequest():
                    await self._chore(action)
                case StepRequest() | SealRequest():
                    self.in_flight.append((action, action.wire()))
                case plan.RunCall():
                    self.in_flight.append((action, action.request.wire()))
                case plan.RunErrands():
                    self._errands(action)
                case plan.Finish():
                    self.finished = True
        self._note_replies()

    def _note_replies(self):
        self.replies |= {id: reply.outcome for id, reply in self.chat.replies.items()}

    def _errands(self, action):
        self.children |= {errand.to: errand for errand in action.errands if errand.do == "start"}
        self.chat.outbox.sending = False

    async def complete(self):
        """End one activity: well, or lost before it ran, or lost after."""
        if not self.in_flight:
            return
        action, wire = self.in_flight.pop(self.rng.randrange(len(self.in_flight)))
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
        if not plan.may_roll_over(chat, self.now):
            return
        while action := plan.before_rollover(chat, self.now):
            if isinstance(action, ChoreRequest):
                await self._chore(action)
            else:
                self._errands(action)
        self._note_replies()
        self.chat = rolled_over(chat)
        self.run, self.in_flight = self.run + 1, []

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
