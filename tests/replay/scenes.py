"""What the corpus records: each scene takes one part of Wakeful through its public calls."""

import asyncio
import json

from a2a.types import TaskPushNotificationConfig
from temporalio import activity

from tests.support import a2a
from tests.support.gateway import gateway
from tests.support.own_workflows import Restock, Shipment
from tests.support.waiting import event_where, status_where, until
from wakeful.agents import Agent, Limits, RemoteAgent, Skill, ToolContext, temporal_tool, tool
from wakeful.client import attachment
from wakeful.models import ModelError, Price
from wakeful.skills import Agreements, Tasks, agreements, alarms, memory, messaging, questions, tasks
from wakeful.testing import call

OWN_WORKFLOWS = [Restock, Shipment]


@activity.defn
async def weigh(sku: str) -> int:
    """Grams."""
    return 120


def do(*calls):
    """A prompt that has the model make these calls, each a name or a name and arguments."""
    return json.dumps([[each, {}] if isinstance(each, str) else each for each in calls])


def script(request):
    text = request.prompt or request.text.partition(">")[2].removesuffix("</wakeful>")
    if text == "fail":
        return ModelError("authentication", "No key.")
    if text == "busy":
        return ModelError("overloaded", "Busy.", retryable=True)
    if text.startswith("[["):
        return [call(name, **arguments) for name, arguments in json.loads(text)]
    return f"Answer {len(request.messages)}."


def delegate(task, agent="helper", wait=True):
    return ("delegate", {"agent": agent, "task": task, "wait": wait})


