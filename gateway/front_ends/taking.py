"""Acting on a page's request. Of the history that it sends, only the person's latest messages are taken."""

import json
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import Connection

from ...client import Chat, InvalidInput
from ...client.errors import checking
from ...protocol.controls import ById
from ...protocol.transcript import Entry, PromptEntry
from ...protocol.wire import Json, Name, json_size, scrub
from ...skills.pages import OFFERED
from ...store.chat import outcomes
from ...store.chat.transaction import read_row
from ...store.sql.columns import SECRETS
from ...store.store import Store
from ..backend import Backend
from ..bodies import StartFieldsBody
from ..callers import Caller
from ..problems import Refusal
from . import needs
from .exchanges import MESSAGE, MOST_ENTRIES, Said, Transcript, exchange_of, note_of, said_in
from .following import Awaited, Follower
from .needs import Response
from .written import Written

MOST_UNANSWERED = 10
_MOST_TOOLS = 64
_TOOLS_BYTES = 100_000
# A message that is new to the chat is not in the transcript, unless its turn has only just begun.
_NEAR_THE_HEAD = 10


class PageTool(BaseModel):
    name: Name
    description: str = ""
    parameters: Json | None = None


_TOOLS = TypeAdapter(list[PageTool])


@dataclass(frozen=True, kw_only=True)
class Wish:
    """A request, in terms that both protocols share."""

    chat_id: str
    written: list[Written]
    """The last message of the person's, after any of theirs that come right before it."""
    is_last: bool
    """Nothing of the agent's follows it."""
    is_edited: bool | None = None
    """None leaves that to a comparison with the stored message."""
    regenerate: bool = False
    replaces: str | None = None
    key: str | None = None
    """With it, a regeneration that is repeated runs once."""
    responses: list[Response] = field(default_factory=list[Response])
    tools: Any = None
    start: Any = None


@dataclass(frozen=True)
class _Stored:
    """What the store has of a message."""

    is_answered: bool
    entry: PromptEntry | None = None
    turn_before: int | None = None
    is_out_of_reach: bool = False
    """It lies beyond what a rewind reaches, or beyond what is read."""
    cursor: int = 0


async def take(backend: Backend, caller: Caller, wish: Wish) -> tuple[Follower, bool]:
    """Returns what to follow, and whether that only adds to what the page has."""
    with checking("request"):
        for id in (wish.chat_id, *(each.id for each in wish.written), wish.replaces or "-", wish.key or "-"):
            ById(id=id)
        start = backend.permitted(caller, StartFieldsBody.model_validate(wish.start or {}).wire())
        offered = _offered(wish.tools)
    chat, store = caller.chat(backend.wakeful, wish.chat_id, **start), await backend.connection.store()
    settled = await _respond(store, chat, backend.signed(chat, caller), caller, wish.responses)
    sender = _Sender(store, chat, caller, offered)
    for message in wish.written[:-1] if wish.is_last and not wish.regenerate else ():
        if not (known := await sender.stored(message.id)).is_answered and known.entry is None:
            await sender.send(message, message.id)
    awaited = await sender.take(wish) if wish.written else None
    is_new = sender.sent == 1 and awaited is not None and not (awaited.rewinds or settled or wish.regenerate)
    return Follower(store, chat.id, caller, awaited, settled), is_new and wish.is_last


def _offered(tools: Any) -> Json:
    if json_size(tools) > _TOOLS_BYTES or len(listed := _TOOLS.validate_python(tools or [])) > _MOST_TOOLS:
        raise ValueError(f"a page offers at most {_MOST_TOOLS} tools, in {_TOOLS_BYTES:,} bytes")
    return {OFFERED: [each.model_dump() for each in listed]} if listed else {}


async def _respond(
    store: Store, chat: Chat, signed: Chat, caller: Caller, responses: list[Response]
) -> list[str]:
    """Returns the ids of the needs that were responded to."""

    def read(connection: Connection) -> list[needs.Need]:
        row = read_row(connection, chat.id)
        latest = Transcript().last_exchange(connection, row and row.head)
        return needs.waiting(connection, chat.id, exchange_of(latest), caller) if latest else []

    by_id, settled = {each.to: each for each in responses}, list[str]()
    for need in await store.read(read) if responses else ():
        response = by_id.get(need.call.id if need.call and need.is_for_page else need.id)
        if response and await needs.settle(chat, signed, caller, need, response):
            settled.append(need.id)
    return settled


