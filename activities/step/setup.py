"""A turn's system prompt and tools. They are made at its first step and stored, so no deploy changes them."""

from ...agents.agent import OWN
from ...models.tags import inert
from ...protocol.wire import Json, scrub
from ...store.chat.blobs import Blob
from ..request.prefix import has_thinking_under
from ..request.system import joined, system_prompt
from ..tools import toolset
from ..user_code.unit_of_work import UnitOfWork
from .live_context import current_context
from .transactions import StepWriter

# A request has four marks for the prompt cache. The system prompt's end and the messages' take two.
_MOST_BREAKS = 2


async def turn_setup(writer: StepWriter, unit: UnitOfWork) -> Json:
    if writer.turn.setup is not None:
        return await unit.runtime.cache.blob(unit.chat_id, writer.turn.setup)
    system, breaks = await _system(unit)
    tools: list[Json] = (
        [] if unit.loaded.agent.engine else inert(await toolset.definitions(unit, refresh=True))
    )
    setup = {"system": system, "tools": tools, "searched": not unit.loaded.agent.server_tool_search}
    blob = Blob.of(unit.chat_id, scrub(setup))
    # Thinking that was signed under a system prompt in one block may not hold once that is split.
    if breaks and not has_thinking_under(blob.id, writer.window):
        blob = Blob.of(unit.chat_id, blob.body | {"breaks": breaks})
    writer.unsaved_setup, writer.turn.setup = blob, blob.id
    return blob.body


async def _system(unit: UnitOfWork) -> tuple[str, list[int]]:
    """The system prompt, and the offsets of the first parts that may differ between an agent's chats."""
    parts: list[str] = []
    before_own: list[str] = []

    def add_own(text: str) -> None:
        if text.strip():
            before_own.append(joined(parts))
            parts.append(text)

    for skill in unit.skills:
        if isinstance(skill.instructions, str):
            parts.append(skill.instructions)
        else:
            add_own(str(await unit.try_hook(skill, "instructions") or ""))
        if skill.name == OWN:
            add_own(unit.settings.instructions or "")
    context, stale = await current_context(unit)
    if stale:
        add_own(f"This context could not be read anew, and may be out of date: {', '.join(stale)}.")
    if context:
        before_own.append(system_prompt(parts, {}))
    mask = unit.runtime.mask.text
    return mask(system_prompt(parts, context)), [len(scrub(mask(text))) for text in before_own[:_MOST_BREAKS]]
