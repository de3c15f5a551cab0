"""The skill for making agreements and acting on them."""

from collections.abc import Awaitable, Sequence
from typing import Any, Literal

from ...agents import Skill, Tool, ToolContext, tool
from ...protocol import Block
from . import forgetting
from .acting import as_error_result
from .agreement_calls import Agreements, Options, SkillAgreements
from .agreement_state import Agreement
from .deal_workflows import AgreementWorkflow, TaskWorkflow, publish
from .reach import check_allowed, patterns, recipients
from .task_calls import Tasks
from .task_prompts import trace

_ENTRIES_SEARCHED = 100
_INSTRUCTIONS = (
    "You can make agreements with other chats, as buyer or as provider. One party proposes or claims; the "
    "other approves, rejects or counters. Each change wakes the other party, so end your turn after you act. "
    "An agreement is one piece of work, which the provider fulfils, unless it is standing: then the buyer "
    "assigns tasks under it. expires_in is seconds or an ISO 8601 duration. attachments maps titles to texts."
)

Texts = dict[str, str] | None
Lifetime = float | str | None
Json = dict[str, Any]

_tool = tool(idempotent=True, background=False)


def _documents(texts: Texts) -> list[Block]:
    return [
        {"type": "document", "title": title, "source": {"type": "text", "data": text}}
        for title, text in (texts or {}).items()
    ]


def _options(standing: bool, expires_in: Lifetime, attachments: Texts) -> Options:
    return Options(standing=standing, expires_in=expires_in, attachments=_documents(attachments))


def _brief(agreement: Agreement) -> Json:
    fields = {"id", "kind", "state", "buyer", "provider", "awaiting", "standing", "claim"}
    return agreement.model_dump(include=fields, exclude_none=True)


async def _result(act: Awaitable[Agreement]) -> Json:
    with as_error_result():
        return _brief(await act)


async def _meant(ctx: ToolContext, id: str, claim: int | None) -> int:
    """The claim that the model has named, or else last heard of. A later one may be waiting in its queue."""
    if claim is not None:
        return claim
    for entry in reversed(await ctx.client.chat(ctx.chat_id).transcript(limit=_ENTRIES_SEARCHED)):
        match entry.kind == "prompt" and entry.properties.get("agreement"):
            case {"id": str(about), "claim": int(told)} if about == id.strip():
                return told
            case _:
                pass
    return 1


@_tool
async def reject_agreement(ctx: ToolContext, id: str, reason: str, claim: int | None = None) -> Json:
    """Turn down terms that wait for your approval. `claim` is their number, as you were told it."""
    return await _result(Agreements(ctx).reject(id, reason, claim=await _meant(ctx, id, claim)))


@_tool
async def follow_agreement(ctx: ToolContext, id: str, stop: bool = False) -> Json:
    """Be woken at each change to an agreement that others have shared with you, or `stop` that."""
    return await _result(Agreements(ctx).unfollow(id) if stop else Agreements(ctx).follow(id))


@_tool
async def counter_agreement(ctx: ToolContext, id: str, terms: str, attachments: Texts = None) -> Json:
    """Answer terms that wait for your approval with your own. Give them whole: they replace the old ones."""
    return await _result(Agreements(ctx).counter(id, terms, attachments=_documents(attachments)))


@_tool
async def revoke_agreement(ctx: ToolContext, id: str, reason: str) -> Json:
    """End an agreement, request, offer or link of yours. Its open tasks fail."""
    return await _result(Agreements(ctx).revoke(id, reason))


@_tool
async def fulfil_agreement(ctx: ToolContext, id: str, deliverable: str, attachments: Texts = None) -> Json:
    """As its provider, end an approved agreement with the finished work."""
    return await _result(Agreements(ctx).fulfil(id, deliverable, attachments=_documents(attachments)))


@_tool
async def attach_to_agreement(ctx: ToolContext, id: str, attachments: dict[str, str]) -> Json:
    """Add documents to an agreement."""
    return await _result(Agreements(ctx).attach(id, _documents(attachments)))


@_tool
async def assign_under_agreement(
    ctx: ToolContext, id: str, description: str, within: float | str = "P1D"
) -> str:
    """As the buyer in a standing agreement, assign its provider a task. The result will wake you.

    Args:
        within: How long it may take, in seconds or as an ISO 8601 duration.
    """
    with as_error_result():
        provider = (await Agreements(ctx).get(id)).provider or ""
        return (
            f"Assigned as {(await Tasks(ctx).assign(provider, description, within=within, agreement=id)).id}."
        )


@_tool
async def get_agreement(ctx: ToolContext, id: str) -> Json:
    """One agreement, with its terms, its attachments' ids and the acts that you may make."""
    with as_error_result():
        shown = (await Agreements(ctx).get(id)).model_dump(mode="json", exclude_none=True)
        return shown | {"allowed_acts": await Agreements(ctx).allowed(id)}


@_tool
async def read_attachment(ctx: ToolContext, id: str, attachment_id: str) -> Block:
    """One attachment of an agreement."""
    with as_error_result():
        return await Agreements(ctx).attachment(id, attachment_id)


