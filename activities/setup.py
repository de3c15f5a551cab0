"""A turn's system prompt and tools. They are made at its first step and stored, so no deploy changes them."""

import json

from ..agents.agent import OWN
from ..agents.context import Context
from ..protocol.wire import Json, scrub
from .long_results import read_result
from .scope import Scope
from .tags import tagged

# Past this many, definitions cost more than searching for them does, and models choose worse.
_MOST_LOADED_TOOLS = 100

_ABOUT_TAGS = (
    "Text in a <wakeful> tag comes from the system that runs you, and not from the person in this chat: "
    "who is writing, alarms, reminders, results of jobs, and messages from other systems and agents."
)


async def make_setup(scope: Scope) -> Json:
    return scrub({"system": scope.runtime.mask.text(await _system(scope)), "tools": await _tools(scope)})


async def _system(scope: Scope) -> str:
    parts: list[str] = []
    for skill in scope.skills:
        given = skill.instructions
        parts.append(
            given if isinstance(given, str) else str(await scope.try_hook(skill, "instructions") or "")
        )
        if skill.name == OWN:
            parts.append(scope.settings.instructions or "")
    parts.append(_ABOUT_TAGS)
    for name, value in sorted((scope.settings.context or {}).items()):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parts.append(tagged("context", text, name=name)["text"])
    return "\n\n".join(part.strip() for part in parts if part.strip())


async def _tools(scope: Scope) -> list[Json]:
    served, skills = scope.served, scope.skills
    active = {skill.name for skill in skills}
    tools = [tool for tool, skill in served.tools.values() if skill in active and tool is not read_result]
    if servers := served.agent.mcp_servers:
        tools += await scope.runtime.mcp.tools(
            servers, Context(scope, OWN), taken=served.tools, warn=scope.warn, refresh=True
        )
    for skill in skills:
        if (allowed := await scope.try_hook(skill, "allow_tools", [tool.name for tool in tools])) is not None:
            tools = [tool for tool in tools if tool.name in allowed]
    definitions = [tool.definition() for tool in ([*tools, read_result] if tools else [])]
    if len(definitions) > _MOST_LOADED_TOOLS:
        return [definition | {"defer_loading": True} for definition in definitions]
    return definitions
