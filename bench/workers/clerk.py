"""The agent under measure, with every default. Its tool is not idempotent, so each call is fenced."""

from wakeful.agents import Agent, tool


@tool
async def stock_level(sku: str) -> int:
    """Units on hand for one product."""
    return 12


clerk = Agent("clerk", instructions="You watch our stock.", tools=[stock_level])
