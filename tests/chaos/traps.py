"""Freezes that are aimed: a worker stops itself just as it begins one chat's store operation or step.

A trap is a file. The worker that renames it has sprung it, so it springs once however many workers there are.
"""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor


def moment_of(input):
    """`open`, `operation` for any other store operation, `step`, or None."""
    match activity.info().activity_type, input.args:
        case "wakeful.step", _:
            return "step"
        case "wakeful.chore", [{"operation": {"do": do}}]:
            return "open" if do == "open" else "operation"
    return None


class Trap:
    def __init__(self, folder, chat_id, moment):
        self._file = Path(folder, f"trap.{chat_id}.{moment}")

    def set(self):
        self._file.touch()

    def spring(self):
        with suppress(FileNotFoundError):
            self._file.rename(f"{self._file}.{os.getpid()}")
            os.kill(os.getpid(), signal.SIGSTOP)

    async def until_sprung(self):
        """The id of the process that has stopped itself."""
        while not (sprung := list(self._file.parent.glob(f"{self._file.name}.*"))):
            await asyncio.sleep(0.05)
        return int(sprung[0].suffix[1:])


class Trapping(Interceptor):
    def __init__(self, folder):
        self.folder = folder

    def intercept_activity(outer, next):  # noqa: N805
        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                if moment := moment_of(input):
                    Trap(outer.folder, activity.info().workflow_id, moment).spring()
                return await next.execute_activity(input)

        return Inbound(next)
