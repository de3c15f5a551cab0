"""Wakeful against pydantic-ai's Temporal integration, which is installed in an environment of its own."""

import subprocess
import sys
from pathlib import Path
from statistics import median

from .figures import CHATS_AT_ONCE, alternate, rates, show, warm_up
from .records import by_turn, runs_of, size_of
from .rig import CACHE, ROOT, rig

_AROUND = 5


def _install():
    uv, folder = Path(sys.executable).with_name("uv"), CACHE / "peer"
    subprocess.run(
        [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder], check=True
    )
    pins = ROOT / "bench" / "peer-requirements.txt"
    subprocess.run([uv, "pip", "sync", "--quiet", "--compile-bytecode", "--python", folder, pins], check=True)
    return folder / "bin" / "python"


async def measure(scale):
    python, last = _install(), max(_AROUND, round(100 * scale))
    async with rig() as r:
        wakeful, peer = await r.wakeful(), r.peer(python)
        await warm_up(wakeful, peer)
        ours, theirs = map(median, await rates([wakeful, peer], max(1, round(10 * scale)), rounds=3))
        show(f"turns a second, {CHATS_AT_ONCE} chats: Wakeful", ours)
        show(f"turns a second, {CHATS_AT_ONCE} chats: peer", theirs)
        show("  ratio", ours / theirs, at_least=1.5)

        ids, turns = zip(await wakeful.chat(), await peer.chat(), strict=True)
        seconds = await alternate(turns, last + _AROUND)
        spans = {
            "turns 2 to 11": (slice(1, 11), None),
            f"turns 1 to {last}": (slice(last), None),
            f"the {2 * _AROUND} turns around turn {last}": (slice(last - _AROUND, None), 3),
        }
        for name, (span, target) in spans.items():
            ours, theirs = (1000 * median(each[span]) for each in seconds)
            show(f"median of {name}: Wakeful", ours, "ms")
            show(f"median of {name}: peer", theirs, "ms")
            show("  times faster", theirs / ours, at_least=target)

        histories = [by_turn(await runs_of(r.temporal, id))[:last] for id in ids]
        ours, theirs = (sum(map(size_of, each)) for each in histories)
        show(f"history after {last} turns, all runs: Wakeful", ours, "bytes")
        show(f"history after {last} turns: peer", theirs, "bytes")
        show("  ratio", ours / theirs, at_most=0.1)
        show("events a turn: peer", median(map(len, histories[1])))
        show("history of turn 2: peer", size_of(histories[1][1]), "bytes")
        show(f"history of turn {last}: peer", size_of(histories[1][-1]), "bytes")
