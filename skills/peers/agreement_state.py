"""An agreement: who may do what to it in each state, and who is told."""

from datetime import datetime, timedelta
from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from .deals import PERSON, Act, Attachment, Deal, Refused, digest
from .reach import matches

ANSWER_WITHIN = timedelta(days=30)
ATTACHMENTS = 20
FOLLOWERS = 20
_CHANGES_KEPT = 20

AgreementStatus = Literal["open", "proposed", "approved", "rejected", "revoked", "fulfilled", "expired"]

_FACTS = {
    "id",
    "kind",
    "state",
    "buyer",
    "provider",
    "standing",
    "terms",
    "claim",
    "note",
    "attachments",
    "expires_at",
}
_ABOUT = {"id", "kind", "state", "buyer", "provider", "standing", "parent", "claim"}
_OF_FOLLOWERS = ("share", "follow", "unfollow", "unshare")


class Change(BaseModel):
    act: str
    by: str | None
    at: datetime


class Agreement(BaseModel):
    """Terms between a buyer and a provider, each named by its chat's id or as `@person`.

    In a link, the buyer is the chat that asked, and the provider is the other one.
    """

    id: str
    kind: Literal["proposal", "request", "offer", "link"]
    """How it began: as a `proposal` to one chat, a `request` for a provider or an `offer` of work.

    A `link` only lets two chats message each other.
    """
    state: AgreementStatus
    author: str
    """The party that began it."""
    buyer: str | None = None
    provider: str | None = None
    awaiting: str | None = None
    """Whose approval a proposed agreement waits for."""
    terms: str
    claim: int = 0
    """How many proposals, claims and counters there have been.

    An approval can name the one that it is for.
    """
    note: str | None = None
    """The reason or the deliverable that came with the latest change."""
    standing: bool = False
    """Whether the buyer assigns tasks under it for as long as it lasts. If not, it is one piece of work."""
    attachments: list[Attachment] = Field(default_factory=list[Attachment])
    invited: list[str] = Field(default_factory=list[str])
    """The chats that a request was sent to."""
    audience: list[str] = Field(default_factory=list[str])
    """Patterns for the chats that may claim it without an invitation."""
    shared_with: list[str] = Field(default_factory=list[str])
    """The chats that may read it, and follow it."""
    followers: list[str] = Field(default_factory=list[str])
    """The chats in `shared_with` that are told of each change."""
    parent: str | None = None
    """The id of the agreement of which this is a part that was passed on."""
    offer: str | None = None
    """The id of the offer that it was claimed from."""
    created_at: datetime | None = None
    expires_at: datetime | None = None
    changes: list[Change] = Field(default_factory=list[Change])
    """The last 20 changes, oldest first, each with its `act`, `by` and `at`."""


def check_room(attachments: list[Attachment]) -> None:
    if len(attachments) > ATTACHMENTS:
        raise Refused(f"An agreement holds at most {ATTACHMENTS} attachments. Combine some.")


def link_folder(one: str, other: str) -> str:
    return f"links/{digest(*sorted((one, other)))}"


