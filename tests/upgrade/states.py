"""Each state that a chat can be in at an upgrade.

A scene brings its chat into the state on the old worker, yields, and checks that the new one carries it on.
Until it yields it may not read the store, which today's client opens only once it has been migrated.
"""

import asyncio
import json
import re
from contextlib import suppress

from temporalio.service import RPCError

from tests.support.agents import said
from tests.support.api import Hold, echo, prompt_of, use
from tests.support.waiting import event_where, stored_events, until
from wakeful.skills import Tasks

_PADDING = "x" * 220_000


def script(deployment):
    def answer(body):
        if prompt_of(body).startswith("Hold") and not deployment.is_released:
            return ["Half of ", Hold(), "an answer."]
        is_task = "Refund the order." in said(body) and not prompt_of(body)
        return use("refund") if is_task else echo(body)

    return answer


def shown(items, *, but):
    """Without a field that the old release left empty."""
    return [each.model_dump(exclude={but}) for each in items]


async def status_where(chat, condition):
    """Asks seldom, since dozens of chats share one worker."""
    while not condition(status := await chat.status()):
        await asyncio.sleep(0.3)
    return status


class Scene:
    """One chat, which has had one turn. If it is `carried`, 0.1.0 rolls it over as late as it can."""

    def __init__(self, wakeful, deployment, api, name, carried):
        self.wakeful, self.deployment, self.api, self.carried = wakeful, deployment, api, carried
        self.id = f"{deployment.task_queue}-{name}{'-carried' if carried else ''}"
        agent = {"on_reply": "courier", "assigned_task": "peer"}.get(name, "clerk")
        self.chat = wakeful.chat(self.id, agent=agent, instructions=f"You are {self.id}.")
        self.heard_once = None
        """A text that the model must have been given exactly once by the end."""
        self.greeting = f"Hello, {self.id}."
        self._name, self._play = name, getattr(self, name)()

    async def before(self):
        await self.chat.ask(self.greeting, id="greeting")
        await anext(self._play)

    async def just_before(self):
        """The old worker's last act is to set a timer, so that it fires for the new one."""
        if self._name == "sleeping":
            await anext(self._play)

    async def after(self):
        await anext(self._play, None)
        await status_where(self.chat, lambda status: status.state in ("idle", "sleeping", "closed"))
        assert (await self.chat.ask("Again.", id="greeting")).text == f"Echo: {self.greeting}"
        farewell = f"Goodbye, {self.id}."
        assert (await self.chat.ask(farewell)).text == f"Echo: {farewell}"
        [request] = self.requests(farewell)
        assert self.greeting in json.dumps(request["messages"][0])
        heard = [message for message in request["messages"] if message["role"] == "user"]
        assert self.heard_once is None or json.dumps(heard).count(self.heard_once) == 1
        assert f"You are {self.id}." in json.dumps(request["system"])
        last = await event_where(self.chat, "turn_ended", lambda event: farewell in event.reply.text)
        ended = [(each.turn, each.reply.outcome) for each in await stored_events(self.chat, "turn_ended")]
        assert ended == [(turn + 1, "completed") for turn in range(last.turn)]

    def requests(self, prompt):
        return [body for body in self.api.requests if prompt_of(body) == prompt]

    def starts(self, what, chat_id=None):
        return self.deployment.starts(what, chat_id or self.id)

    async def roll_over(self):
        """Signals that the chat rejects take its history past the megabyte at which a run ends."""
        if not self.carried:
            return
        handle = self.wakeful.temporal.get_workflow_handle(self.id)
        first = (await handle.describe()).run_id
        for _ in range(5):
            await handle.signal("padding", _PADDING)
        while (await handle.describe()).run_id == first:
            # The size that a workflow task is told can leave out the signals that came with it.
            await handle.signal("padding")
            await asyncio.sleep(0.5)

    async def idle(self):
        await self.chat.remind("stock", "A-12 is low.")
        await self.roll_over()
        yield
        await self.chat.ask("Anything?")
        self.heard_once = "A-12 is low."

    async def sleeping(self):
        await self.chat.set_alarm(id="yearly", cron="0 9 1 1 *", tz="Europe/Paris")
        await self.roll_over()
        yearly = (await status_where(self.chat, lambda status: status.state == "sleeping")).alarms
        yield
        await self.chat.set_alarm(id="soon", in_seconds=2, message="Ring the carrier.")
        await self.chat.status()
        yield
        await event_where(self.chat, "turn_ended", lambda event: event.turn == 2)
        self.heard_once = "Ring the carrier."
        assert shown((await self.chat.status()).alarms, but="tz") == shown(yearly, but="tz")

    async def paused(self):
        await self.chat.pause()
        await self.chat.send("Queued.", id="queued")
        await self.chat.send("Bulky. " * 500, id="bulky")
        await self.roll_over()
        yield
        status = await self.chat.status()
        assert (status.state, status.queue) == ("paused", ["queued", "bulky"])
        await self.chat.resume()
        assert (await self.chat.reply("queued")).text == "Echo: Queued."
        assert (await self.chat.reply("bulky")).text.count("Bulky.") == 500

    async def backlog(self):
        """A rollover moves all but the first 50 of so many prompts to the store."""
        ids = [f"q{number}" for number in range(102)]
        await self.chat.pause()
        for id in ids:
            await self.chat.send(f"Queued {id}.", id=id)
        await self.roll_over()
        yield
        assert (await self.chat.status()).queued == len(ids)
        kept = [*ids[:2], *ids[49:51], *ids[-2:]]
        for id in ids:
            if id not in kept:
                await self.chat.withdraw(id)
        await status_where(self.chat, lambda status: status.queued == len(kept))
        await self.chat.resume()
        await event_where(self.chat, "turn_ended", lambda event: ids[-1] in event.prompt_ids)
        assert [each.prompt_ids[0] for each in await stored_events(self.chat, "turn_ended")][1:] == kept

    async def closed(self):
        await self.roll_over()
        await self.chat.close()
        yield
        assert (await self.chat.status()).state == "closed"

    async def mid_step(self):
        await self.roll_over()
        await self.chat.send(prompt := f"Hold, {self.id}.", id="held")
        await until(lambda: self.requests(prompt))
        await self.chat.send("Queued.", id="queued")
        yield
        assert (await self.chat.reply("held")).text == f"Echo: {prompt}"
        assert (await self.chat.reply("queued")).text == "Echo: Queued."

    async def _mid_call(self, tool):
        await self.roll_over()
        await self.chat.send(f"call {tool}", id="call")
        await until(lambda: self.starts(tool))

    async def mid_call(self):
        await self._mid_call("charge")
        yield
        assert "outcome is unknown" in (await self.chat.reply("call")).text
        assert self.starts("charge") == ["old"]

    async def mid_idempotent_call(self):
        await self._mid_call("look")
        yield
        assert (await self.chat.reply("call")).text == "Result: look done"
        assert self.starts("look")[-2:] == ["old", "new"]

    async def _until_approval(self, prompt):
        await self.chat.send(prompt, id="call")
        [approval] = (await status_where(self.chat, lambda status: status.approvals)).approvals
        await self.roll_over()
        return approval

    async def approval(self):
        approval = await self._until_approval("call refund")
        yield
        assert shown((await self.chat.status()).approvals, but="chat_id") == shown([approval], but="chat_id")
        await self.chat.decide(approval.call_id, True)
        assert (await self.chat.reply("call")).text == "Result: refund done"
        assert self.starts("refund") == ["new"]

    async def delegation(self):
        approval = await self._until_approval(
            'call delegate {"agent": "helper", "task": "Refund the order."}'
        )
        yield
        await self.chat.decide(approval.call_id, True)
        assert "Result: refund done" in (await self.chat.reply("call")).text
        assert self.starts("refund", approval.chat_id) == ["new"]

    async def background_job(self):
        await self.chat.ask("call export")
        await until(lambda: self.starts("export"))
        await self.roll_over()
        yield
        await event_where(self.chat, "turn_ended", lambda event: event.turn == 3)
        self.heard_once = "export done"

    async def user_workflow(self):
        await self.chat.send("call Shipment", id="call")
        [job] = (await status_where(self.chat, lambda status: status.jobs)).jobs
        handle = self.wakeful.temporal.get_workflow_handle(job.id)

        async def its_child():
            with suppress(RPCError):  # The chat lists a job a moment before it starts it.
                return (await handle.describe()).raw_description.pending_children

        [child] = await until(its_child)
        await self.roll_over()
        yield
        await self.wakeful.temporal.get_workflow_handle(child.workflow_id).signal("arrived", "Signed for.")
        await status_where(self.chat, lambda status: not status.jobs)
        self.heard_once = "Signed for."

    async def on_reply(self):
        await until(lambda: self.starts("on_reply 1"))
        await self.chat.ask("Deliver this.")
        await until(lambda: self.starts("on_reply 2"))
        await self.roll_over()
        yield
        await until(lambda: "new" in self.starts("on_reply 2"))
        assert self.starts("on_reply 1") == ["old"]

    async def assigned_task(self):
        assignee = self.wakeful.chat(f"{self.id}-assignee", agent="peer")
        await assignee.ask("Hello.")
        # Left to itself, it would end its turn with the task undone, and the task would soon fail as stalled.
        await assignee.pause()
        order = json.dumps({"to": assignee.id, "description": "Count the pallets."})
        id = re.search(r"task-\w+", (await self.chat.ask(f"call assign_task {order}")).text)[0]
        await status_where(assignee, lambda status: status.queued)
        await self.roll_over()
        yield
        assert (await Tasks(self.wakeful).get(id)).state == "open"
        await assignee.send(f"call complete_task {json.dumps({'id': id, 'deliverable': 'Ninety.'})}")
        await assignee.resume()
        await event_where(self.chat, "turn_ended", lambda event: event.turn == 3)
        self.heard_once = "Ninety."


STATES = [
    "idle",
    "sleeping",
    "paused",
    "backlog",
    "closed",
    "mid_step",
    "mid_call",
    "mid_idempotent_call",
    "approval",
    "delegation",
    "background_job",
    "user_workflow",
    "on_reply",
    "assigned_task",
]
