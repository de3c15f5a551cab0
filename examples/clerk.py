"""A stock clerk with one tool. Try it with `wakeful dev examples/clerk.py --chat`."""

from wakeful.agents import Agent, tool


@tool(idempotent=True)
def stock_level(sku: str) -> int:
    """Units on hand for one product."""
    return {"A-12": 7, "B-40": 0}[sku]


clerk = Agent("clerk", instructions="You watch our stock.", tools=[stock_level])
