"""Many marketplaces on one worker, with every message and task accounted for.

Each is that of examples/marketplace.py: a buyer and two providers, with a second in place of a month. The
server is a real one and the store is SQLite. The model is a script, which takes no time.

    python bench/marketplace.py [CHATS [ACTIVE]]
"""

import asyncio
import logging
import math
import resource
import runpy
import sys
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from statistics import median

import structlog
from temporalio.client import Client

from wakeful.skills import Agreements, Tasks
from wakeful.testing import ScriptedModel, harness
from wakeful.testing.processes import HOST, free_port
from wakeful.testing.servers import launch_dev_server

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "marketplace.py"))

EXPECTED = Counter(
    {
        "agreements fulfilled": 1,
        "claims refused": 1,
        "tasks completed": 3,
        "assignments received": 3,
        "results received": 3,
        "messages received": 1,
        # Two invitations, three changes for the buyer, and two for the provider.
        "agreement notices received": 7,
    }
)


def chats_of(number):
    return [f"buyer-{number}", f"provider-{number}-a", f"provider-{number}-b"]


async def trade(h, number, slots):
    """Returns the seconds that one marketplace took."""
    buyer, *providers = chats_of(number)
    async with slots, asyncio.timeout(900):
        began = time.monotonic()
        await asyncio.gather(*(h.chat(id, agent="provider").ask("You are open.") for id in providers))
        await h.chat(buyer, agent="buyer").ask(f"Get reports from {' and '.join(providers)}")
        [agreement] = await Agreements(h.client, party=buyer).list(ended=True)
        await h.client.temporal.get_workflow_handle(f"wakeful-{agreement.id}").result()
        for id in chats_of(number):
            await h.chat(id).wait_until_idle()
        return time.monotonic() - began


async def account(h, number):
    """Counts what the store and the transcripts hold. Anything doubled, lost or unlooked for shows."""
    found, buyer = Counter(), chats_of(number)[0]
    found.update(
        f"agreements {each.state}" for each in await Agreements(h.client, party=buyer).list(ended=True)
    )
    found.update(f"tasks {each.state}" for each in await Tasks(h.client, party=buyer).list(ended=True))
    names = {"task": "assignments", "task_result": "results", "agreement": "agreement notices"}
    for id in chats_of(number):
        for entry in await h.chat(id).transcript():
            if entry.kind == "prompt":
                found.update(f"{names[key]} received" for key in entry.properties if key in names)
                found["messages received"] += (entry.prompt_id or "").startswith("message-")
            elif entry.kind == "results":
                failed = [result.tool for result in entry.results if result.is_error]
                found.update(
                    "claims refused" if tool == "claim_agreement" else f"{tool} failed" for tool in failed
                )
    return found


async def measure(address, chats, active):
    markets, steps = math.ceil(chats / 3), Counter()

    def script(request):
        model.requests.clear()  # Or they would be most of the memory measured.
        steps["all"] += 1
        return EXAMPLE["script"](request, timedelta(seconds=1))

    model = ScriptedModel(script)
    agents = [EXAMPLE["buyer"], EXAMPLE["provider"]]
    async with harness(agents, model=model, temporal=await Client.connect(address)) as h:
        slots, began = asyncio.Semaphore(math.ceil(active / 3)), time.monotonic()
        seconds = await asyncio.gather(*(trade(h, number, slots) for number in range(markets)))
        elapsed = time.monotonic() - began
        accounts = [await account(h, number) for number in range(markets)]

    print(f"{3 * markets} chats in {markets} marketplaces, {3 * math.ceil(active / 3)} active at a time")
    print(f"{elapsed:.0f} s, {steps['all']} steps, {steps['all'] / elapsed:.1f} a second")
    print(f"one marketplace: median {median(seconds):.1f} s, longest {max(seconds):.1f} s")
    quarter = max(1, markets // 4)
    print(f"last quarter's median / first's: {median(seconds[-quarter:]) / median(seconds[:quarter]):.2f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory of the worker and client: {peak:.0f} MB")
    total = sum(accounts, Counter())
    for name in EXPECTED | total:
        print(f"{name}: {total[name]} of {EXPECTED[name] * markets}")
    if wrong := [number for number, found in enumerate(accounts) if found != EXPECTED]:
        sys.exit(f"These marketplaces do not add up: {wrong}")


def main(chats=1000, active=50):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    server = launch_dev_server(port := free_port())
    try:
        asyncio.run(measure(f"{HOST}:{port}", chats, active))
    finally:
        server.kill()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