class Stage:
    """The agents, and the scenes that they play. A scene's name is its chat's id."""

    def __init__(self, gateway_port):
        self.port = gateway_port
        self.open = {}
        """A chat's `hold` calls and its on_reply wait for the event under its id, or their `key`."""

        async def hold(ctx: ToolContext, key: str = "") -> str:
            ctx.progress("holding")
            await self.gate(key or ctx.chat_id).wait()
            return "held"

        async def on_reply(turn):
            if turn.chat_id == "hand_over":
                await self.gate("hand_over").wait()

        def done(size: int = 1) -> str:
            return "done " * size

        async def keep(ctx: ToolContext) -> None:
            await ctx.folder.write("notes/kept.txt", ctx.call_id)
            ctx.share("shared.txt", ctx.call_id)

        def effects(ctx: ToolContext) -> None:
            ctx.remind("effect", "Mind this.")
            ctx.configure(max_steps=9)
            ctx.enqueue("From a tool.")
            ctx.end_turn("Ended by a tool.")

        async def detach(ctx: ToolContext) -> str:
            ctx.detach()
            return await hold(ctx)

        async def engine(ctx, turn):
            ctx.write("From an engine.")
            ctx.hand_off("desk")

        def down(turn):
            if not self.gate("hook").is_set():
                raise ConnectionError

        def after_turn(ctx, turn):
            ctx.state["turns"] = turn.number
            if turn.number == 1:
                ctx.enqueue("From a hook.")

        tools = [
            done,
            effects,
            tool(hold, idempotent=True),
            tool(hold, name="job", idempotent=True, background=True),
            tool(done, name="risky", approval=True),
            tool(done, name="guarded", approval=True, needs_approver=True),
            tool(done, name="hasty", approval=True, approval_timeout=0.2),
            tool(done, name="risky_job", approval=True, background=True),
            tool(keep, in_order=True),
            tool(keep, name="keep_job", in_order=True, background=True, background_threshold=30),
            *map(temporal_tool, (Restock, Shipment, weigh)),
        ]
        told = {
            "on_job_end": lambda ctx, job: None,
            "on_idle": lambda ctx: None,
            "on_close": lambda ctx: None,
        }
        hooks = Skill(
            "hooks", enabled=False, gate=lambda p: p.text != "blocked", after_turn=after_turn, **told
        )
        far = RemoteAgent("far", f"http://127.0.0.1:{gateway_port}")
        self.agents = [
            Agent(
                "main",
                tools=tools,
                skills=[alarms(), memory(), questions(), hooks],
                delegates=[Agent("helper", tools=tools, skills=[questions()]), far],
                background_threshold=0.1,
            ),
            Agent("courier", tools=tools, on_reply=on_reply, on_approval=lambda approval: None),
            Agent(
                "loner",
                limits=Limits(model_attempts=1, max_self_wakes_per_day=1),
                prices={"scripted": Price(input=1, output=1)},
                on_attention=lambda attention: None,
            ),
            Agent("peer", skills=[messaging(["peer-*"]), tasks(["peer-*"]), agreements(["peer-*"])]),
            Agent(
                "desk",
                tools=[tool(hold, idempotent=True), tool(detach, background=True, background_threshold=60)],
                skills=[Skill("down", on_reply=down)],
                handoffs=[Agent("engine", engine=engine)],
                live_context={"order": lambda number: {"number": number}},
                on_reply=lambda turn: None,
            ),
        ]

    def gate(self, key):
        return self.open.setdefault(key, asyncio.Event())

    async def prompts(self, h):
        chat = h.chat("prompts", prompt="First.", caller="ada", metadata={"plan": "free"})
        await chat.configure(instructions="Be brief.")
        await chat.remind("stock", "A-12 is low.")
        await chat.ask(do("done", ("done", {"size": 20_000}), "missing"), id="once")
        await chat.ask("Again.", id="once")
        await chat.ask("Bulky. " * 500)
        await chat.ask(do("effects"))
        await chat.ask([attachment(bytes(range(256)) * 9, title="a.bin"), do("keep_job", "keep", "keep_job")])
        await chat.ask(do(("edit_memory", {"content": "Likes tea."})))
        await chat.wait_until_idle()
        await chat.ask("fail")
        await chat.resume()
        await h.client.temporal.get_workflow_handle(chat.id).signal("promt", 42)
        await chat.wait_until_idle()
        await h.chat("fork", fork_from={"chat": chat.id, "turn": 1}, idle_timeout=0.2).ask("Forked.")
        await chat.rewind(2, state=True)
        await chat.ask("Rewound.")
        await chat.close()
        await chat.reply("once")
        await chat.ask("Resumed.")

    async def controls(self, h):
        chat = h.chat("controls")
        first = await chat.send(do("hold"))
        await event_where(chat, "tool_progress")
        await chat.steer("Steered.")
        await chat.notify("News.")
        await chat.steer(id=await chat.send("Promoted."))
        await chat.withdraw(await chat.send("Withdrawn."))
        await chat.pause()
        self.gate(chat.id).set()
        await chat.wait_for("paused")
        await chat.resume()
        await chat.reply(first)
        for force in (False, True):
            cursor, id = await chat.cursor(), await chat.send(do(("hold", {"key": "never"})))
            await event_where(chat, "tool_progress", after=cursor)
            await chat.abort(id, reason="Enough.", force=force)
            await chat.reply(id)

    async def alarms(self, h):
        chat = h.chat("alarms", max_self_wakes=2)
        await chat.set_alarm(id="yearly", cron="0 9 1 1 *", tz="Europe/Paris")
        await chat.ask(do(("set_alarm", {"every": 1, "message": "Tick."})))
        await status_where(chat, lambda status: status.self_wakes == 2)
        await status_where(chat, lambda status: status.attention)
        await chat.retry()
        await event_where(chat, "attention_cleared")
        await chat.cancel_alarm("yearly")
        await chat.set_alarm(id="far", in_seconds=86_400)

    async def approvals(self, h):
        chat = h.chat("approvals")
        id = await chat.send(do("risky", "risky", "risky_job", delegate(do("risky"))))
        waiting = (await status_where(chat, lambda status: len(status.approvals) == 4)).approvals
        await chat.decide(waiting[1].call_id, False, reason="No.", by="ada")
        await chat.decide(waiting[0].call_id, True, arguments={"size": 2})
        for approval in waiting[2:]:
            await chat.decide(approval.call_id, True)
        await chat.reply(id)
        await chat.ask(do("hasty"))
        await chat.wait_until_idle()

    async def fleet(self, h):
        chat = h.chat("fleet", caller="fleet")
        id = await chat.by("kim").send(do("guarded"))
        [approval] = (await status_where(chat, lambda status: status.approvals)).approvals
        for who in ("fleet", "kim"):
            await chat.by(who).decide(approval.call_id, True, approver=True)
        await chat.reply(id)
        for action in ("pause", "resume"):
            await h.client.bulk.wait((await h.client.bulk.start(action, caller="fleet", by="kim")).id)
        await h.client.erase("nobody")

    async def questions(self, h):
        chat, asks = h.chat("questions"), ("ask_person", {"question": "Which?", "options": ["This"]})
        await chat.ask(do(asks, asks, asks, delegate(do(asks), wait=False)))
        waiting = (await status_where(chat, lambda status: len(status.questions) == 4)).questions
        await chat.answer(waiting[0].id, "This", by="ada")
        await chat.answer(waiting[0].id, "That")
        await chat.answer(waiting[1].id, "At length. " * 200)
        await chat.answer(waiting[3].id, "Below.")
        await chat.ask(do(("ask_person", {"question": "Quick?", "timeout_seconds": 0.2})))
        await event_where(chat, "question_ended", lambda event: event.outcome == "expired")
        await chat.close()

    async def jobs(self, h):
        chat = h.chat("jobs")
        await chat.ask(do(("Restock", {"order": {"sku": "A", "count": 1}}), ("weigh", {"sku": "A"})))
        await chat.ask(
            do("job", ("job", {"key": "never"}), delegate(do(("hold", {"key": "never"})), wait=False))
        )
        await chat.ask(do(("wait_for_jobs", {"timeout_seconds": 0.1})))
        self.gate(chat.id).set()
        job, child = (await status_where(chat, lambda status: len(status.jobs) == 2)).jobs
        await chat.ask(do(("cancel_job", {"id": job.id})))
        await h.client.temporal.get_workflow_handle(child.id).terminate()
        await chat.wait_until_idle()
        await chat.send(do("Shipment"))
        await chat.wait_for("waiting")
        await chat.close()

    async def hooks(self, h):
        chat = h.chat("hooks", skills=["hooks"])
        await chat.ask("blocked")
        await chat.ask(do(delegate("Help.")))
        await chat.wait_until_idle()
        await chat.close()

    async def hand_over(self, h):
        chat = h.chat("hand_over", agent="courier")
        await chat.ask("Deliver this.")
        await chat.close()
        self.gate(chat.id).set()

    async def composed(self, h):
        chat = h.chat("composed", agent="desk", context={"order": 17})
        await chat.ask(do(("hand_off", {"agent": "engine"})))
        await chat.hand_off("nobody")
        await chat.ask(do("detach"))
        await chat.send(do("hold"))
        await event_where(chat, "tool_progress", lambda event: event.tool == "hold")
        ids = [await chat.send(text) for text in ("One.", "Two.")]
        await chat.steer_queued(*ids)
        await status_where(chat, lambda status: len(status.steering) == 2)
        self.gate(chat.id).set()
        await chat.reply(ids[1])
        await chat.wait_until_idle()
        self.gate("hook").set()
        await chat.reply(await chat.send("Edited.", rewind_to=1))
        await chat.switch_branch(1)
        await chat.hand_off("main")
        await chat.ask("Back again.")
        await chat.close()

    async def rollover(self, h):
        """A run ends with a backlog, an alarm, an approval, two jobs and a turn in hand."""
        chat = h.chat("rollover")
        await chat.set_alarm(id="later", in_seconds=86_400)
        await chat.send(do("job", delegate(do(("hold", {"key": chat.id})), wait=False), "risky"))
        status = await status_where(chat, lambda s: s.state == "waiting" and len(s.jobs) == 2)
        await chat.pause()
        for number in range(260):
            await chat.send(f"Queued {number}.", id=f"q{number}")
        await chat.withdraw("q70")
        await chat.reply("q70")
        for number in range(1, 50):
            await chat.withdraw(f"q{number}")
        self.gate(chat.id).set()
        await chat.decide(status.approvals[0].call_id, True)
        await chat.resume()
        await chat.reply("q51")
        await chat.close()

    async def peers(self, h):
        buyer, seller = h.chat("peer-a", agent="peer"), h.chat("peer-b", agent="peer")
        await seller.ask("Hello.")
        await buyer.ask(do(("send_message", {"to": [seller.id], "text": "Hello."})))
        ours, theirs = Agreements(h.client, party=buyer.id), Agreements(h.client, party=seller.id)
        deal = await ours.propose(seller.id, "Ten a day.", standing=True)
        await theirs.counter(deal.id, "Nine a day.")
        await ours.approve(deal.id, claim=2)
        await (third := h.chat("peer-c", agent="peer")).ask("Hello.")
        await ours.share(deal.id, third.id)
        await Agreements(h.client, party=third.id).follow(deal.id)
        link = await ours.open_link("Who reviews?", audience=["peer-*"])
        await theirs.claim(link.id)
        await ours.approve(link.id, claim=1)
        await ours.revoke(link.id)
        assigner = Tasks(h.client, party=buyer.id)
        done, orphan = [
            await assigner.assign(seller.id, each, agreement=deal.id) for each in ("One.", "Two.")
        ]
        await Tasks(h.client, party=seller.id).complete(done.id, "Here.")
        await ours.revoke(deal.id)
        await assigner.wait(orphan.id)
        await assigner.wait((await assigner.assign(seller.id, "Late.", within=1)).id)

    async def gateway(self, h):
        with a2a.Receiver() as webhook:
            async with gateway(h, port=self.port) as g:
                push = TaskPushNotificationConfig(url=webhook.url)
                await a2a.send(
                    await a2a.client(g), "Hello.", context="a2a", task_push_notification_config=push
                )
                await until(lambda: "completed" in webhook.states)
                await h.chat("remote").ask(do(delegate("Hello.", "far")))
                temporal = h.client.temporal

                async def schedules():
                    found = [each.id async for each in await temporal.list_schedules()]
                    return found if len(found) == 2 else None

                for id in await until(schedules):
                    await temporal.get_schedule_handle(id).trigger()
                    await (await until(lambda id=id: _last_run(temporal, id))).result()

    async def left_alone(self, h):
        """It is left with work that waits for a retry."""
        chat = h.chat("left_alone", agent="loner", tz="Asia/Tokyo")
        await chat.ask("fail")
        await chat.dismiss("failed")
        await chat.ask("Better now?")
        id = await chat.notify("busy")
        await chat.wait_for("sleeping")
        await chat.retry()
        await chat.reply(id)
        await chat.set_alarm(id="tick", every=1)
        await status_where(chat, lambda status: status.attention)
        await chat.cancel_alarm("tick")
        await chat.configure(max_cost_per_day=0)
        id = await chat.send("Held.")
        await chat.wait_for("waiting")
        await chat.configure(max_cost_per_day=None)
        await chat.reply(id)
        await chat.notify("busy")

    def scenes(self):
        return [
            self.prompts,
            self.controls,
            self.alarms,
            self.approvals,
            self.questions,
            self.jobs,
            self.hooks,
            self.hand_over,
            self.composed,
            self.rollover,
            self.peers,
            self.gateway,
            self.left_alone,
            self.fleet,
        ]


async def _last_run(temporal, schedule):
    actions = (await temporal.get_schedule_handle(schedule).describe()).info.recent_actions
    return temporal.get_workflow_handle(actions[-1].action.workflow_id) if actions else None
