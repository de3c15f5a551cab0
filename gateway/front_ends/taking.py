"""Acting on a page's request. Of the history that it sends, only the person's latest messages are taken."""

import json
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any, TypeGuard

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
from .needs import Need, Response, Settled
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
    has_own_answer: bool = False
    """What follows it has an id that Wakeful gave."""
    regenerate: bool = False
    replaces: str | None = None
    """The id of the message that it is an edit of, which may be its own."""
    key: str | None = None
    """With it, a regeneration or an edit that is repeated runs once."""
    responses: list[Response] = field(default_factory=list[Response])
    tools: Any = None
    start: Any = None


@dataclass(frozen=True)
class _Stored:
    """What the store has of a message."""

    is_answered: bool
    had_turn: bool = False
    entry: PromptEntry | None = None
    turn_before: int | None = None
    """What to rewind to, for another message to take its place."""
    is_out_of_reach: bool = False
    """No rewind leads to just before it."""
    cursor: int = 0

    @property
    def is_new(self) -> bool:
        return not self.is_answered and self.entry is None


async def take(backend: Backend, caller: Caller, wish: Wish) -> tuple[Follower, bool]:
    """Returns what to follow, and whether that only adds to what the page has."""
    with checking("request"):
        for id in (wish.chat_id, *(each.id for each in wish.written), wish.replaces or "-", wish.key or "-"):
            ById(id=id)
        start = backend.permitted(caller, StartFieldsBody.model_validate(wish.start or {}).wire())
        offered = _offered(wish.tools)
    chat, store = caller.chat(backend.wakeful, wish.chat_id, **start), await backend.connection.store()
    settled = await _respond(store, chat, backend.signed(chat, caller), caller, wish)
    sender = _Sender(store, chat, caller, offered)
    for message in wish.written[:-1] if wish.is_last and not wish.regenerate else ():
        # A page keeps a message that was refused, and that must not have each later one refused too.
        with suppress(InvalidInput):
            if not message.names_own_files and (await sender.stored(message.id)).is_new:
                await sender.send(message, message.id)
    awaited = await sender.take(wish, settled) if wish.written else None
    is_new = (
        sender.sent == 1 and awaited is not None and not (awaited.rewinds or settled.ids or wish.regenerate)
    )
    return Follower(store, chat.id, caller, awaited, settled), is_new


def _offered(tools: Any) -> Json:
    if json_size(tools) > _TOOLS_BYTES or len(listed := _TOOLS.validate_python(tools or [])) > _MOST_TOOLS:
        raise ValueError(f"a page offers at most {_MOST_TOOLS} tools, in {_TOOLS_BYTES:,} bytes")
    return {OFFERED: [each.model_dump() for each in listed]} if listed else {}


async def _respond(store: Store, chat: Chat, signed: Chat, caller: Caller, wish: Wish) -> Settled:
    def read(connection: Connection) -> tuple[list[Need], Settled]:
        row = read_row(connection, chat.id)
        if row is None or not (latest := Transcript().last_exchange(connection, row.head)):
            return [], Settled()
        running = latest[-1].turn if latest[-1].chat_id == chat.id and latest[-1].turn > row.turns else None
        return needs.waiting(connection, chat.id, exchange_of(latest), caller), Settled(
            (), row.cursor, running
        )

    waiting, before = await store.read(read) if wish.responses else ([], Settled())
    by_id, ids = {each.to: each for each in wish.responses}, list[str]()
    for need in waiting:
        response = by_id.get(need.call.id if need.call and need.is_for_page else need.id)
        # Likewise, it keeps a response that was refused.
        with suppress(InvalidInput) if wish.is_last and wish.written else nullcontext():
            if response and await needs.settle(chat, signed, caller, need, response):
                ids.append(need.id)
    return replace(before, ids=ids) if ids else Settled()


