"""What 1,000 and 10,000 sleeping chats cost a worker, and a new turn beside them."""

import asyncio
from statistics import median

from .api import ANSWER, QUESTION
from .figures import alternate, show, warm_up
from .records import sleepers, store_commits
from .rig import expect, rig

_AT_ONCE = 50
_QUIET_SECONDS = 15
# What a worker asks of Temporal with no chats at all.
_BACKGROUND = ("Poll", "RecordWorkerHeartbeat")


async def measure(scale):
    # The turn to compare with runs on a server, store and worker that have no sleepers.
    async with rig() as r, rig() as empty:
        crowded, alone = await r.wakeful(), await empty.wakeful()
        await warm_up(crowded, alone)
        show("worker's memory, no sleeping chats", crowded.worker.megabytes(), "MB")
        few, many = round(1_000 * scale), round(10_000 * scale)
        for numbers, with_turn in ((range(few), True), (range(few, many), False)):
            await _put_to_sleep(crowded, numbers, with_turn)
            print(f"  {numbers.stop:,} sleeping chats")
            show("worker's memory", crowded.worker.megabytes(), "MB", at_most=400)
            await _watch(r, crowded, _QUIET_SECONDS * scale)
            turns = [(await side.chat())[1] for side in (crowded, alone)]
            beside, without = map(median, await alternate(turns, max(3, round(100 * scale))))
            show("median turn beside them", 1000 * beside, "ms")
            show("median turn with none", 1000 * without, "ms")
            show("  ratio", beside / without, at_most=1.2)
        for number in (0, few, many - 1):
            expect((await crowded.client.chat(f"sleeper-{number}").status()).state, "sleeping")


async def _put_to_sleep(side, numbers, with_turn):
    async def one(number):
        chat = side.client.chat(f"sleeper-{number}")
        if with_turn:
            expect((await chat.ask(QUESTION)).text, ANSWER)
        await chat.set_alarm(in_seconds=30 * 86_400, message="Check the stock.")

    for start in range(0, len(numbers), _AT_ONCE):
        batch = numbers[start : start + _AT_ONCE]
        await asyncio.gather(*map(one, batch))
        while sleepers(side.db) < batch.stop:  # noqa: ASYNC110 - another process writes it
            await asyncio.sleep(0.05)


async def _watch(r, side, seconds):
    def meters():
        calls = r.counter("service_requests")
        return {
            "model requests": len(r.api_log()),
            "store transactions": store_commits(side.db),
            "Temporal calls, but for polls": sum(
                n for op, n in calls.items() if not op.startswith(_BACKGROUND)
            ),
        }

    # The last chat's work must reach the server's counters first.
    await asyncio.sleep(3)
    before, cpu = meters(), side.worker.cpu()
    await asyncio.sleep(seconds)
    show(f"in {seconds:g} s: worker's CPU", 1000 * (side.worker.cpu() - cpu), "ms")
    for name, value in meters().items():
        show(f"in {seconds:g} s: {name}", value - before[name], at_most=0)