class AgreementState(Deal, Agreement):
    noun: ClassVar[str] = "agreement"

    lifetime: timedelta | None = None
    claim_needs_person: bool = False
    """The agent that has claimed this link leaves its links to a person."""
    passed_over: list[str] = Field(default_factory=list[str])
    withdrawn: list[Attachment] = Field(default_factory=list[Attachment])
    """What those who were passed over had attached, which goes from the store when the agreement does."""

    @property
    def parties(self) -> list[str]:
        return [party for party in (self.buyer, self.provider) if party is not None]

    @property
    def ended(self) -> bool:
        return self.state not in ("open", "proposed", "approved")

    @property
    def due(self) -> datetime | None:
        if self.ended:
            return None
        if self.state == "approved" or self.kind == "offer":
            return self.expires_at
        unanswered = self.changes[-1].at + ANSWER_WITHIN
        return min(unanswered, self.expires_at or unanswered)

    @property
    def last_change(self) -> datetime:
        return self.changes[-1].at

    @property
    def contents(self) -> list[str]:
        return [each.id for each in (*self.attachments, *self.withdrawn)]

    def allowed(self, party: str) -> list[str]:
        if self.ended:
            return []
        if self.kind == "link" and party == self.awaiting:
            return ["approve", "reject"]
        if self.kind == "link" and party in (*self.parties, PERSON):
            return ["revoke"]
        if party not in self.parties:
            following = ["unfollow" if party in self.followers else "follow"] * (party in self.shared_with)
            return ["claim"] * (self.state == "open" and self._may_claim(party)) + following
        acts = ["approve", "reject", "counter"] if party == self.awaiting else []
        if self.state == "approved":
            acts = ["fulfil", "pass_on"] if party == self.provider else ["assign"] * self.standing
        # Until its parties are final, a follower would learn of the claims of others.
        shares = ["share"] * (self.state == "approved" or not self._is_claimed)
        return [*acts, "attach", *shares, "revoke"]

    def _may_claim(self, party: str) -> bool:
        if party == PERSON:
            return self.kind == "offer"  # Work is done by chats.
        return party not in self.passed_over and (party in self.invited or matches(party, self.audience))

    def shown_to(self, party: str) -> bool:
        return party in (*self.parties, *self.shared_with, PERSON) or "claim" in self.allowed(party)

    def folders(self) -> dict[str, bool]:
        scopes = ("", *(f"/{party}" for party in self.parties))
        folders = {f"live-agreements/{party}": False for party in self.passed_over}
        folders |= {
            f"live-agreements/{each}": each in self.followers and not self.ended for each in self.shared_with
        }
        folders |= {f"shared-agreements/{each}": True for each in self.shared_with}
        folders |= {f"agreements{scope}": True for scope in scopes}
        folders |= {f"live-agreements{scope}": not self.ended for scope in scopes}
        if self.kind == "link" and self.provider is not None:
            folders[link_folder(*self.parties)] = self.state == "approved"
        return folders | ({"board": self.state == "open"} if self._is_claimed else {})

    @property
    def _is_claimed(self) -> bool:
        """Whether it began open, for others to claim."""
        return self.kind in ("request", "offer") or bool(self.audience)

    def past_folders(self) -> list[str]:
        return [f"agreements/{party}" for party in self.passed_over]

    def _standing(self, party: str) -> str:
        if party in self.parties:
            waits = f' and waits for "{self.awaiting}"' if self.awaiting else ""
            role = "" if self.kind == "link" else f" They are its {self._role(party)}."
            return f"It is {self.state}{waits}.{role}"
        if self.kind != "offer" and self.provider and self._may_claim(party):
            return "Another chat has claimed it."
        theirs = dict.fromkeys(act for each in self.parties for act in self.allowed(each))
        if not theirs:
            return "They are not a party to it, and it has ended."
        return f"They are not a party to it, and only a party may {', '.join(theirs)}."

    def _role(self, party: str) -> str:
        return "buyer" if party == self.buyer else "provider"

    def _other(self, party: str) -> str | None:
        return self.provider if party == self.buyer else self.buyer

    def _begin(self, now: datetime) -> None:
        self.expires_at = now + self.lifetime if self.lifetime else None
        self.claim = int(self.state == "proposed")
        self._announce(self.opening, now, self.parties)

    def _apply(self, act: Act, now: datetime) -> None:
        if act.name in _OF_FOLLOWERS:
            self._change_followers(act)
            return
        if self.claim and act.claim not in (None, self.claim):
            raise Refused(
                f"{self.id} is now at claim {self.claim}, not {act.claim}, so nothing has changed. "
                "Read its parties and terms again, and name that claim."
            )
        check_room([*self.attachments, *act.attachments])
        before = self.parties
        self.claim += act.name in ("claim", "counter")
        self.attachments += act.attachments
        self.note = None if act.name in ("claim", "counter") else act.text
        match act.name:
            case "claim":
                self.state, self.provider, self.awaiting = "proposed", act.by, self.buyer
                self.terms, self.claim_needs_person = act.text or self.terms, act.needs_person
            case "counter":
                self.terms, self.awaiting = act.text or self.terms, self._other(act.by)
            case "approve" if self.kind == "link" and (
                act.needs_person or (act.in_chat and self.claim_needs_person)
            ):
                self.awaiting = PERSON
            case "approve":
                self.state, self.awaiting = "approved", None
            case "attach":
                pass
            case _:
                self._end(act)
        self._announce(act, now, list(dict.fromkeys([*before, *self.parties])))

    def _change_followers(self, act: Act) -> None:
        if act.name == "unshare":
            self.unshare(act.text or "")
        elif act.name != "share":
            self.followers = [each for each in self.followers if each != act.by] + [act.by] * (
                act.name == "follow"
            )
        elif (chat := act.text or "") not in (*self.shared_with, *self.parties):
            if len(self.shared_with) >= FOLLOWERS:
                raise Refused(f"An agreement is shared with at most {FOLLOWERS} chats.")
            self.shared_with.append(chat)
            self._tell_outsiders(
                [chat],
                act,
                "An agreement between others is shared with you. Follow it, to hear of each change.",
            )

    def unshare(self, chat: str) -> None:
        self.shared_with = [each for each in self.shared_with if each != chat]
        self.followers = [each for each in self.followers if each != chat]

    def _tell_outsiders(self, chats: list[str], act: Act, news: str) -> None:
        """Under a property of its own, since a flow starts work on the news of an agreement."""
        about = self.model_dump(include=_ABOUT) | {"act": act.name}
        self._tell(
            chats, act, news, self.model_dump(mode="json", include=_FACTS), {"followed_agreement": about}
        )

    def _end(self, act: Act) -> None:
        claim_fails = act.name == "reject" or (act.name == "revoke" and act.by == self.provider)
        if self._is_claimed and self.state == "proposed" and claim_fails and self.provider:
            self.passed_over.append(self.provider)
            if self.audience or any(map(self._may_claim, self.invited)):
                self.withdrawn += [each for each in self.attachments if each.by == self.provider]
                self.attachments = [each for each in self.attachments if each.by != self.provider]
                self.state, self.provider, self.awaiting = "open", None, None
                self.terms = self.opening.text or self.terms
                return
        ends: dict[str, AgreementStatus] = {"reject": "rejected", "fulfil": "fulfilled", "expire": "expired"}
        self.state, self.awaiting = ends.get(act.name, "revoked"), None
        if act.name == "orphan":
            self.note = "The agreement that it is part of has ended."

    def _announce(self, act: Act, now: datetime, parties: list[str]) -> None:
        self.changes = [*self.changes, Change(act=act.name, by=act.by or None, at=now)][-_CHANGES_KEPT:]
        if self.kind == "link" and self.opening.needs_person and not self._was_approved():
            # Until a person agrees, a chat that the asker may not reach hears nothing from it.
            parties = [self.author]
        starts_work = act.name == "approve" and self.kind != "link"
        for party in parties:
            if party != act.by or not act.in_chat or (starts_work and party == self.provider):
                self._notify([party], act, self._news(party, act))
        followers = [each for each in self.followers if each not in parties]
        self._tell_outsiders(
            followers, act, f"An agreement that you follow is {self.state}, after the act {act.name}."
        )
        if self.state == "open" and act.name != "attach":
            invited = [chat for chat in self.invited if self._may_claim(chat)]
            news = "A request is open. If you want the work, claim it: the first claim wins."
            self._notify(invited, act, news, hidden="note")

    def _was_approved(self) -> bool:
        return any(change.act == "approve" for change in self.changes)

    def _news(self, party: str, act: Act) -> str:
        if party in self.passed_over:
            return f"Your claim on this {self.kind} has come to nothing."
        news = f"An agreement of yours is {self.state}, after the act {act.name}."
        if act.name == "approve" and self.state == "approved":
            if self.kind == "link":
                news += " The two chats may now message each other."
            elif party == self.provider and self.standing:
                news += " You are its provider, and tasks under it will follow."
            elif party == self.provider:
                news += " You are its provider: do the work now, and then call fulfil_agreement."
        return f"{news} Your allowed acts: {', '.join(self.allowed(party)) or 'none'}."

    def _notify(self, chats: list[str], act: Act, news: str, hidden: str = "") -> None:
        about = self.model_dump(include=_ABOUT) | {"act": act.name}
        if act.name == "attach":
            # A flow starts work on "approved", which must happen once.
            about["state"] = "amended"
        facts = self.model_dump(mode="json", include=_FACTS - {hidden})
        self._tell(chats, act, news, facts, {"agreement": about})
