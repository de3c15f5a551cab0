"""A step's transactions. Each checks that its attempt is the newest, and saves its progress for a retry."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar

from ...protocol.content import text_block
from ...protocol.effects import EndTurn
from ...protocol.events import Compacted, Event, Reset, StepEnded, StepStarted, TextDelta, Warned
from ...protocol.files import File
from ...protocol.prompts import Failure, Usage
from ...protocol.transcript import AnswerEntry, Entry, Turn, files_of
from ...protocol.wire import Json
from ...protocol.work import Call, CallResult, StepRequest, StepResult, TurnRef, call_key
from ...store.chat import chats, entries, work
from ...store.chat.blobs import Blob
from ...store.chat.transaction import ChatTransaction
from ...store.errors import StoreError, Superseded
from ...store.events import event_log
from ..attempts import attempt_in_run, log
from ..request.window import ContextWindow
from ..runtime.cache import Profile
from ..runtime.caps import Caps
from ..runtime.runtime import Runtime
from ..runtime.streaming import Stream
from ..store_ops import attention
from ..store_ops.open import policy_of
from ..store_ops.record import leaves_deliveries, record_pending, record_turn
from ..tools.long_results import page_chars
from ..tools.results import ended_event
from ..user_code.unit_of_work import UnitOfWork
from . import inputs
from .answer import Ending
from .inputs import Arrivals, Progress

T = TypeVar("T")


class StepWriter:
    progress: Progress
    window: ContextWindow

    def __init__(self, runtime: Runtime, request: StepRequest, profile: Profile) -> None:
        self._runtime = runtime
        self._request = request
        self._settings = profile.settings
        self._loaded = loaded = runtime.registry.agents.get(profile.settings.agent or "")
        self._attempt = attempt_in_run(request, sealing=request.stop is not None)
        self._page = page_chars(runtime, profile.settings)
        self._arrivals: Arrivals | None = None
        self._admitted: list[Entry] | None = None
        self._refusal: Failure | None = None
        self._needs_reset = self._writing = False
        self._replacement = ""
        self.is_capped = False
        self.unit = loaded and UnitOfWork(runtime, loaded, request.chat, profile, request.turn.number)
        self.stream = Stream(runtime.streams, request.chat, self._attempt)
        self.unsaved_setup: Blob | None = None

    @property
    def turn(self) -> TurnRef:
        return self.progress.turn

    @property
    def _is_gated(self) -> bool:
        return self.unit is None or any(skill.gate for skill in self.unit.skills)

    async def begin(self) -> StepResult | None:
        """Admit the inputs, unless an earlier attempt has. Returns a result if there is no more to do."""
        request, cache, store = self._request, self._runtime.cache, self._runtime.store
        self.window = await cache.window(request.chat.id, request.head)
        result = await store.write(request.chat, self._claim)
        if result is None and (arrivals := self._arrivals) is not None:
            await inputs.read_files(arrivals)
            if self.unit is not None and self._is_gated:
                await inputs.pass_gates(self.unit, request, arrivals)
                await inputs.read_files(arrivals)  # A gate may have changed a file, or added one.
            result = await store.write(request.chat, lambda tx: self._admit(tx, arrivals))
            if self.unit is not None:
                self.unit.committed()
        if result is not None:
            return result
        await self._extend(self._admitted)
        if self.unit is not None:
            self.unit.spending.step = self.turn.step
        if request.stop is not None:
            text = await cache.blob(request.chat.id, request.stop.text.ref) if request.stop.text else ""
            new: list[Entry] = [AnswerEntry(content=[text_block(text)])] if text.strip() else []
            return await self.end(Ending(request.stop.outcome, text, error=request.stop.error), new)
        return await self.end(Ending("failed", error=self._refusal)) if self._refusal else None

    def _claim(self, tx: ChatTransaction) -> StepResult | None:
        request = self._request
        caps = self._runtime.caps.read(
            tx.connection, self._runtime.registry, tx.row, request.chat, self._settings
        )
        if held := self._held(tx, caps):
            return held
        claim = self._attempt.claim(tx)
        ids = [input.id for input in request.inputs if input.kind == "prompt"]
        earlier = record_pending(tx, self._loaded, request.events, request.turn.number - 1, ids)
        if claim.result is not None:
            saved = StepResult.model_validate(claim.result | {"state": tx.row.state})
            saved.deliveries_wait = saved.deliveries_wait or leaves_deliveries(self._loaded, request.events)
            return saved
        tx.announce("running")
        attention.end_silence(self._runtime, tx)
        self._refusal, self.is_capped = self._objection(caps), caps.any_on_money
        if claim.progress is not None:
            self.progress = Progress.model_validate(claim.progress)
            if request.stop is None and self.progress.open:
                self._reset(tx)
            return None
        arrivals = inputs.arrive(tx, request, earlier)
        arrivals.unchecked = self._is_gated and (self.unit is None or request.stop is not None)
        if self.unit is None:
            for ended in arrivals.answered:
                inputs.withhold(ended, "The agent's gate could not be run.")
        # A prompt of a turn that is ending has an outcome to say so. An answer has none, and so goes in.
        needs_gate = self._is_gated and (arrivals.answered or (arrivals.prompts and not arrivals.unchecked))
        if arrivals.has_files or (self.unit is not None and needs_gate):
            self._arrivals = arrivals
            return None
        return self._admit(tx, arrivals)

    def _held(self, tx: ChatTransaction, caps: Caps) -> StepResult | None:
        """Past a cap on money, a step does nothing. One that has begun has taken inputs, so it goes on."""
        request, unit = self._request, self.unit
        if unit is None or request.stop is not None or not request.may_hold:
            return None
        hold = caps.hold(tx.connection, unit.spending.now)
        if hold is None or work.has_begun(tx, self._attempt.key):
            return None
        hooks = unit.loaded.hook_kinds(self._settings)
        return StepResult(hold=hold, head=request.head, turn=request.turn, hooks=hooks, state=tx.row.state)

    def _objection(self, caps: Caps) -> Failure | None:
        if self._loaded is None or self.unit is None:
            return self._runtime.registry.unknown(self._settings.agent, self._runtime.settings.task_queue)
        most = self._settings.max_steps or self._loaded.agent.limits.max_steps
        if self._request.turn.step >= most:
            message = f"The turn took its max_steps of {most}. Send `resume`, or raise it with `configure`."
            return Failure(kind="max_steps", message=message)
        return (
            self._loaded.objection_to(self._settings)
            or caps.out_of_tokens()
            or caps.unpriced(self._loaded, self._settings.model, self.unit.spending.now)
        )

    def _admit(self, tx: ChatTransaction, arrivals: Arrivals) -> StepResult | None:
        request = self._request
        if inputs.lead_is_gone(request, arrivals):
            self.progress = inputs.skip(tx, request, arrivals)
            self._commit_unit(tx)
            return self._conclude(tx, skipped=True)
        self.progress, self._admitted = inputs.admit(
            tx, request, self.window, arrivals, self._page, self._settings.tz
        )
        # A step that only ends its turn still takes jobs' results, and no other event would say so.
        takes_results = request.turn.step > 0 and inputs.job_ids(request)
        if takes_results or (request.stop is None and self._refusal is None):
            started = StepStarted(
                turn=self.turn.number,
                step=self.turn.step,
                prompt_ids=[*arrivals.prompts],
                job_ids=inputs.job_ids(request),
            )
            self.progress.cursor, self.progress.open = tx.emit(started), True
        # What the gate changed counts as older than the prompts that it let in.
        self._commit_unit(tx, tx.now - timedelta(milliseconds=1))
        self._attempt.save_progress(tx, self.progress.wire())
        return None

    def _commit_unit(self, tx: ChatTransaction, at: datetime | None = None) -> None:
        if self.unsaved_setup is not None:
            self.unsaved_setup.put(tx.connection)
        if self.unit is None:
            return
        if self.unit.usage.total_tokens:
            self.turn.usage = self.unit.usage + (self.turn.usage or Usage())
        effects, refusal = self.unit.commit(tx, at)
        self.progress.effects += effects
        if refusal is not None:
            tx.emit(Warned(message=refusal))

    def _reset(self, tx: ChatTransaction) -> None:
        event_log.delete_deltas(tx, self.progress.cursor)
        tx.emit(Reset(turn=self.turn.number, step=self.turn.step))

    async def _extend(self, new: Sequence[Entry] | None) -> None:
        """Bring the window up to the head. With None, an earlier attempt wrote the new entries."""
        if new is None or any(entry.kind == "summary" for entry in new):
            window = await self._runtime.cache.window(self._request.chat.id, self.progress.head)
            self.window = window.seen_by(self.window.model)
        else:
            self.window = self.window.extended(list(new), self.progress.head)
            self._runtime.cache.keep_window(self._request.chat.id, self.window)

    async def restart_stream(self) -> None:
        """Forget the deltas of a request that has failed."""
        await self.replace_stream("")
        if self._needs_reset:
            await self.save([])

    async def replace_stream(self, text: str) -> None:
        """Have the step's end take its deltas back, and give this text. Nothing is saved before then."""
        await self.stream.close()
        self._needs_reset |= self.stream.has_written
        self.stream = Stream(self._runtime.streams, self._request.chat, self._attempt)
        self._replacement = text

    async def _write(self, new: Sequence[Entry], change: Callable[[ChatTransaction], T]) -> T:
        def write(tx: ChatTransaction) -> T:
            if self._needs_reset:
                self._reset(tx)
            self.progress.head = entries.append(tx, self.progress.head, self.turn.number, list(new))
            return change(tx)

        self._writing = True
        result = await self._runtime.store.write(self._request.chat, write)
        self._needs_reset = self._writing = False
        if self.unit is not None:
            self.unit.committed()
            self.unit.head = self.progress.head
        if self.unsaved_setup is not None:
            self._runtime.cache.keep_blob(self.unsaved_setup)
            self.unsaved_setup = None
        await self._extend(new)
        return result

    async def save(self, new: Sequence[Entry], event: Event | None = None) -> None:
        """Append entries and save the step's progress, without ending the step."""

        def change(tx: ChatTransaction) -> None:
            self._commit_unit(tx)
            for summary in (entry for entry in new if entry.kind == "summary"):
                displaced = len(self.window.entries) - len(summary.tail)
                tx.emit(Compacted(turn=self.turn.number, step=self.turn.step, entries=displaced))
            if event is not None:
                tx.emit(event)
            self._attempt.save_progress(tx, self.progress.wire())

        await self._write(new, change)

    async def save_usage(self) -> None:
        """Count the tokens of a cancelled step. A write that was under way may have counted them already."""
        if self.unit is not None and self.unit.usage.total_tokens and not self._writing:
            with suppress(StoreError, Superseded):
                await self.save([])

    async def go_on(
        self, new: list[Entry], answer: AnswerEntry, calls: list[Call], errors: dict[int, str]
    ) -> StepResult:
        """End the step but not the turn. `errors` are the results of calls that will not run, by index."""
        deltas = await self.stream.close()

        def change(tx: ChatTransaction) -> StepResult:
            self._end_step(tx, deltas, answer, "completed")
            for index, error in errors.items():
                key = call_key(answer.id, index)
                work.put_result(tx, key, CallResult(key=key, is_error=True).wire(), [text_block(error)])
                tx.emit(ended_event(answer.calls[index], [text_block(error)], True))
            return self._conclude(tx, calls=calls)

        return await self._write(new, change)

    async def pass_on(self) -> StepResult:
        """End the step with no answer, since a hook has handed the chat to another agent."""

        def change(tx: ChatTransaction) -> StepResult:
            self._end_step(tx, [], None, "completed")
            return self._conclude(tx)

        return await self._write([], change)

    async def end(
        self, ending: Ending, new: Sequence[Entry] = (), answer: AnswerEntry | None = None
    ) -> StepResult:
        deltas, new = await self.stream.close(), list(new)

        def change(tx: ChatTransaction) -> StepResult:
            text = ending.text
            if self.progress.open and ending.outcome == "aborted":
                text = event_log.streamed_text(tx, self.progress.cursor)
                if text.strip():
                    new.append(cut := AnswerEntry(content=[text_block(text)], cut=True))
                    self.progress.head = entries.append(tx, self.progress.head, self.turn.number, [cut])
            elif self.progress.open and self._request.stop is not None:
                self._reset(tx)
            if unsent := ending.text if answer is None else self._replacement:
                deltas.append(TextDelta(turn=self.turn.number, step=self.turn.step, text=unsent))
            self._end_step(tx, deltas, answer, "completed" if answer else ending.outcome)
            turn = self._ended_turn(ending, text)
            turn.files = self._shared(tx)
            left_out = self.progress.unchecked or any(entry.kind == "omission" for entry in new)
            put_off = None if left_out else _put_off(turn, self._request.may_put_off)
            settings = self.turn.began_with or self._request.chat.settings
            record_turn(tx, self._loaded, turn, settings=settings, lead=self.turn.lead)
            return self._conclude(tx, end=turn, put_off=put_off, left_out=left_out)

        result = await self._write(new, change)
        why = {"error": ending.error.message} if ending.error else {}
        log.info("turn ended", outcome=ending.outcome, **why)
        return result

    def _end_step(
        self, tx: ChatTransaction, deltas: list[Event], answer: AnswerEntry | None, outcome: str
    ) -> None:
        turn = self.turn
        if self.stream.error is not None and answer is not None:
            self._reset(tx)
            deltas = [TextDelta(turn=turn.number, step=turn.step, text=answer.text)] if answer.text else []
        for delta in deltas:
            tx.emit(delta)
        if self.stream.has_written:
            event_log.merge_deltas(tx, self.progress.cursor)
        self._commit_unit(tx)
        if self.progress.open:
            details = {"stop_reason": answer.stop_reason, "usage": answer.usage} if answer else {}
            place = {"turn": turn.number, "step": turn.step}
            tx.emit(StepEnded.model_validate(place | {"outcome": outcome} | details))

    def _ended_turn(self, ending: Ending, text: str) -> Turn:
        turn, chat_id = self.turn, self._request.chat.id
        properties: Json = dict(self.unit.prompt.properties) if self.unit and self.unit.prompt else {}
        earlier = self.window.entries if turn.cause == "resume" else []
        carried_on = [each for each in earlier if each.kind == "prompt" and each.prompt_id in turn.prompt_ids]
        for entry in (*carried_on, *self.window.of_turn(chat_id, turn.number)):
            if entry.kind == "prompt" and (entry.prompt_id or entry.id == turn.lead):
                properties |= entry.properties
        return Turn(
            chat_id=chat_id,
            number=turn.number,
            key=self._attempt.key,
            cause=turn.cause,
            prompt_ids=turn.prompt_ids,
            properties=properties,
            outcome=ending.outcome,
            text=text,
            output=ending.output,
            error=ending.error,
            usage=turn.usage or Usage(),
        )

    def _shared(self, tx: ChatTransaction) -> list[File]:
        """With those of any turn that this one carries on. Of two files of one name, the later counts."""
        turn, seen = self.turn, self.window.entries
        own = self.window.of_turn(tx.row.id, turn.number)
        if self.window.begins_within(tx.row.id, turn.number):
            own = entries.of_turn(tx.connection, self.progress.head, tx.row.id, turn.number)
        elif turn.cause == "resume":
            for index, each in enumerate(seen):
                if each.kind == "prompt" and (each.id == turn.lead or each.prompt_id in turn.prompt_ids):
                    own = seen[index:]
                    break
        results = (entry for entry in own if entry.kind != "prompt" or entry.cause == "job")
        return list({file.name: file for entry in results for file in files_of(entry)}.values())

    def _conclude(
        self,
        tx: ChatTransaction,
        calls: Sequence[Call] = (),
        end: Turn | None = None,
        skipped: bool = False,
        put_off: list[str] | None = None,
        left_out: bool = False,
    ) -> StepResult:
        request, loaded = self._request, self._loaded
        if end is not None or skipped:
            # Only the workflow knows when a turn that is put off is tried again, so it announces that.
            tx.announce(request.rest if put_off is None else "running", request.wakes_at)
        # A background call holds the turn up only for its threshold.
        waits = (call.timeout if call.job is None else call.threshold or 0 for call in calls)
        tx.row.longest_call = max(waits, default=0)
        has_reply = bool(end and loaded and loaded.queues_for("on_reply"))
        result = StepResult(
            head=self.progress.head,
            turn=self.turn,
            skipped=skipped or None,
            calls=list(calls),
            reply=end and end.reply().bounded(),
            dropped=self.progress.dropped,
            effects=[effect for effect in self.progress.effects if not isinstance(effect, EndTurn)],
            hooks=loaded.hook_kinds(self._settings) if loaded else [],
            deliveries_wait=has_reply or leaves_deliveries(loaded, request.events) or None,
            state=tx.row.state,
            chat_usage=chats.usage_of(tx),
            put_off=put_off,
            left_out=left_out or None,
            policy=end and loaded and policy_of(loaded, self._settings, request.chat.settings),
        )
        self._attempt.save_result(tx, result.wire())
        return result


def _put_off(turn: Turn, may_wait: list[str] | None) -> list[str] | None:
    """If the turn is to be tried again, take from it the prompts whose outcome waits for that."""
    if may_wait is None or turn.error is None or not turn.error.retryable:
        return None
    waiting = [id for id in turn.prompt_ids if id in may_wait]
    turn.prompt_ids = [id for id in turn.prompt_ids if id not in waiting]
    return waiting
