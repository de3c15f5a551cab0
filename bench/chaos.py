"""The long chaos run, which docs/faults.md describes: `python bench/chaos.py [--seed N] [--scale X]`."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.chaos.run import API_FAULTS, Plan, chaos

FAULTS = {"kill_worker": 40, "freeze_worker": 30, "restart_temporal": 6, "restart_postgres": 12}


def plan(scale: float) -> Plan:
    faults = FAULTS | dict.fromkeys(API_FAULTS, 25)
    return Plan(
        workers=3,
        chats=50,
        prompts=max(1, round(12 * scale)),
        faults={fault: max(1, round(count * scale)) for fault, count in faults.items()},
        seconds=240 * scale,
        patience=200,
    )


def main(argv=()) -> int:
    parser = argparse.ArgumentParser(description="Three workers and 50 chats on PostgreSQL, under faults.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the time, prompts and faults")
    options = parser.parse_args(argv)
    folder = Path(tempfile.mkdtemp(prefix="wakeful-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there if anything is found.", flush=True)
    report = asyncio.run(chaos(plan(options.scale), options.seed, folder))
    for title, counts in ((f"{report.faults.total()} faults", report.faults), ("Work", report.work)):
        print(f"\n{title}", *(f"  {name:<20}{count:>7}" for name, count in sorted(counts.items())), sep="\n")
    print(f"\n{len(report.findings)} findings in {report.seconds:.0f} s", *report.findings[:30], sep="\n  ")
    if not report.findings:
        shutil.rmtree(folder)
    return 1 if report.findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
