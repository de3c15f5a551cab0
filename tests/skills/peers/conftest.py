"""Chats whose model makes the calls that a test hands it, and answers all else as the test says."""

import json
import re

import pytest
from temporalio.worker import Replayer

from tests.support.histories import runs
from tests.support.waiting import until
from wakeful.agents import Agent, Skill
from wakeful.skills import Agreements, Flow, FlowState, Tasks, agreements, alarms, messaging, tasks
from wakeful.testing import ScriptedModel, call
from wakeful.worker import sandbox

TEAM = ["team-*"]
PEER = Agent("peer", skills=[messaging(TEAM), tasks(TEAM), agreements(TEAM), alarms()])
TRUSTING = Agent("trusting", skills=[messaging(), agreements(TEAM, person_approves_links=False)])
PLAIN = Agent("plain")
GATED = Agent("gated", skills=[tasks(), Skill("door", gate=lambda prompt: "task" not in prompt.properties)])
OPEN = Agent("open", skills=[messaging(["*"]), tasks(["*"]), agreements(["*"])])
PARKED = Agent("parked", skills=[Flow(FlowState("idle", park=True)), tasks(), agreements()])


class Team:
    def __init__(self):
        self.h = None
        self.react = lambda request, facts: None
        """Given each request that no person and no result began, with the JSON of its last notice."""

    def script(self, request):
        if request.prompt.startswith("{"):
            order = json.loads(request.prompt)
            return call(order["tool"], **order["arguments"])
        if request.results and not request.text:
            return "Done."
        news = re.findall(r"^(\{.*\})</wakeful>$", request.text, re.MULTILINE)
        return self.react(request, json.loads(news[-1]) if news else {}) or "Noted."

    def tasks(self, party=None):
        return Tasks(self.h.client, party=party)

    def agreements(self, party=None):
        return Agreements(self.h.client, party=party)

    async def open(self, *ids, **start):
        for id in ids:
            await self.h.chat(id, **start).ask("Hello.")

    async def do(self, chat, tool, /, **arguments):
        """Have the chat's model call a tool. Returns the result."""
        reply = await self.h.chat(chat).ask(json.dumps({"tool": tool, "arguments": arguments}))
        entries = await self.h.chat(chat).transcript()
        start = next(
            i for i, e in enumerate(entries) if e.kind == "prompt" and e.prompt_id == reply.prompt_id
        )
        return next(entry for entry in entries[start:] if entry.kind == "results").results[0]

    async def heard(self, chat, name=None):
        """The synthetic prompts that the chat has had, or those with that property, once it is at rest."""
        await self.h.chat(chat).wait_until_idle(60)
        entries = await self.h.chat(chat).transcript()
        return [
            e for e in entries if e.kind == "prompt" and e.synthetic and (not name or name in e.properties)
        ]

    async def hears(self, chat, name=None, count=1):
        async def enough():
            return found if len(found := await self.heard(chat, name)) >= count else None

        return await until(enough)


@pytest.fixture
async def team(run):
    """Time skips. Afterwards the history of every task and agreement must replay."""
    made = Team()
    made.h = await run(
        [PEER, TRUSTING, PLAIN, GATED, OPEN, PARKED], skipping=True, model=ScriptedModel(made.script)
    )
    await made.open("team-a", "team-b")
    yield made
    replayer = Replayer(workflows=agreements().workflows, workflow_runner=sandbox())
    for deal in [*await made.tasks().list(ended=True, limit=5), *await made.agreements().list(ended=True)]:
        for history in await runs(made.h.client.temporal, f"wakeful-{deal.id}"):
            await replayer.replay_workflow(history)
