"""The activities as Temporal knows them. They take and give plain JSON, so any data converter will do."""

from collections.abc import Callable
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from ..protocol import work
from ..protocol.jobs import WatchRequest
from ..protocol.store_ops import StoreRequest
from ..protocol.wire import Json
from .attempts import attempting, try_again
from .hooks.between_turns import run_hooks
from .hooks.delivery import deliver
from .runtime.runtime import Runtime
from .step.run import run_step
from .store_ops.run import run_store_request
from .tools.run import run_call, seal_call
from .watch import watch

_ATTEMPTS_TO_END_A_TURN = 6


class Activities:
    """Inputs are typed `Any` because the SDK would otherwise walk each one to check it against its type."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def all(self) -> list[Callable[..., Any]]:
        of_a_turn = [self.step, self.end_turn, self.call, self.seal]
        return [*of_a_turn, self.hooks, self.deliver, self.watch, self.store_operation]

    @activity.defn(name=work.STEP)
    async def step(self, input: Any) -> Json:
        request = work.StepRequest.model_validate(input)
        async with attempting(request.chat.id, turn=request.turn.number, step=request.turn.step + 1):
            return (await run_step(self._runtime, request)).wire()

    @activity.defn(name=work.END_TURN)
    async def end_turn(self, input: Any) -> Json:
        try:
            return await self.step(input)
        except ApplicationError:
            raise
        except Exception as error:
            # An outage is waited out, but this is not one. The workflow then ends the turn by itself.
            final = activity.info().attempt >= _ATTEMPTS_TO_END_A_TURN
            raise try_again(self._runtime.mask.error(error), "end_failed", final=final) from None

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
    async def deliver(self, input: Any) -> list[str] | None:
        request = work.DeliveryRequest.model_validate(input)
        async with attempting(request.id):
            return await deliver(self._runtime, request) or None

    @activity.defn(name=work.WATCH)
    async def watch(self, input: Any) -> Json:
        request, longest = WatchRequest.model_validate(input), self._runtime.settings.watch_interval
        return (await watch(self._runtime.temporal, request, longest)).wire()

    @activity.defn(name=work.STORE_OPERATION)
    async def store_operation(self, input: Any) -> Json:
        request = StoreRequest.model_validate(input)
        async with attempting(request.chat.id):
            return (await run_store_request(self._runtime, request)).wire()
