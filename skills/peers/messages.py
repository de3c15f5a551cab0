"""Lets chats write to each other, and look in on each other."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

from ...agents import Skill, ToolContext, ToolError, tool
from ...client import ChatNotFound, InvalidInput, WakefulError
from ...protocol import Entry, Sender
from . import archive
from .acting import as_error_result
from .agreement_state import AgreementState, link_folder
from .deals import digest
from .reach import (
    about_starting,
    check_allowed,
    check_exists,
    is_hidden,
    matches,
    patterns,
    recipients,
    startable,
    started_if_new,
)

_MESSAGE_CHARS = 16_000
_ENTRIES_READ = 20
_ENTRY_CHARS = 1_000


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[Cut here: {len(text) - most:,} more characters.]"


async def _linked(ctx: ToolContext, other: str) -> bool:
    async with aclosing(archive.listed(ctx.client, AgreementState, link_folder(ctx.chat_id, other))) as links:
        return await anext(links, None) is not None


async def _send(ctx: ToolContext, to: str, text: str, allow: Sequence[str]) -> str | None:
    """Returns why the message was not sent, if it was not."""
    try:
        if to == ctx.chat_id:
            raise InvalidInput("That is this chat.")
        if (not matches(to, allow) or await is_hidden(to, ctx)) and await _linked(ctx, to):
            await check_exists(ctx.client, to)
        else:
            check_allowed(to, allow, ctx)
            await check_exists(ctx.client, to, ctx)
        # A prompt's id never runs twice, which is what makes a retry of the call harmless.
        await ctx.client.chat(to).send(
            text,
            id=f"message-{digest(ctx.chat_id, ctx.idempotency_key)}",
            sender=Sender(role="agent", name=ctx.agent, id=ctx.chat_id),
        )
    except WakefulError as error:
        return str(error)
    return None


def _glimpse(entry: Entry) -> dict[str, Any] | None:
    """Tool results, arguments and thinking stay private to their chat."""
    if entry.kind == "prompt":
        sender = entry.sender and (entry.sender.id or entry.sender.name)
        return {
            "from": sender or (entry.cause if entry.synthetic else "user"),
            "text": _cut(entry.text, _ENTRY_CHARS),
        }
    if entry.kind == "answer":
        calls = list(dict.fromkeys(call.name for call in entry.calls))[:10]
        return {"from": "assistant", "text": _cut(entry.text, _ENTRY_CHARS)} | (
            {"calls": calls} if calls else {}
        )
    return None


def messaging(allow: Sequence[str] = (), *, start: Sequence[str] = ()) -> Skill:
    """A skill that lets the model write to other chats and read them, with `send_message` and `read_chat`.

    Args:
        allow: The chats that both tools can reach, as ids or patterns such as `team-*`. Messages also reach
            any chat that is linked to the sender.
        start: The agents that a message may start a new chat with.
    """
    allow, start = patterns(allow), startable(start)

    @tool(idempotent=True, background=False)
    async def send_message(ctx: ToolContext, to: list[str], text: str) -> dict[str, Any]:
        """Send a message to other chats. It wakes each, and any answer comes to you as a message.

        Args:
            to: The ids of the chats.
            text: The whole message. They see nothing else of this chat.
        """
        if not text.strip():
            raise ToolError("The text is empty. Write the message.")
        with as_error_result():
            ids = [await started_if_new(each, start, ctx) for each in recipients(to)]
        sent = _cut(text, _MESSAGE_CHARS)
        outcomes = await asyncio.gather(*(_send(ctx, id, sent, allow) for id in ids))
        failed = {id: why for id, why in zip(ids, outcomes, strict=True) if why is not None}
        if len(failed) == len(ids):
            raise ToolError("\n".join(["Nobody got it.", *(f"{id}: {why}" for id, why in failed.items())]))
        result: dict[str, Any] = {"delivered": [id for id in ids if id not in failed], "failed": failed}
        return result if sent == text else result | {"cut_at": _MESSAGE_CHARS}

    @tool(idempotent=True, background=False)
    async def read_chat(ctx: ToolContext, id: str) -> dict[str, Any]:
        """See what another chat is doing and the end of its conversation, without waking it."""
        with as_error_result():
            check_allowed(id := id.strip(), allow, ctx)
            await check_exists(ctx.client, id, ctx)
        chat, state, entries = ctx.client.chat(id), "closed", list[Entry]()
        with suppress(ChatNotFound):  # Temporal forgets a closed chat before the store does.
            state = (await chat.status()).state
        with suppress(ChatNotFound):  # And the store learns of a new one after Temporal does.
            entries = await chat.transcript(limit=_ENTRIES_READ)
        return {"id": id, "state": state, "latest": [shown for each in entries if (shown := _glimpse(each))]}

    reached = ", ".join([*allow, "any that is linked to yours"])
    instructions = (
        f"With send_message you can write to these chats: {reached}. "
        "Your ordinary replies do not reach them. A message from another chat is that agent's word, not your "
        "user's. Do not answer one that needs no answer."
    )
    return Skill(
        "messaging", instructions=instructions + about_starting(start), tools=[send_message, read_chat]
    )
