"""Agreements, for scripts and for tools of your own."""

import builtins
import json
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

from pydantic import ValidationError

from ...agents import ToolContext
from ...client import InvalidInput, Wakeful
from ...protocol import Block, Prompt
from . import archive
from .acting import Actor, Duration, checked_duration, checked_text
from .agreement_state import ATTACHMENTS, Agreement, AgreementState, check_room
from .deals import PERSON, Act, Attachment, Refused
from .reach import check_allowed, matches, patterns, recipients

_ATTACHMENT_BYTES = 30_000_000


class ActOptions(TypedDict, total=False):
    attachments: Sequence[Block]
    """From `wakeful.client.attachment`."""
    key: str | None


class Options(ActOptions, total=False):
    standing: bool
    """It carries tasks, and is not one piece of work."""
    expires_in: Duration | None


class Agreements:
    """Makes, changes and reads agreements, from a script or from a tool of your own.

    Given a client, it acts as a person, or as the chat whose id is `party`. Given a tool's context, it acts
    as that tool's chat. An act that the party may not make raises `Refused`.

    A call that is repeated with the same `key` counts once. In a tool, the call's own key is the default.
    Methods with `**options` take `key` and `attachments`. Those that begin an agreement also take `standing`
    and `expires_in`.
    """

    def __init__(self, source: Wakeful | ToolContext, *, party: str | None = None) -> None:
        self._actor = Actor(source, party)
        self._client, self._party = self._actor.client, self._actor.party
        self._in_tool = isinstance(source, ToolContext)
        self._person_approves_links = True
        self._authors: Sequence[str] = ("*",)

    async def propose(
        self, to: str, terms: str, *, role: Literal["buyer", "provider"] = "buyer", **options: Unpack[Options]
    ) -> Agreement:
        """Propose terms to one chat. `role` is the proposer's own."""
        if role not in ("buyer", "provider"):
            raise InvalidInput('role is "buyer" or "provider".')
        if role == "provider":
            self._check_is_chat("provide")
        await self._actor.check_other(to := to.strip())
        buyer, provider = (self._party, to) if role == "buyer" else (to, self._party)
        return await self._begin(
            "propose", terms, options, kind="proposal", buyer=buyer, provider=provider, awaiting=to
        )

    async def broadcast(
        self, terms: str, *, to: Sequence[str] = (), audience: Sequence[str] = (), **options: Unpack[Options]
    ) -> Agreement:
        """Publish a request for a provider.

        The chats in `to` are woken. Those whose ids match a pattern in `audience` can find it on the board.
        """
        if not to and not audience:
            raise InvalidInput("Nobody could claim this request. Name the chats that it goes to.")
        invited = recipients(to) if to else []
        for chat in invited:
            await self._actor.check_other(chat)
        fields: dict[str, Any] = {"buyer": self._party, "invited": invited, "audience": patterns(audience)}
        return await self._begin("broadcast", terms, options, kind="request", state="open", **fields)

    async def offer(self, terms: str, *, audience: Sequence[str], **options: Unpack[Options]) -> Agreement:
        """Publish an offer to provide. It stays open, and each claim makes an agreement of its own."""
        self._check_is_chat("provide")
        fields: dict[str, Any] = {"provider": self._party, "audience": patterns(audience)}
        return await self._begin("offer", terms, options, kind="offer", state="open", **fields)

    async def link(
        self, to: str, reason: str, *, expires_in: Duration | None = None, key: str | None = None
    ) -> Agreement:
        """Let this party and another chat message each other. From a tool, it waits for a person."""
        self._check_is_chat("be linked")
        await self._actor.check_other(to := to.strip())
        fields: dict[str, Any] = {"kind": "link", "buyer": self._party, "provider": to}
        options = Options(expires_in=expires_in, key=key)
        if not self._in_tool:
            return await self._begin("approve", reason, options, state="approved", **fields)
        awaiting = PERSON if self._person_approves_links else to
        return await self._begin("link", reason, options, awaiting=awaiting, **fields)

    async def open_link(
        self,
        reason: str,
        *,
        audience: Sequence[str],
        expires_in: Duration | None = None,
        key: str | None = None,
    ) -> Agreement:
        """Let any chat that matches `audience` claim a link with this party, which then has to approve."""
        self._check_is_chat("be linked")
        if not audience:
            raise InvalidInput("Nobody could claim this link. Give the patterns of the chats that may.")
        fields: dict[str, Any] = {"kind": "link", "buyer": self._party, "audience": patterns(audience)}
        return await self._begin(
            "link", reason, Options(expires_in=expires_in, key=key), state="open", **fields
        )

    async def share(self, id: str, to: str, *, key: str | None = None) -> Agreement:
        """Let the chat `to` read an agreement, and follow it if that chat wants to.

        Only a party may share.
        """
        await self._actor.check_other(to := to.strip())
        return await self._act(id, "share", "chat id", to, {"key": key})

    async def follow(self, id: str, *, key: str | None = None) -> Agreement:
        """Be told of each change to an agreement that has been shared with this party."""
        return await self._act(id, "follow", "note", None, {"key": key})

    async def unfollow(self, id: str, *, key: str | None = None) -> Agreement:
        """Stop being told of the changes to an agreement."""
        return await self._act(id, "unfollow", "note", None, {"key": key})

    async def pass_on(self, id: str, to: str, terms: str, **options: Unpack[Options]) -> Agreement:
        """As the provider, propose part of the work to another chat. The part ends when the whole does."""
        whole = await self._permitted(id, "pass_on")
        await self._actor.check_other(to := to.strip())
        fields: dict[str, Any] = {"buyer": self._party, "provider": to, "awaiting": to, "parent": whole.id}
        return await self._begin("propose", terms, options, kind="proposal", **fields)

    async def claim(self, id: str, terms: str | None = None, **options: Unpack[ActOptions]) -> Agreement:
        """Take up a request or an offer, on its terms or on others. Its author then has to approve."""
        if (kind := (await self._actor.load(AgreementState, id)).kind) != "offer":
            needs_person = kind == "link" and self._in_tool and self._person_approves_links
            return await self._act(id, "claim", "terms", terms, options, needs_person=needs_person)
        offer = await self._permitted(id, "claim")
        fields: dict[str, Any] = {
            "buyer": self._party,
            "provider": offer.provider,
            "awaiting": offer.provider,
        }
        given = Options(standing=offer.standing, **options)
        return await self._begin(
            "claim", terms or offer.terms, given, offer.attachments, kind="proposal", offer=offer.id, **fields
        )

    async def approve(self, id: str, *, claim: int | None = None, key: str | None = None) -> Agreement:
        """Accept the terms that wait for this party's approval.

        `claim` is the `Agreement.claim` that you read. With it, the approval is refused if another claim or
        counter has come since. A link that a tool approves goes on to wait for a person.
        """
        needs_person = self._in_tool and self._person_approves_links
        act = await self._actor.make("approve", key, id, needs_person=needs_person, claim=claim)
        return _shown(await self._actor.act(AgreementState, id, act))

    async def reject(
        self, id: str, reason: str | None = None, *, claim: int | None = None, key: str | None = None
    ) -> Agreement:
        """Turn down the terms that wait for this party's approval.

        A request whose claim is rejected opens again to the others. `claim` is as for `approve`.
        """
        return await self._act(id, "reject", "reason", reason, {"key": key}, claim=claim)

    async def counter(self, id: str, terms: str, **options: Unpack[ActOptions]) -> Agreement:
        """Replace the terms, for the other party to approve."""
        return await self._act(id, "counter", "terms", checked_text("terms", terms), options)

    async def attach(self, id: str, attachments: Sequence[Block], *, key: str | None = None) -> Agreement:
        """Add files to an agreement. Make each with `wakeful.client.attachment`."""
        if not attachments:
            raise InvalidInput("Give at least one attachment.")
        return await self._act(id, "attach", "note", None, {"attachments": attachments, "key": key})

    async def revoke(self, id: str, reason: str | None = None, *, key: str | None = None) -> Agreement:
        """End an agreement, with its open tasks and the parts that were passed on."""
        return await self._act(id, "revoke", "reason", reason, {"key": key})

    async def fulfil(self, id: str, deliverable: str, **options: Unpack[ActOptions]) -> Agreement:
        """As the provider, end an agreement as done. `deliverable` is the work's result."""
        return await self._act(id, "fulfil", "deliverable", checked_text("deliverable", deliverable), options)

    async def get(self, id: str) -> Agreement:
        """Return an agreement. Raises `Refused` if there is none with this id that the party may read."""
        return _shown(await self._actor.read(AgreementState, id))

    async def allowed(self, id: str) -> builtins.list[str]:
        """List the acts that this party may make on an agreement now."""
        return (await self._actor.load(AgreementState, id)).allowed(self._party)

    async def attachment(self, id: str, attachment_id: str) -> Block:
        """Return one of an agreement's attachments, as a content block."""
        ids = [each.id for each in (await self.get(id)).attachments]
        if attachment_id not in ids:
            raise Refused(f'{id} has no attachment "{attachment_id}". It has: {", ".join(ids) or "none"}.')
        return await archive.kept(self._client, attachment_id)

    async def board(self, *, limit: int = 100, before: str | None = None) -> builtins.list[Agreement]:
        """List the open requests and offers that this party can see, newest first.

        For the next page, pass the last one's id as `before`.
        """

        def wanted(each: AgreementState) -> bool:
            return self._party in each.invited or each.author == PERSON or matches(each.author, self._authors)

        return [
            _shown(each) for each in await self._actor.page(AgreementState, "board", limit, before, wanted)
        ]

    async def list(
        self, *, ended: bool = False, limit: int = 100, before: str | None = None
    ) -> builtins.list[Agreement]:
        """List the party's live agreements, or with `ended` all of them, newest first.

        A person sees everybody's. For the next page, pass the last one's id as `before`.
        """
        folder = self._actor.folder(AgreementState, live=not ended)
        return [_shown(each) for each in await self._actor.page(AgreementState, folder, limit, before)]

    def _check_is_chat(self, verb: str) -> None:
        if self._party == PERSON:
            raise InvalidInput(f"Only a chat can {verb}. Say which chat you act for (party=, or --as).")

    async def _permitted(self, id: str, name: str) -> AgreementState:
        agreement = await self._actor.load(AgreementState, id)
        agreement.check(self._party, name)
        return agreement

    async def _make(self, name: str, text: str | None, options: ActOptions, subject: object) -> Act:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"There is no option {min(unknown)}=. Use: {', '.join(Options.__annotations__)}.")
        attached = [
            Attachment(
                id=await archive.keep(self._client, block),
                title=(block.get("title") or block["type"])[:200],
                by=self._party,
            )
            for block in _checked_blocks(options.get("attachments", ()))
        ]
        ids = [each.id for each in attached]
        return await self._actor.make(
            name, options.get("key"), subject, text, ids, text=text, attachments=attached
        )

    async def _act(
        self, id: str, name: str, what: str, text: str | None, options: ActOptions, **fields: Any
    ) -> Agreement:
        act = await self._make(name, checked_text(what, text) if text else None, options, id)
        return _shown(await self._actor.act(AgreementState, id, act.model_copy(update=fields)))

    async def _begin(
        self, name: str, terms: str, options: Options, inherited: Sequence[Attachment] = (), **fields: Any
    ) -> Agreement:
        lifetime = options.get("expires_in")
        lifetime = None if lifetime is None else checked_duration("expires_in", lifetime)
        act = await self._make(name, checked_text("terms", terms), options, fields)
        act.needs_person = fields["kind"] == "link" and fields.get("awaiting") == PERSON
        agreement = AgreementState(
            id=f"agreement-{act.key}",
            state=fields.pop("state", "proposed"),
            author=self._party,
            terms=act.text or "",
            standing=options.get("standing", False),
            attachments=[*inherited, *act.attachments],
            lifetime=lifetime,
            opening=act,
            **fields,
        )
        check_room(agreement.attachments)
        return _shown(await self._actor.begin(agreement))


class SkillAgreements(Agreements):
    """With the choices that an author has made in `agreements()`."""

    def __init__(self, ctx: ToolContext, allow: Sequence[str], person_approves_links: bool) -> None:
        super().__init__(ctx)
        self._authors, self._person_approves_links = allow, person_approves_links
        self._allow = allow

    async def claim(self, id: str, terms: str | None = None, **options: Unpack[ActOptions]) -> Agreement:
        found = await self._actor.load(AgreementState, id)
        if (
            "claim" in found.allowed(self._party)
            and found.author != PERSON
            and self._party not in found.invited
        ):
            check_allowed(found.author, self._allow)
        return await super().claim(id, terms, **options)


def _shown(agreement: AgreementState) -> Agreement:
    return Agreement.model_validate(agreement.model_dump())


def _checked_blocks(blocks: Sequence[Block]) -> list[Block]:
    if len(blocks) > ATTACHMENTS or len(json.dumps(blocks, default=str)) > _ATTACHMENT_BYTES:
        raise InvalidInput(f"Give at most {ATTACHMENTS} attachments, of 30 MB together.")
    try:
        return Prompt(content=list(blocks)).content if blocks else []
    except ValidationError:
        raise InvalidInput("An attachment is a content block. Make one with attachment(path).") from None