class _Sender:
    def __init__(self, store: Store, chat: Chat, caller: Caller, properties: Json) -> None:
        self._store, self._chat, self._caller, self._properties = store, chat, caller, properties
        self.sent = 0

    async def take(self, wish: Wish, settled: Settled) -> Awaited | None:
        """The prompt whose answer the page waits for. None if it only follows the chat."""
        message = wish.written[-1]
        said, is_edit = Said(message.id, message.text, []), wish.replaces == message.id
        known = await self.stored(message.id, thorough=wish.regenerate or is_edit or not wish.is_last)
        if not wish.is_last:
            # It was sent, or is history from elsewhere. It may be queued behind what was just responded to.
            is_queued = known.is_new and settled.turn is not None and wish.has_own_answer
            return Awaited(message.id, said) if is_queued else None
        if known.is_new:
            old = await self.stored(wish.replaces, thorough=True) if wish.replaces and not is_edit else None
            await self.send(message, message.id, old)
            return Awaited(message.id, said, rewinds=old is not None)
        digest = (
            await self._digest(message.text, await message.file_keys()) if wish.regenerate or is_edit else ""
        )
        is_changed = is_edit and not (known.entry and note_of(known.entry).get("digest") == digest)
        if not (wish.regenerate or is_changed):
            if known.entry is None:
                return None if known.had_turn else Awaited(message.id, said)
            return (
                Awaited(known.entry.prompt_id or "", said) if known.entry.chat_id == self._chat.id else None
            )
        # A prompt's id runs only once, so each version has its own.
        basis = wish.key or (known.entry.id if known.entry else known.cursor)
        id = f"{message.id[:150]}~{await self._digest(digest, [str(basis)])}"
        if (await self.stored(id)).is_answered:
            return Awaited(id, said) if known.entry is None or known.entry.prompt_id == id else None
        await self.send(message, id, known)
        return Awaited(id, said, rewinds=known.turn_before is not None)

    async def send(self, message: Written, id: str, in_place_of: _Stored | None = None) -> None:
        if in_place_of and in_place_of.is_out_of_reach:
            why = "That message joined a running turn, precedes a fork, or is too far back. Rewind the chat."
            raise Refusal(409, "out_of_reach", why)
        content = await message.content(self._chat)
        note = {
            MESSAGE: {"id": message.id, "digest": await self._digest(message.text, await message.file_keys())}
        }
        rewind_to = in_place_of and in_place_of.turn_before
        await self._chat.send(
            content,
            rewind_to=rewind_to,
            id=id,
            sender=self._caller.sender,
            properties=note | self._properties,
        )
        self.sent += 1

    async def _digest(self, text: str, files: list[str]) -> str:
        """Keyed, or it would confirm a guess at what a gate has taken out."""
        return await self._store.read(lambda c: SECRETS[c.dialect].hash(json.dumps([scrub(text), files]), 8))

    async def stored(self, id: str, *, thorough: bool = False) -> _Stored:
        return await self._store.read(lambda connection: _stored(connection, self._chat.id, id, thorough))


def _stored(connection: Connection, chat_id: str, id: str, thorough: bool) -> _Stored:
    if (row := read_row(connection, chat_id)) is None:
        return _Stored(False)
    answered_at = outcomes.turns_at(connection, chat_id, id)
    had_turn = answered_at is not None and outcomes.turn_of(connection, chat_id, id) is not None
    known = _Stored(answered_at is not None, had_turn, cursor=row.cursor)
    walk, path = Transcript().back_from(connection, row.head), list[Entry]()

    def number(entry: Entry | None) -> int:
        return entry.turn if entry and entry.chat_id == chat_id else 0

    for entry in islice(walk, MOST_ENTRIES if thorough or known.is_answered else _NEAR_THE_HEAD):
        if _is_persons(entry) and said_in(entry).id == id:
            earlier, joined = next(walk, None), False
            while earlier and (earlier.chat_id, earlier.turn) == (entry.chat_id, entry.turn):
                earlier, joined = next(walk, None), joined or earlier.kind == "answer" or _is_persons(earlier)
            is_lost = joined or entry.chat_id != chat_id
            return replace(known, entry=entry, turn_before=number(earlier), is_out_of_reach=is_lost)
        path.append(entry)
    is_cut = bool(path and path[-1].parent)
    if answered_at is None or had_turn:
        return replace(known, is_out_of_reach=had_turn and is_cut)
    # It was blocked or withdrawn, so it has no entry, and its place is where the chat then stood.
    before = next((each for each in path if number(each) <= answered_at), None)
    if not path or before is path[0]:
        return known
    return replace(known, turn_before=number(before), is_out_of_reach=before is None and is_cut)


def _is_persons(entry: Entry) -> TypeGuard[PromptEntry]:
    return entry.kind == "prompt" and entry.cause == "prompt"


def last_said(roles: list[str]) -> slice:
    """Where the person's last run of messages is, among roles that go from the newest."""
    after = len([*takewhile(lambda role: role != "user", roles)])
    own = takewhile(lambda role: role == "user", roles[after : after + MOST_UNANSWERED])
    return slice(after, after + len([*own]))
