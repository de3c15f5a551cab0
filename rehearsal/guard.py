"""Keeps a rehearsal's worker from acting on the world, and from spending past its cap."""

import asyncio
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from ..activities.runtime.oversight import Oversight
from ..activities.tools.run import find_call
from ..activities.user_code.unit_of_work import UnitOfWork
from ..agents import Tool, ToolContext, ToolError
from ..agents.external import ExternalAgent
from ..agents.marks import is_marked
from ..agents.skill import Hook
from ..agents.threads import call_user
from ..client.errors import InvalidInput
from ..models.interface import ModelRequest, ModelResponse
from ..protocol.errors import WakefulError
from ..protocol.prompts import Usage
from ..protocol.transcript import ToolResult
from ..skills.handoffs import HAND_OFF
from ..store.chat.ledger import Charge
from .recordings import LatestResults, TurnResults
from .reports import Source

MAX_COST = 5.0
MISSING = "This is a rehearsal, so the call did not run and has no result. Go on as if it had worked."

_UNPRICED_DOLLARS_A_TOKEN = 5 / 1e6
# What these return makes the request, so without them it would be another agent that is rehearsed.
_HOOKS_THAT_RUN = ("instructions", "before_step", "allow_tools")


class _NotSafe(WakefulError):
    pass


class Guard(Oversight):
    def __init__(self, stand_ins: Mapping[str, Any], max_cost: float) -> None:
        if not isinstance(stand_ins, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InvalidInput('stand_ins is a dict by tool, as in {"refund": "Refunded."}.')
        if not (isinstance(max_cost, int | float) and max_cost >= 0):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InvalidInput("The cap on spending is dollars, from 0 up, or inf for none.")
        self.stand_ins = stand_ins
        self.latest = LatestResults()
        self.turns: dict[str, TurnResults] | None = None
        """In a comparison, those of the turn that each chat is being asked again."""

        self.sources: dict[str, Source] = {}
        """By a call's key."""
        self.notes: dict[str, None] = {}
        self.usage = Usage()
        self.counted = 0.0
        """The dollars that count against the cap."""
        self.stopped: str | None = None
        self.used_stand_ins: set[str] = set()
        self._max_cost = max_cost
        self._containers: set[str | None] = set()
        """The sandboxes that models' servers have made for the copy."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def tool(self, tool: Tool) -> Tool:
        async def handler(ctx: ToolContext, arguments: dict[str, Any]) -> object:
            return await self._result(tool, ctx, arguments)

        guarded = replace(tool, handler=handler)
        if self.turns is None:
            return guarded
        # A recorded result already says what was decided, and whether the call went on as a job.
        return replace(guarded, approval=False, approval_timeout=None, needs_approver=False, background=False)

    async def _result(self, tool: Tool, ctx: ToolContext, arguments: dict[str, Any]) -> object:
        key, unit = ctx.idempotency_key, cast(UnitOfWork, ctx._unit)  # pyright: ignore[reportPrivateUsage]
        call = await find_call(unit.runtime, ctx.chat_id, key)
        turn = (self.turns or {}).get(ctx.chat_id)
        if turn and (recorded := turn.take(call)):
            if tool.name == HAND_OFF and tool.safe_to_rehearse:
                await tool.run(ctx, arguments)  # The rest of the turn is the other agent's.
            if turn.is_over:
                ctx.end_turn(turn.reply)
            return self._again(key, recorded)
        if tool.name in self.stand_ins:
            self.sources[key] = "stand_in"
            return await self._stand_in(tool.name, ctx, arguments)
        if tool.safe_to_rehearse:
            self.sources[key] = "ran"
            with suppress(_NotSafe), unit.undone_on_error():
                return await tool.run(ctx, arguments)
        if recorded := self.latest.of(call):
            return self._again(key, recorded)
        self.sources[key] = "missing"
        self.note(
            f'"{tool.name}" had calls with no result. Give it a stand-in or, if it changes nothing, '
            "mark it safe_to_rehearse."
        )
        return MISSING

    async def _stand_in(self, name: str, ctx: ToolContext, arguments: dict[str, Any]) -> object:
        self.used_stand_ins.add(name)
        try:
            return await _call_stand_in(self.stand_ins[name], ctx, arguments)
        except Exception as error:
            if not isinstance(error, ToolError):
                self.note(f'The stand-in for "{name}" raised {type(error).__name__}. Its calls show why.')
            raise

    def _again(self, key: str, recorded: ToolResult) -> object:
        self.sources[key] = "recorded"
        if recorded.is_error:
            raise ToolError(recorded.text)
        return recorded.content

    def allows_hook(self, name: str, owner: str, hook: Hook) -> bool:
        if name in _HOOKS_THAT_RUN or is_marked(hook):
            return True
        self.note(f'{name} of "{owner}" did not run, since it is not marked safe_to_rehearse.')
        return False

    def check_remote(self, agent: ExternalAgent) -> None:
        if not agent.safe_to_rehearse:
            raise _NotSafe(f'The remote agent "{agent.name}" is not marked safe_to_rehearse.')

    async def before_request(self, request: ModelRequest) -> ModelRequest:
        if self.counted >= self._max_cost:
            self.stopped = f"The cap of ${self._max_cost:g} is spent. Raise it with --max-cost, or max_cost=."
            if self.usage.cost is None:
                self.stopped += (
                    " A model with no price counts as $5 for a million tokens: see WAKEFUL_PRICES."
                )
            await asyncio.Event().wait()  # An error would show in the report as the agent's own failure.
        if request.container and request.container not in self._containers:
            self.note("The model got a new sandbox for its code, without the files of the live chat's.")
            return replace(request, container=None)
        return request

    def after_request(self, charge: Charge, response: ModelResponse | None) -> None:
        self._containers.add(response and response.container)
        usage = charge.usage
        self.usage += usage
        self.counted += usage.total_tokens * _UNPRICED_DOLLARS_A_TOKEN if usage.cost is None else usage.cost


async def _call_stand_in(given: Any, ctx: ToolContext, arguments: dict[str, Any]) -> object:
    """A value, or a function that takes by name any of the call's arguments, and `ctx`."""
    if not callable(given):
        return given
    parameters = inspect.signature(given).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    keywords = {name: value for name, value in arguments.items() if takes_all or name in parameters}
    return await call_user(given, **({"ctx": ctx} if "ctx" in parameters else {}) | keywords)
