"""Draws a turn's time, its history and the worker's memory against the chat's length."""

from statistics import mean, median

from matplotlib.figure import Figure

_OURS, _FLOOR = "#1f5fa8", "#c2571a"


def _summarised(points, block, summary):
    groups = {}
    for turn, value in points:
        groups.setdefault((turn - 1) // block, []).append(value)
    return [(group + 0.5) * block for group in groups], [summary(values) for values in groups.values()]


def draw(path, *, times, bare, history, memory, compactions, block):
    figure = Figure(figsize=(8, 7), dpi=110, layout="constrained")
    top, middle, bottom = axes = figure.subplots(3, sharex=True, height_ratios=[3, 2, 2])
    for each, values, summary in ((top, times, median), (middle, history, mean)):
        each.plot(range(1, len(values) + 1), values, ".", color=_OURS, alpha=0.2, markersize=2)
        label = f"Wakeful, {summary.__name__} of {block} turns"
        each.plot(*_summarised(enumerate(values, 1), block, summary), color=_OURS, label=label)
        each.set_ylim(0, 2 * median(values))
    top.plot(*_summarised(bare.items(), block, median), color=_FLOOR, label="bare workflow, at the same time")
    for number, turn in enumerate(compactions):
        top.axvline(turn, ymin=0.13, color="gray", linestyle=":", label=None if number else "compaction")
    bottom.plot(list(memory), list(memory.values()), color=_OURS)
    bottom.set(xlabel="Length of the chat, in one-tool turns", xlim=(0, len(times)))
    bottom.set_ylim(0, 1.3 * max(memory.values()))
    titles = ("Time of a turn (ms)", "History added by a turn (KB)", "Worker's memory (MB)")
    for each, title in zip(axes, titles, strict=True):
        each.set_title(title, loc="left", fontsize=11)
        each.spines[["top", "right"]].set_visible(False)
        each.grid(axis="y", alpha=0.25)
    top.legend(loc="lower right", ncols=3, fontsize=8, frameon=False)
    middle.legend(loc="lower right", fontsize=8, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Software": None})
