"""A support agent whose larger refunds wait for a person, for days if need be.

wakeful dev examples/support.py --chat
"""

import re
from datetime import timedelta

from wakeful.agents import Agent, ToolContext, ToolError, tool
from wakeful.protocol import Approval, Prompt

ORDERS = {"1001": {"item": "kettle", "paid": 40}, "1002": {"item": "espresso machine", "paid": 650}}
REFUNDS: dict[str, tuple[str, float]] = {}


@tool(idempotent=True)
def find_order(order: str) -> dict:
    """What an order was for, and what was paid."""
    if order not in ORDERS:
        raise ToolError("There is no such order. Ask the customer to check the number.")
    return ORDERS[order]


@tool(idempotent=True, approval=lambda amount: amount > 50, approval_timeout=timedelta(days=3))
def refund(ctx: ToolContext, order: str, amount: float) -> str:
    """Pay money back for an order."""
    if not 0 < amount <= find_order(order)["paid"]:
        raise ToolError("A refund is more than nothing, and no more than was paid.")
    # The key is the same at each retry, so a payment service that takes one pays once.
    REFUNDS[ctx.idempotency_key] = (order, amount)
    return f"Refunded {amount:.2f} for order {order}."


def hide_cards(prompt: Prompt) -> list[dict]:
    """Runs before the model or the transcript sees a prompt."""
    card = re.compile(r"\b(?:\d[ -]?){15}\d\b")
    return [
        block | {"text": card.sub("[card]", block["text"])} if block["type"] == "text" else block
        for block in prompt.content
    ]


def tell_supervisor(approval: Approval) -> None:
    print(f"{approval.tool} {approval.arguments} waits. To allow it:")
    print(f"wakeful decide {approval.chat_id} {approval.call_id} --approve")


support = Agent(
    "support",
    instructions="You help customers with their orders. Look an order up before you refund it.",
    tools=[find_order, refund],
    gate=hide_cards,
    on_approval=tell_supervisor,
)
