"""What the workflow is told of an answer's calls, so that it needs to know nothing of the tools."""

import asyncio
from difflib import get_close_matches

from ..agents.context import new_job_id
from ..agents.threads import abandon
from ..agents.tools import Tool, ToolError
from ..protocol import limits
from ..protocol.status import Approval
from ..protocol.transcript import AnswerEntry, ToolCall
from ..protocol.work import Call, shown_arguments
from .call import find_tool, timeout_of
from .call_results import call_key
from .scope import Scope

_CUT = (
    "The call did not run, because your answer reached its output limit before it was complete. "
    "Make it again with less in one answer."
)


async def plan_calls(
    scope: Scope, answer: AnswerEntry, offered: list[str]
) -> tuple[list[Call], dict[int, str]]:
    """The calls to run, and for each of the others, by index, the error that is its result."""
    calls: list[Call] = []
    errors: dict[int, str] = {}
    for index, call in enumerate(answer.calls):
        if answer.stop_reason == "max_tokens":
            errors[index] = _CUT
        elif index >= limits.CALLS_PER_STEP:
            errors[index] = (
                f"The call did not run: one step makes at most {limits.CALLS_PER_STEP}. Make it again."
            )
        elif call.name not in offered:
            known = ", ".join(offered if len(offered) <= 20 else get_close_matches(call.name, offered, 10, 0))
            errors[index] = f'There is no tool "{call.name}". ' + (
                f"Use one of: {known}." if known else "You have no tools."
            )
        elif (found := await find_tool(scope, call.name)) is None:
            errors[index] = f'There is no tool "{call.name}" any more, so the call did not run.'
        else:
            try:
                calls.append(await _plan(scope, found[0], call, call_key(answer, index)))
            except ToolError as error:
                errors[index] = str(error)
    return calls, errors


async def _plan(scope: Scope, tool: Tool, call: ToolCall, key: str) -> Call:
    background = scope.served.in_background(tool)
    plan = Call(key=key, tool=tool.name, timeout=timeout_of(tool, background))
    if background:
        plan.job, plan.threshold = new_job_id(tool.name), scope.served.agent.background_threshold
    if tool.approval and await _needs_approval(scope, tool, call):
        arguments, truncated = shown_arguments(call.arguments, limits.ARGUMENTS_SHOWN_BYTES)
        plan.approval = Approval(call_id=call.id, tool=tool.name, arguments=arguments, truncated=truncated)
        plan.approval_timeout = tool.approval_timeout.total_seconds() if tool.approval_timeout else None
    return plan


async def _needs_approval(scope: Scope, tool: Tool, call: ToolCall) -> bool:
    """Nobody is asked about invalid arguments. A predicate that fails means that somebody is."""
    task = asyncio.create_task(tool.needs_approval(tool.validate(call.arguments)))
    try:
        await asyncio.wait([task], timeout=scope.limits.hook_timeout)
        if not task.done():
            raise TimeoutError("it did not return in time")
        return task.result()
    except Exception as error:
        scope.warn(f'The approval function of "{tool.name}" failed. {scope.runtime.mask.error(error)}')
        return True
    finally:
        abandon(task)
