"""Following an exchange until it ends or needs the page. Events say when to look at the store."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from ...protocol.prompts import Failure, Reply
from ...protocol.transcript import Entry
from ...store.chat import outcomes
from ...store.chat.transaction import ChatRow, read_row
from ...store.events import event_log
from ...store.store import Store
from ..callers import Caller
from .exchanges import Exchange, Said, Step, Transcript, exchange_of, id_for
from .needs import Need, Settled, waiting

# Before a stream ends on a need, the step's quick calls get this long to end, and its others to ask too.
_GRACE_SECONDS = 0.4
_NO_NEWS = ("tool_started", "tool_progress", "model_retry", "warning", "acted", "prompt_queued")


@dataclass(frozen=True)
class Ending:
    reply: Reply | None = None
    """Of the exchange's last turn. None if that waits for a need, or if the chat has had no turn."""
    needs: list[Need] = field(default_factory=list[Need])

    @property
    def is_aborted(self) -> bool:
        return self.reply is not None and self.reply.outcome in ("aborted", "withdrawn")

    @property
    def failure(self) -> Failure | None:
        if self.reply is None or self.reply.outcome == "completed" or self.is_aborted:
            return None
        return self.reply.error or Failure(kind=self.reply.outcome, message="The model declined to answer.")


@dataclass(frozen=True)
class Awaited:
    prompt_id: str
    said: Said
    rewinds: bool = False
    """It ends the running turn, whose needs thus no longer count."""


@dataclass(frozen=True)
class _Look:
    cursor: int
    exchange: Exchange | None = None
    open_turn: int | None = None
    ending: Ending | None = None
    is_behind: bool = False
    """A later exchange is to be followed next."""


