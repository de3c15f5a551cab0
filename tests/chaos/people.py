"""The person at one chat: sends prompts, decides approvals, and follows the events over a poor connection."""

import asyncio
import random
from contextlib import aclosing, suppress
from pathlib import Path

from tests.chaos.evidence import note
from wakeful.client import StoreError, Unavailable


class Person:
    """Use it as an async context manager, which follows the chat for as long as it lasts."""

    def __init__(self, chat, folder, seed=0):
        self.chat, self.folder = chat, folder
        self.random = random.Random(f"{seed} {chat.id}")
        self.cursor = None
        self.sent = []
        self._asks = []
        self._tasks = asyncio.TaskGroup()

    async def __aenter__(self):
        await self._tasks.__aenter__()
        self._following = self._tasks.create_task(self._follow())
        return self

    async def __aexit__(self, *error):
        self._following.cancel()
        return await self._tasks.__aexit__(*error)

    async def say(self, kind, how="send"):
        """`how` is `send`, `steer` or `ask`. None of them waits for the reply."""
        label = f"{self.chat.id}.{len(self.sent)}"
        self.sent.append((label, kind))
        await self._send(label, kind, how)
        return label

    async def repeat(self):
        """Send an earlier prompt again, with its id, as a client does that never heard back."""
        await self._send(*self.random.choice(self.sent), self.random.choice(["send", "ask"]))

    async def _send(self, label, kind, how):
        text = f"[prompt {label} {kind}]"
        note(self.folder, "sent", chat=self.chat.id, label=label, kind=kind, how=how)
        if how == "ask":
            self._asks.append(self._tasks.create_task(self._ask(text, label)))
        else:
            await self._persist(lambda: getattr(self.chat, how)(text, id=label))

    async def _ask(self, text, label):
        reply = await self._persist(lambda: self.chat.ask(text, id=label))
        note(self.folder, "replies", chat=self.chat.id, label=label, outcome=reply.outcome, text=reply.text)

    async def finish(self, poll=0.05):
        """Once all is done, one last prompt shows the API the whole transcript."""
        await asyncio.gather(*self._asks)
        while (await self._persist(self.chat.status)).state != "idle":
            await asyncio.sleep(poll)
        await self.say("say", "ask")
        await asyncio.gather(*self._asks)
        last = await self._persist(self.chat.cursor)
        turns = (await self._persist(self.chat.status)).turns
        while (self.cursor or 0) < last or not self._delivered(turns):
            await asyncio.sleep(0.05)

    def _delivered(self, turn):
        log = Path(self.folder, "deliveries.jsonl")
        return log.exists() and f'"chat": "{self.chat.id}", "turn": {turn}}}' in log.read_text()

    async def read_back(self):
        """A second subscriber, who comes when all is over."""
        async for event in self.chat.events(live=False):
            note(self.folder, "late", chat=self.chat.id, event=event.wire())

    async def _follow(self):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.random.uniform(1, 20)):
                    await self._persist(self._read)
            await asyncio.sleep(self.random.uniform(0, 0.5))

    async def _read(self):
        async with aclosing(self.chat.events(self.cursor)) as events:
            async for event in events:
                self.cursor = event.cursor
                note(self.folder, "live", chat=self.chat.id, event=event.wire())
                if event.type == "approval_requested":
                    self._tasks.create_task(self._decide(event.approval))

    async def _decide(self, approval):
        label = approval.arguments["label"]
        approve = random.Random(label).random() < 0.7
        note(self.folder, "decisions", label=label, approve=approve)
        await asyncio.sleep(approval.arguments["seconds"])
        await self._persist(lambda: self.chat.decide(approval.call_id, approve))

    async def _persist(self, request):
        """Only an error that says a server is away is worth another try. Any other ends the run."""
        while True:
            try:
                return await request()
            except (Unavailable, StoreError) as error:
                note(self.folder, "outages", chat=self.chat.id, error=str(error))
                await asyncio.sleep(0.5)
