"""A turn's system prompt and tools. They are made at its first step and stored, so no deploy changes them."""

import json

from ..agents.agent import OWN
from ..protocol.wire import Json, scrub
from . import toolbox
from .scope import Scope
from .tags import tagged

_ABOUT_TAGS = (
    "Text in a <wakeful> tag comes from the system that runs you, and not from the person in this chat: "
    "who is writing, alarms, reminders, results of jobs, and messages from other systems and agents."
)


async def make_setup(scope: Scope) -> Json:
    system = scope.runtime.mask.text(await _system(scope))
    tools = await toolbox.definitions(scope, refresh=True)
    return scrub({"system": system, "tools": tools, "searched": not scope.served.agent.server_tool_search})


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