class _Sender:
    def __init__(self, store: Store, chat: Chat, caller: Caller, properties: Json) -> None:
        self._store, self._chat, self._caller, self._properties = store, chat, caller, properties
        self.sent = 0

    async def take(self, wish: Wish) -> Awaited | None:
        """The prompt whose answer the page waits for. None if it only follows the chat."""
        message = wish.written[-1]
        said = Said(message.id, message.text, [])
        known = await self.stored(
            message.id, thorough=wish.regenerate or bool(wish.is_edited) or not wish.is_last
        )
        if not known.is_answered and known.entry is None:
            old = await self.stored(wish.replaces, thorough=True) if wish.replaces else None
            await self.send(message, message.id, old)
            return Awaited(message.id, said, rewinds=old is not None)
        if not wish.is_last:
            return None
        digest = await self._digest(message.text, (await message.read(self._chat))[1])
        if not (wish.regenerate or await self._is_edited(wish, known.entry, digest)):
            if known.entry and known.entry.chat_id != self._chat.id:
                return None
            return Awaited((known.entry and known.entry.prompt_id) or message.id, said)
        # A prompt's id runs only once, so each version has its own.
        basis = (wish.regenerate and wish.key) or (known.entry.id if known.entry else known.cursor)
        id = f"{message.id[:150]}~{await self._digest(digest, [str(basis)])}"
        if not (await self.stored(id)).is_answered:
            await self.send(message, id, known)
        return Awaited(id, said, rewinds=True)

    async def _is_edited(self, wish: Wish, entry: PromptEntry | None, digest: str) -> bool:
        if entry is None or wish.is_edited is False:
            return bool(wish.is_edited)
        # A gate may have rewritten it, and a page has either what it sent or what history gave it.
        said = said_in(entry)
        return digest not in (
            note_of(entry).get("digest"),
            await self._digest(said.text, [f.sha256 for f in said.files]),
        )

    async def send(self, message: Written, id: str, in_place_of: _Stored | None = None) -> None:
        if in_place_of and in_place_of.is_out_of_reach:
            why = (
                "That message is from before this chat was forked, or too far back. Fork or rewind the chat."
            )
            raise Refusal(409, "out_of_reach", why)
        content, files = await message.read(self._chat)
        if not message.text.strip() and not files:
            raise InvalidInput("The message is empty. Give it some text or a file.")
        note = {MESSAGE: {"id": message.id, "digest": await self._digest(message.text, files)}}
        after_turn = in_place_of and in_place_of.turn_before
        await self._chat.send(
            content,
            after_turn=after_turn,
            id=id,
            sender=self._caller.sender,
            properties=note | self._properties,
        )
        self.sent += 1

    async def _digest(self, text: str, files: list[str]) -> str:
        """Keyed, or it would confirm a guess at what a gate has taken out."""
        return await self._store.read(lambda c: SECRETS[c.dialect].hash(json.dumps([scrub(text), files]), 8))

    async def stored(self, id: str, *, thorough: bool = False) -> _Stored:
        chat_id = self._chat.id

        def read(connection: Connection) -> _Stored:
            if (row := read_row(connection, chat_id)) is None:
                return _Stored(False)
            is_answered = bool(outcomes.replies(connection, chat_id, [id]))
            walk, last = Transcript().back_from(connection, row.head), None
            for last in islice(walk, MOST_ENTRIES if thorough or is_answered else _NEAR_THE_HEAD):
                if last.kind == "prompt" and last.cause == "prompt" and said_in(last).id == id:
                    earlier = next((each for each in walk if not _same_turn(each, last)), None)
                    before = earlier.turn if earlier and earlier.chat_id == chat_id else 0
                    return _Stored(is_answered, last, before, last.chat_id != chat_id, row.cursor)
            had_turn = outcomes.turn_of(connection, chat_id, id) is not None
            return _Stored(
                is_answered, is_out_of_reach=had_turn and bool(last and last.parent), cursor=row.cursor
            )

        return await self._store.read(read)


def _same_turn(one: Entry, other: Entry) -> bool:
    return (one.chat_id, one.turn) == (other.chat_id, other.turn)
