"""Runs a copy of a chat into the future."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, select

from ..agents import Agent
from ..client import Chat
from ..client.arguments import Content, SettingFields, StartFields, to_change, to_prompt
from ..client.connection import Connection as Live
from ..client.errors import InvalidInput, checking
from ..client.lookups import settings_of
from ..protocol import zones
from ..protocol.start import Start
from ..protocol.status import SETTLED_BY_A_PERSON
from ..protocol.transcript import Entry
from ..store.chat import entries
from ..store.sql.tables import chats
from ..testing.harnesses import Harness
from . import copies
from .guard import MAX_COST, Guard
from .pacing import Pacing
from .recordings import LatestResults
from .reports import RaisedAttention, Rehearsal, RehearsedTurn, Unfinished
from .scenarios import Cue, at_rest, play, read_scenario, to_span
from .snapshots import Snapshot, disarm, snapshots_of
from .stage import OnProgress, Stage, begin, events_of
from .turns import turns_in, written_by

_NEW_CHAT = "rehearsal"
# The clock stands still while a real model answers.
_PATIENCE = 600


async def rehearse(
    agents: Agent | Sequence[Agent],
    chat: Chat | None = None,
    *,
    duration: str | float | timedelta,
    prompt: Content | None = None,
    scenario: str | Path | None = None,
    chat_settings: StartFields | None = None,
    stand_ins: Mapping[str, Any] | None = None,
    max_cost: float = MAX_COST,
    on_progress: OnProgress | None = None,
    stop: asyncio.Event | None = None,
    **options: Any,
) -> Rehearsal:
    """Run a copy of a chat, or a new chat, into the future on a clock that skips. The live chat is only read.

    Args:
        chat: The live chat to copy. Without one, `prompt` or `scenario` starts a new chat.
        duration: How far ahead to run: seconds, a timedelta, or text such as "30d".
        prompt: A prompt to send as the rehearsal begins.
        scenario: The lines of a scenario, or the `Path` of a file of them.
        chat_settings: What a new chat starts with, or what is changed on the copy.
        stand_ins: Results to use in place of running tools, by the tool's name. Each is a value, or a
            function of any of the call's arguments and `ctx`.
        max_cost: The dollars to spend, after which no further request is made.
        on_progress: A function that is given how much is done, from 0 to 1, and the dollars spent.
        stop: An event that you can set to end the rehearsal early.
        options: Arguments for `harness`, such as `model`, `deps`, `settings` and `workflows`.

    Raises:
        Unfinished: It ended early. The error has the partial report.
    """
    try:
        span = to_span(duration)
    except ValueError as error:
        raise InvalidInput(f"The rehearsal's length: {error}.") from None
    cues = read_scenario(scenario)
    if chat is None and prompt is None and not cues:
        raise InvalidInput("Give a chat to copy, or a prompt or a scenario with which to start a new one.")
    run = _Run(Stage(agents, Guard(stand_ins or {}, max_cost), options), chat_settings or {})
    first = None if prompt is None else to_prompt(prompt, {})
    live = chat and await run.read(chat)
    async with run.stage.copy_of(live, run.ids_to_copy):
        await run.stage.store.database.write(run.prepare)
        latest = max((each.at for each in run.snapshots), default=None)
        async with run.stage.running(latest, patience=_PATIENCE, interceptors=[run.pacing]) as h:
            start = await h.now()

            async def done() -> float:
                return (await h.now() - start) / span if span else 0

            work = run.act(h, first, run.in_order(cues, start, start + span), start + span)
            stopped = await run.stage.supervise(work, done, on_progress, stop)
        turns, attention = await run.stage.store.read(run.what_happened)
        report = Rehearsal(
            chat_id=run.id,
            start=start,
            end=start + span * (1 if stopped is None else run.stage.done),
            turns=turns,
            attention=attention,
            usage=run.stage.guard.usage,
            notes=await run.stage.notes(),
            stopped=stopped,
        )
    if stopped is not None:
        raise Unfinished(report)
    return report


class _Run:
    def __init__(self, stage: Stage, fields: StartFields) -> None:
        self.stage = stage
        self.id = _NEW_CHAT
        self.snapshots: list[Snapshot] = []
        self.pacing = Pacing()
        with checking("settings"):
            Start.model_validate(fields)
        self._fields = fields
        self._is_copy = False
        self._tz = fields.get("tz")
        self._copied: dict[str, int] = {}
        """How many entries each chat had written when it was copied."""
        self._open_turns: dict[str, list[Entry]] = {}
        """What the report needs of the turns that were running then."""
        if (agent := fields.get("agent")) is not None:
            stage.check_serves(self.id, agent)

    @property
    def ids_to_copy(self) -> list[str]:
        below = (id for each in self.snapshots for id in (each.state.id, *each.unread_delegations))
        return list(dict.fromkeys([self.id, *below]))

    async def read(self, chat: Chat) -> Live:
        live, guard = chat._connection, self.stage.guard  # pyright: ignore[reportPrivateUsage]
        to_change(cast(SettingFields, self._fields))
        store = await live.store_of(chat.id)
        # History is read first, so the store has all that it refers to.
        self.snapshots = await snapshots_of(live.temporal, chat.id)
        settings = await store.read(lambda connection: settings_of(connection, chat.id))
        self.stage.check_serves(chat.id, settings.agent)
        self.id, self._is_copy, self._tz = chat.id, True, self._fields.get("tz", settings.tz)
        guard.latest = await store.read(self._latest_results)
        copied = {each.state.id for each in self.snapshots}
        if not copied:
            guard.note("The chat has closed, so it has no alarms. A prompt takes up its transcript again.")
        elif self.snapshots[0].state.paused:
            guard.note('The chat is paused. The scenario\'s line "0 resume" lifts that.')
        for job in (job for each in self.snapshots for job in each.state.jobs.running.values()):
            if job.has_workflow and job.job.id not in copied:
                guard.note(
                    f"Job {job.job.id} cannot be copied, so the copy is told that its outcome is unknown."
                )
            elif job.held is not None:
                guard.note(
                    f'A call of "{job.job.name}" from turn {job.turn} awaits approval, and is not listed.'
                )
        return live

    def _latest_results(self, connection: Connection) -> LatestResults:
        below = select(chats.c.id).where(chats.c.root == self.id, chats.c.id != self.id)
        ids = [*connection.scalars(below.order_by(chats.c.created_at))]
        ids += reversed(copies.with_sources(connection, [self.id]))
        return LatestResults(entry for id in ids for entry in written_by(connection, id))

    def prepare(self, connection: Connection) -> None:
        self._copied = {
            row.id: row.appended for row in connection.execute(select(chats.c.id, chats.c.appended))
        }
        for state in (each.state for each in self.snapshots):
            disarm(connection, state)
            copies.go_back_to(connection, state)
            state.needs.unwritten, state.outbox.announced = True, None
            if state.turn is None:
                continue
            own = entries.of_turn(connection, state.head, state.id, state.turn.ref.number)
            self._open_turns[state.id] = [
                entry for entry in own if entry.kind == "prompt" or entry.id == state.head
            ]
            for call in state.turn.calls:
                denied = call.report.verdict is not None and not call.report.verdict.approve
                if call.phase in ("done", "waiting") and not (denied or call.report.unapproved):
                    self.stage.guard.sources[call.call.key] = "recorded"

    def in_order(self, cues: list[Cue], start: datetime, end: datetime) -> list[tuple[datetime, Cue]]:
        zone = zones.zone(self._tz) if self._tz else UTC
        timed = sorted(((cue.at(start, zone), cue) for cue in cues), key=lambda each: each[0])
        if timed and timed[0][0] < start:
            began = f"{start.astimezone(zone):%Y-%m-%d %H:%M %Z}"
            raise InvalidInput(f"Line {timed[0][1].line} of the scenario is before the start, {began}.")
        if late := [cue for at, cue in timed if at > end]:
            self.stage.guard.note(
                f"The scenario from line {late[0].line} on is past the end, and was not played."
            )
        return timed[: len(timed) - len(late)]

    async def act(
        self, h: Harness, prompt: Content | None, cues: list[tuple[datetime, Cue]], end: datetime
    ) -> None:
        chat = await self._set_up(h)
        self.pacing.begin(h.settings.retry_delay)
        if prompt is not None:
            await chat.send(prompt)
        for at, cue in cues:
            await _go_to(h, at)
            if amiss := await play(cue, h.client, chat.id):
                self.stage.guard.note(f"Line {cue.line} of the scenario did nothing: {amiss}.")
        await _go_to(h, end)
        await at_rest(h.client, chat.id)

    async def _set_up(self, h: Harness) -> Chat:
        if not self._is_copy:
            return h.chat(self.id, **self._fields)
        chat = h.chat(self.id)
        for snapshot in self.snapshots:
            await begin(h, snapshot.state)
        if self._fields:
            await chat.configure(**cast(SettingFields, self._fields))
        for snapshot in self.snapshots:
            for name, args in snapshot.signals:
                await h.client.temporal.get_workflow_handle(snapshot.state.id).signal(name, args=args)
        return chat

    def what_happened(self, connection: Connection) -> tuple[list[RehearsedTurn], list[RaisedAttention]]:
        turns: list[RehearsedTurn] = []
        for id in connection.scalars(select(chats.c.id).order_by(chats.c.created_at)).all():
            written = [*self._open_turns.get(id, ()), *written_by(connection, id, self._copied.get(id, 0))]
            turns += turns_in(connection, written, self.stage.guard.sources)
        attention = [
            RaisedAttention(chat_id=id, **dict(event.attention))
            for id, event in events_of(connection, "attention_raised")
            if event.type == "attention_raised"
            and (id == self.id or event.attention.kind not in SETTLED_BY_A_PERSON)
        ]
        return sorted(turns, key=lambda turn: turn.at), sorted(attention, key=lambda each: each.since)


async def _go_to(h: Harness, time: datetime) -> None:
    if (ahead := time - await h.now()) > timedelta(0):
        await h.advance(ahead)