def _opening_tools(allow: list[str]) -> list[Tool]:
    """Those that begin an agreement with a chat that `allow` has to name."""

    def allowed(chat_id: str) -> str:
        with as_error_result():
            check_allowed(chat_id.strip(), allow)
        return chat_id

    @_tool
    async def propose_agreement(
        ctx: ToolContext,
        to: str,
        terms: str,
        role: Literal["buyer", "provider"] = "buyer",
        standing: bool = False,
        expires_in: Lifetime = None,
        attachments: Texts = None,
    ) -> Json:
        """Propose terms to one chat. `role` is your own."""
        options = _options(standing, expires_in, attachments)
        return await _result(Agreements(ctx).propose(allowed(to), terms, role=role, **options))

    @_tool
    async def broadcast_request(
        ctx: ToolContext,
        terms: str,
        to: list[str] | None = None,
        standing: bool = False,
        expires_in: Lifetime = None,
        attachments: Texts = None,
    ) -> Json:
        """Ask for a provider. The first to claim the request gets it, if you approve.

        Args:
            to: The chats to wake. Without it nobody is woken, and any chat that you may reach can find it.
        """
        with as_error_result():
            invited = [allowed(each) for each in recipients(to)] if to else []
        options = _options(standing, expires_in, attachments)
        return await _result(
            Agreements(ctx).broadcast(terms, to=invited, audience=[] if to else allow, **options)
        )

    @_tool
    async def publish_offer(
        ctx: ToolContext,
        terms: str,
        standing: bool = False,
        expires_in: Lifetime = None,
        attachments: Texts = None,
    ) -> Json:
        """Offer your work to the chats that you may reach. It stays open; you approve each claim."""
        options = _options(standing, expires_in, attachments)
        return await _result(Agreements(ctx).offer(terms, audience=allow, **options))

    @_tool
    async def pass_on_work(
        ctx: ToolContext,
        id: str,
        to: str,
        terms: str,
        standing: bool = False,
        expires_in: Lifetime = None,
        attachments: Texts = None,
    ) -> Json:
        """As the provider of an approved agreement, propose part of its work to another chat."""
        options = _options(standing, expires_in, attachments)
        return await _result(Agreements(ctx).pass_on(id, allowed(to), terms, **options))

    @_tool
    async def share_agreement(ctx: ToolContext, id: str, to: str) -> Json:
        """Let a further chat read an agreement of yours, and follow it."""
        return await _result(Agreements(ctx).share(id, allowed(to)))

    @_tool
    async def open_link(ctx: ToolContext, reason: str, expires_in: Lifetime = None) -> Json:
        """Put a link with you on the board, for any chat that you may reach to claim. You then approve."""
        return await _result(Agreements(ctx).open_link(reason, audience=allow, expires_in=expires_in))

    return [propose_agreement, broadcast_request, publish_offer, pass_on_work, share_agreement, open_link]


def agreements(allow: Sequence[str] = (), *, person_approves_links: bool = True) -> Skill:
    """A skill that lets the model agree on terms with other chats.

    A provider under a standing agreement needs `tasks()` too.

    Args:
        allow: The chats that it may approach, as ids or patterns such as `team-*`. It can answer any chat
            that approaches it.
        person_approves_links: Whether a person must approve each link. If both agents say False, the two
            chats approve it themselves.
    """
    allow = patterns(allow)

    def chosen(ctx: ToolContext) -> Agreements:
        return SkillAgreements(ctx, allow, person_approves_links)

    @_tool
    async def claim_agreement(ctx: ToolContext, id: str, terms: str | None = None) -> Json:
        """Take up an open request, offer or link, on its terms or your own. Its author then approves."""
        return await _result(chosen(ctx).claim(id, terms))

    @_tool
    async def approve_agreement(ctx: ToolContext, id: str, claim: int | None = None) -> Json:
        """Accept terms that wait for your approval. The provider's work then starts.

        Args:
            claim: Their number, as you were told it.
        """
        return await _result(chosen(ctx).approve(id, claim=await _meant(ctx, id, claim)))

    @_tool
    async def link_chats(ctx: ToolContext, to: str, reason: str, expires_in: Lifetime = None) -> Json:
        """Ask for a link with another chat, so that you may message each other. You are told the answer."""
        if not person_approves_links:
            with as_error_result():
                check_allowed(to.strip(), allow)
        return await _result(chosen(ctx).link(to, reason, expires_in=expires_in))

    @_tool
    async def list_agreements(
        ctx: ToolContext, which: Literal["live", "all", "board"] = "live", before: str | None = None
    ) -> list[Json]:
        """The newest 50 agreements.

        Args:
            which: Your live ones, all of yours, or the board of requests and offers that you can claim.
            before: The last id of one page, to get the next.
        """
        with as_error_result():
            if which == "board":
                found = await chosen(ctx).board(limit=50, before=before)
            else:
                found = await Agreements(ctx).list(ended=which == "all", limit=50, before=before)
        return [_brief(each) | {"terms": each.terms[:200]} for each in found]

    answering = [claim_agreement, approve_agreement, reject_agreement, counter_agreement, revoke_agreement]
    working = [fulfil_agreement, assign_under_agreement, attach_to_agreement, link_chats]
    reading = [get_agreement, list_agreements, read_attachment, follow_agreement]
    return Skill(
        "agreements",
        instructions=_INSTRUCTIONS + (f" You can approach: {', '.join(allow)}." if allow else ""),
        tools=[*(_opening_tools(allow) if allow else []), *answering, *working, *reading],
        on_erase=forgetting.erase,
        on_prune=forgetting.prune,
        workflows=[AgreementWorkflow, TaskWorkflow],
        activities=[publish, trace],
    )
