"""The floor: a long-lived workflow that answers each update after three activities that do nothing."""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker


@activity.defn
async def nothing(text: str) -> str:
    return text


@workflow.defn
class Bare:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def ask(self, text: str) -> str:
        for _ in range(3):
            text = await workflow.execute_activity(nothing, text, start_to_close_timeout=timedelta(minutes=1))
        return text


async def serve(address):
    async with Worker(
        await Client.connect(address), task_queue="Bare", workflows=[Bare], activities=[nothing]
    ):
        print("serving", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
