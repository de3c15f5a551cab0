"""What tasks and agreements share. Each is a deal: plain state that acts and time change, with no I/O."""

import json
from abc import abstractmethod
from datetime import datetime
from hashlib import sha256
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from ...client import WakefulError
from ...protocol import Sender

PERSON = "@person"
"""The party that is not a chat: whoever runs a script or a command."""
SYSTEM = ""
"""Acts for the clock, for hooks and for a parent that has ended. No chat can have this id."""

TEXT_CHARS = 8_000
_KEYS_KEPT = 100


class Refused(WakefulError):
    """An act on a task or an agreement was refused, and nothing has changed.

    It is not this party's to make now, or there is nothing with that id.
    """


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]


class Attachment(BaseModel):
    id: str
    title: str
    by: str


class Act(BaseModel):
    name: str
    by: str
    key: str
    """An act whose key has been seen is a retry, and changes nothing."""
    in_chat: bool = False
    """The party's own agent made it, and so need not be told of it."""
    text: str | None = None
    whole: str | None = None
    """Where the text is stored, if `text` is only its start."""
    attachments: list[Attachment] = Field(default_factory=list[Attachment])
    needs_person: bool = False
    round: int = 0
    claim: int | None = None
    """The number of the terms that it approves or rejects."""


class PendingDelivery(BaseModel):
    """A prompt that is yet to be sent."""

    to: list[str]
    id: str
    text: str
    sender: Sender
    properties: dict[str, Any]


class Deal(BaseModel):
    noun: ClassVar[str]

    id: str
    parent: str | None = None
    """The agreement that it is under, and ends with."""
    created_at: datetime | None = None
    opening: Act
    """The act that made it."""
    revision: int = 0
    keys: list[str] = Field(default_factory=list[str])
    outbox: list[PendingDelivery] = Field(default_factory=list[PendingDelivery])

    @property
    @abstractmethod
    def parties(self) -> list[str]: ...

    @property
    @abstractmethod
    def ended(self) -> bool: ...

    @property
    @abstractmethod
    def due(self) -> datetime | None:
        """When time alone will end it."""

    @property
    @abstractmethod
    def last_change(self) -> datetime: ...

    @property
    @abstractmethod
    def contents(self) -> list[str]:
        """The ids of what it keeps in the store beside itself."""

    @abstractmethod
    def allowed(self, party: str) -> list[str]:
        """The acts that the party may make now."""

    @abstractmethod
    def shown_to(self, party: str) -> bool: ...

    @abstractmethod
    def folders(self) -> dict[str, bool]:
        """The listings that it can be in, and whether it is in each now."""

    def past_folders(self) -> list[str]:
        """Listings that may still name it, though it no longer belongs there."""
        return []

    @abstractmethod
    def _begin(self, now: datetime) -> None: ...

    @abstractmethod
    def _apply(self, act: Act, now: datetime) -> None: ...

    @abstractmethod
    def _standing(self, party: str) -> str:
        """Why the party's acts are what they are, as a sentence."""

    def begin(self, now: datetime) -> None:
        self.created_at, self.revision = now, 1
        self._begin(now)

    def ignores(self, act: Act) -> bool:
        return act.key in self.keys or (act.by == SYSTEM and self.ended)

    def check(self, party: str, name: str) -> None:
        if name not in (allowed := self.allowed(party)):
            raise Refused(
                f'"{party}" cannot {name} {self.id}. {self._standing(party)} '
                f"Allowed acts: {', '.join(allowed) or 'none'}."
            )

    def act(self, act: Act, now: datetime) -> None:
        """Raises `Refused` before it has changed anything."""
        if self.ignores(act):
            return
        if act.by != SYSTEM:
            self.check(act.by, act.name)
        self._apply(act, now)
        self.revision += 1
        self.keys = [*self.keys, act.key][-_KEYS_KEPT:]

    def pass_time(self, now: datetime) -> None:
        if self.due is not None and self.due <= now:
            self.act(Act(name="expire", by=SYSTEM, key="expire"), now)

    def _tell(
        self, chats: list[str], act: Act, text: str, facts: dict[str, Any], properties: dict[str, Any]
    ) -> None:
        """`text` is ours. What a party wrote goes in `facts`, where quoting keeps it from passing as ours."""
        if not (chats := [chat for chat in chats if chat != PERSON]):
            return
        shown = json.dumps({name: fact for name, fact in facts.items() if fact}, ensure_ascii=False)
        # Only what a person or a script did is free of the self-wake budget. An agent can cause the rest.
        role = "agent" if act.in_chat or act.by == SYSTEM else "system"
        self.outbox.append(
            PendingDelivery(
                to=chats,
                id=f"{self.id}-{digest(self.revision, text, shown)}",
                text=f"{text}\n{shown}",
                sender=Sender(role=role, name=f"{self.noun}s", id=act.by or None),
                properties=properties,
            )
        )
