"""Lets the model ask a person, and go on with its work."""

from dataclasses import replace

from ..agents import Skill, ToolContext, tool


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def ask_person(
    ctx: ToolContext, question: str, options: list[str] | None = None, timeout_seconds: float | None = None
) -> str:
    """Ask a person what only they can tell you. The answer comes as a message, perhaps days later.

    Args:
        question: Whole in itself: they may not have read this chat
        options: Answers to offer. They may give another
        timeout_seconds: When to give up; by default never
    """
    id = ctx.ask_person(question, options or (), timeout=timeout_seconds)
    return f"Asked, as job {id}. The answer will come as a message. Do other work, or end your turn."


def questions() -> Skill:
    """A skill that lets the model ask a person and go on with its work, with the tool `ask_person`."""
    return Skill("questions", tools=[replace(ask_person, starts_jobs=True)])
