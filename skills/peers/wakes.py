"""Decides whether the prompts that follow from an agent's act count against their receivers' budgets.

If all did, standing work would stall after `max_self_wakes` tasks. If none did, two agents could trade tasks
for ever. So each prompt names its origin: the turn, begun by something else, that set the exchange off.
A chat has a few free acts for each origin. Origins come from people, scripts and wakes that are counted.
"""

from ...agents import Context
from .deals import Wake, digest

FREE_ACTS = 20


async def wake_for(ctx: Context) -> Wake:
    origin = ctx.prompt.properties.get("origin") if ctx.prompt else None
    if not isinstance(origin, str):
        # A delegation is a new chat each time, so its own count would never run out.
        return Wake(origin=digest(ctx.chat_id, ctx.turn), counted=ctx.cause == "task")
    key = f"origin:{digest(origin)}"
    acts = await ctx.state.get(key, 0) + 1
    ctx.state.set(key, acts)
    return Wake(origin=origin, counted=acts > FREE_ACTS)
