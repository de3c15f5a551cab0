"""The agents that the workers serve. Each tool logs that it ran, and then takes long enough to be hit."""

import asyncio
import os

from tests.chaos.evidence import note
from wakeful.agents import Agent, Limits, ToolContext, tool
from wakeful.skills import alarms


def _tool(name, says, **policy):
    async def work(ctx: ToolContext, label: str, seconds: float) -> str:
        idempotent = policy.get("idempotent", False)
        ran = {"tool": name, "label": label, "key": ctx.idempotency_key, "idempotent": idempotent}
        note(os.environ["CHAOS_FOLDER"], "tools", **ran, pid=os.getpid())
        await asyncio.sleep(seconds)
        return f"[{says} {label}]"

    return tool(work, name=name, **policy)


async def on_reply(turn):
    note(os.environ["CHAOS_FOLDER"], "deliveries", chat=turn.chat_id, turn=turn.number)


charge = _tool("charge", "charge")
# Bad luck alone must not fail a turn, so that every failed turn is a finding.
limits = Limits(model_attempts=30)
helper = Agent("helper", tools=[charge], limits=limits)
shop = Agent(
    "shop",
    tools=[
        charge,
        _tool("look", "look", idempotent=True),
        _tool("refund", "refund", approval=True),
        _tool("export", "news", idempotent=True, background=True),
        _tool("ship", "news", background=True),
    ],
    skills=[alarms()],
    delegates=[helper],
    on_reply=on_reply,
    background_threshold=0.5,
    limits=limits,
)
