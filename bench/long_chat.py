"""One chat of 3,000 one-tool turns: does a turn's time, its history or the worker's memory grow?"""

import time
from bisect import bisect
from statistics import mean, median

from .api import QUESTION
from .figures import show, warm_up
from .plot import draw
from .records import by_turn, runs_of, size_of
from .rig import ROOT, expect, rig

_BLOCKS = 30
_BARE_EVERY = 10


async def _span(turn):
    began = time.monotonic()
    await turn()
    return began, time.monotonic()


def _milliseconds(spans, requests):
    """Each turn's time, less what the stand-in spent on parsing its requests, which grow with the chat."""
    starts = [request["at"] for request in requests]
    during = (requests[bisect(starts, began) : bisect(starts, ended)] for began, ended in spans)
    return [
        1000 * (ended - began - sum(request["seconds"] for request in its))
        for (began, ended), its in zip(spans, during, strict=True)
    ]


async def measure(scale):
    block = max(1, round(100 * scale))
    count = _BLOCKS * block
    async with rig() as r:
        wakeful, bare = await r.wakeful(), r.bare()
        await warm_up(wakeful, bare)
        (id, turn), (_, twin), (_, bare_turn) = await wakeful.chat(), await wakeful.chat(), await bare.chat()
        spans, twin_spans, bare_spans, memory = [], [], {}, {}
        for number in range(1, count + 1):
            spans.append(await _span(turn))
            if number % _BARE_EVERY == 0:
                bare_spans[number] = await _span(bare_turn)
                memory[number] = wakeful.worker.megabytes()
            # A young chat takes its second block beside the long one's last, so both meet the same noise.
            if number > count - 2 * block:
                twin_spans.append(await _span(twin))
        requests, runs = r.api_log(), await runs_of(r.temporal, id)

    turns, times = by_turn(runs), _milliseconds(spans, requests)
    expect(len(turns), count)
    second, last = slice(block, 2 * block), slice(-block, None)
    blocks = [median(times[start : start + block]) for start in range(0, count, block)]
    whole = [ended - began for began, ended in spans]
    young = median(_milliseconds(twin_spans[last], requests))
    show(f"runs, for {count:,} turns", len(runs))
    show("largest run", max(map(len, runs)), "events", at_most=2_000)
    show("largest run", max(map(size_of, runs)), "bytes", at_most=2_000_000)
    for name, span in (("second", second), ("last", last)):
        size = mean(map(size_of, turns[span]))
        show(f"history a turn, {name} {block}", size, "bytes", at_most=8_000 + len(QUESTION))
        show(f"median turn, {name} {block}", median(times[span]), "ms")
    show(f"last {block} against the second, in all", sum(times[last]) / sum(times[second]), at_most=1.3)
    show("  with the stand-in's time left in", sum(whole[last]) / sum(whole[second]))
    show(f"  by medians, against a young chat's second {block}", median(times[last]) / young, at_most=1.3)
    show(f"slowest {block} against the second, by medians", max(blocks) / blocks[1])
    show("largest request", max(request["bytes"] for request in requests), "bytes")
    summaries = [request["at"] for request in requests if request["prompt"].startswith("Write the summary")]
    show("compactions", len(summaries))
    for number in (count // 3, 2 * count // 3, count):
        peak = max(megabytes for at, megabytes in memory.items() if number - count // 3 < at <= number)
        show(f"worker's peak memory, {count // 3:,} turns up to turn {number:,}", peak, "MB")

    # A trial must not replace the plot that the docs show.
    path = ROOT / ("docs" if scale == 1 else "build") / "long-chat.png"
    draw(
        path,
        times=times,
        bare={number: 1000 * (ended - began) for number, (began, ended) in bare_spans.items()},
        history=[size_of(each) / 1000 for each in turns],
        memory=memory,
        compactions=[bisect([began for began, _ in spans], at) for at in summaries],
        block=block,
    )
    print(f"  The plot is in {path.relative_to(ROOT)}.")
