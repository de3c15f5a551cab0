"""The activities as Temporal knows them. They take and give plain JSON, so any data converter will do."""

from collections.abc import Callable
from typing import Any

from temporalio import activity

from ..protocol import work
from ..protocol.chores import ChoreRequest
from ..protocol.jobs import WatchRequest
from ..protocol.wire import Json
from .attempts import attempting
from .call import run_call, seal_call
from .chores import run_chore
from .hooks import deliver, run_hooks
from .runtime import Runtime
from .step import run_step
from .watch import watch


class Activities:
    """Inputs are typed `Any` because the SDK would otherwise walk each one to check it against its type."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def all(self) -> list[Callable[..., Any]]:
        return [
            self.step,
            self.end_turn,
            self.call,
            self.seal,
            self.hooks,
            self.deliver,
            self.watch,
            self.chore,
        ]

    @activity.defn(name=work.STEP)
    async def step(self, input: Any) -> Json:
        request = work.StepRequest.model_validate(input)
        async with attempting(request.chat.id, turn=request.turn.number, step=request.turn.step + 1):
            return (await run_step(self._runtime, request)).wire()

    @activity.defn(name=work.END_TURN)
    async def end_turn(self, input: Any) -> Json:
        return await self.step(input)

    @activity.defn(name=work.CALL)
    async def call(self, input: Any) -> Json:
        request = work.CallRequest.model_validate(input)
        async with attempting(request.chat.id, turn=request.turn, call=request.key):
            return (await run_call(self._runtime, request)).wire()

    @activity.defn(name=work.SEAL)
    async def seal(self, input: Any) -> Json:
        request = work.SealRequest.model_validate(input)
        async with attempting(request.chat.id, call=request.key):
            return (await seal_call(self._runtime, request)).wire()

    @activity.defn(name=work.HOOKS)
    async def hooks(self, input: Any) -> Json:
        request = work.HooksRequest.model_validate(input)
        async with attempting(request.chat.id, turn=request.turns):
            return (await run_hooks(self._runtime, request)).wire()

    @activity.defn(name=work.DELIVER)
    async def deliver(self, input: Any) -> None:
        chat = work.ChatRef.model_validate(input)
        async with attempting(chat.id):
            await deliver(self._runtime, chat)

    @activity.defn(name=work.WATCH)
    async def watch(self, input: Any) -> Json:
        return (await watch(self._runtime.temporal, WatchRequest.model_validate(input))).wire()

    @activity.defn(name=work.CHORE)
    async def chore(self, input: Any) -> Json:
        request = ChoreRequest.model_validate(input)
        async with attempting(request.chat.id):
            return (await run_chore(self._runtime, request)).wire()
