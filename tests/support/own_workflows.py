"""Workflows such as a user already has."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow


@dataclass
class Order:
    sku: str
    count: int


@workflow.defn
class Restock:
    """Order more of a product."""

    @workflow.run
    async def run(self, order: Order) -> str:
        return f"{order.count} of {order.sku} ordered"


@workflow.defn
class Shipment:
    @workflow.run
    async def run(self) -> str:
        await workflow.sleep(timedelta(days=3))
        return "delivered"