class Follower:
    """Of a prompt's answer or, with none, of the latest exchange and any turn that is about to begin."""

    def __init__(
        self,
        store: Store,
        chat_id: str,
        caller: Caller,
        awaited: Awaited | None,
        settled: Settled | None = None,
    ) -> None:
        self.store, self._chat_id, self._caller = store, chat_id, caller
        self._awaited, self._settled = awaited, settled or Settled()
        self._transcript = Transcript()
        # A turn that the page has just let go on is shown to its end, before a prompt that waits behind it.
        self._turn = self._settled.turn
        self._turns_before: int | None = None

    async def follow(self) -> AsyncGenerator[Exchange | Ending]:
        """The exchange whenever it may have changed, and last how it ends."""
        look = await self._look()
        # Events up to the last look's cursor are in that look. Only a step in mid-stream has any after it.
        position, live = look.cursor, Step()
        async with aclosing(self.store.feed.follow(self._chat_id, position, live=True)) as events:
            while True:
                if shown := look.exchange:
                    yield replace(shown, steps=[*shown.steps, live]) if live.text or live.reasoning else shown
                if look.ending:
                    yield look.ending
                    return
                if not look.is_behind:
                    event = await anext(events)
                    if (position := event.cursor) <= look.cursor or event.type in _NO_NEWS:
                        continue
                    if event.type == "text_delta" or event.type == "thinking_delta":
                        if event.turn == look.open_turn:
                            live.text += event.text * (event.type == "text_delta")
                            live.reasoning += event.text * (event.type == "thinking_delta")
                        continue
                    if event.type == "reset":
                        live = Step()
                if (look := await self._look()).cursor >= position:
                    live = Step()

    async def _look(self) -> _Look:
        look = await self.store.read(self._read)
        if look.ending and look.ending.needs and not look.ending.reply:
            await asyncio.sleep(_GRACE_SECONDS)
            return await self.store.read(self._read)
        return look

    def _read(self, connection: Connection) -> _Look:
        if (row := read_row(connection, self._chat_id)) is None:
            ending = None if self._awaited and self._turns_before is None else Ending()
            return _Look(event_log.latest_cursor(connection, self._chat_id), ending=ending)
        self._turns_before = row.turns if self._turns_before is None else self._turns_before
        cursor = event_log.settled_cursor(connection, row)
        latest = self._transcript.last_exchange(connection, row.head)
        if self._turn is None and (look := self._find(connection, row, latest, cursor)):
            return look
        entries = self._entries(connection, row)
        exchange, turn = exchange_of(entries), self._number(entries[-1])
        is_latest = bool(latest) and latest[-1].id == entries[-1].id
        needs, is_settling = self._needs(connection, exchange) if is_latest else ([], False)
        # Only these end a running turn's stream, since a page responds to all that it is shown at once.
        blocking = [each for each in needs if each.blocks]
        if turn > row.turns and not blocking:
            return _Look(cursor, exchange, turn)
        goes_on = self._awaited is None and turn <= min(self._turns_before, row.turns)
        if (goes_on and not is_latest) or (
            self._awaited and not _has_prompt(entries, self._awaited.prompt_id)
        ):
            self._turn = None
            return _Look(cursor, exchange, is_behind=True)
        if turn > row.turns:
            return _Look(cursor, exchange, turn, Ending(needs=blocking))
        if goes_on and (row.state == "running" or is_settling):
            return _Look(cursor, exchange)
        ended = outcomes.turn(connection, row.id, turn)
        return _Look(cursor, exchange, ending=Ending(ended and ended.reply(), needs))

    def _needs(self, connection: Connection, exchange: Exchange) -> tuple[list[Need], bool]:
        """Those to show, and whether the chat has yet to take a response to any other."""
        every = waiting(connection, self._chat_id, exchange, self._caller)
        settled = self._settled.unless_rejected(connection, self._chat_id) if every else ()
        needs = [each for each in every if each.id not in settled]
        return needs, len(needs) < len(every)

    def _find(self, connection: Connection, row: ChatRow, latest: list[Entry], cursor: int) -> _Look | None:
        """Settle on a turn to follow, or else say how things stand while there is none."""
        if (awaited := self._awaited) is None:
            if not latest:
                return _Look(cursor, ending=None if row.state == "running" else Ending())
        elif not _has_prompt(latest, id := awaited.prompt_id):
            empty = Exchange(id_for(id), row.head, said=[awaited.said])
            if reply := outcomes.replies(connection, row.id, [id], row.turns).get(id):
                turn = outcomes.turn_of(connection, row.id, id)
                if turn is None or not _has_prompt(self._ending_with(connection, row, turn.number), id):
                    return _Look(cursor, empty, ending=Ending(reply))
                self._turn = turn.number
                return None
            # It is queued, and would stay so for no visible reason if the turn before it needs the person.
            is_held = latest and self._number(latest[-1]) > row.turns and not awaited.rewinds
            every = self._needs(connection, exchange_of(latest))[0] if is_held else []
            needs = [replace(each, call=None) for each in every if each.blocks and not each.is_for_page]
            return _Look(cursor, empty, ending=Ending(needs=needs)) if needs else _Look(cursor)
        self._turn = self._number(latest[-1])
        return None

    def _entries(self, connection: Connection, row: ChatRow) -> list[Entry]:
        """Those of the followed turn's exchange, with any later turns that have joined it."""
        assert self._turn is not None
        entries = self._ending_with(connection, row, self._turn)
        while entries[-1].id != row.head and self._turn <= row.turns:
            later = self._ending_with(connection, row, self._turn + 1)
            if len(later) <= len(entries) or later[0].id != entries[0].id:
                break
            if not any(each.id == later[-1].id for each in self._transcript.back_from(connection, row.head)):
                break  # A rewind has left that turn.
            entries, self._turn = later, self._turn + 1
        return entries

    def _ending_with(self, connection: Connection, row: ChatRow, turn: int) -> list[Entry]:
        head = row.head if turn > row.turns else outcomes.head_after(connection, row.id, turn)
        return self._transcript.last_exchange(connection, head)

    def _number(self, entry: Entry) -> int:
        """What a fork has inherited is its turn 0."""
        return entry.turn if entry.chat_id == self._chat_id else 0


def _has_prompt(entries: list[Entry], id: str) -> bool:
    return any(each.kind == "prompt" and each.prompt_id == id for each in entries)
