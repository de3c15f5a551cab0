"""A step's transactions. Each checks that its attempt is the newest, and leaves what a retry needs."""

from collections.abc import Callable, Sequence

from ..protocol.content import text_block
from ..protocol.effects import EndTurn
from ..protocol.events import Compacted, Event, Reset, StepEnded, TextDelta, Warned
from ..protocol.prompts import Failure, Usage
from ..protocol.transcript import AnswerEntry, Entry, Turn
from ..protocol.wire import Json
from ..protocol.work import Call, CallResult, StepRequest, StepResult, TurnRef
from ..store import entries, events, work
from ..store.blobs import Blob
from ..store.transaction import ChatTransaction
from . import admission
from .admission import Arrivals, Progress
from .answers import Ending
from .attempts import key_in_run, log, this_attempt
from .budget import over_budget
from .cache import Profile
from .call_results import call_key, ended_event
from .path import Path
from .recording import leaves_notices, record_notes, record_turn
from .runtime import Runtime
from .scope import Scope
from .streaming import Stream


class Ledger:
    progress: Progress
    path: Path

    def __init__(self, runtime: Runtime, request: StepRequest, profile: Profile) -> None:
        self._runtime = runtime
        self._request = request
        self._settings = profile.settings
        self._served = served = runtime.roster.served.get(profile.settings.agent or "")
        self._attempt = this_attempt(key_in_run(request.number), sealing=request.stop is not None)
        self._arrivals: Arrivals | None = None
        self._admitted: list[Entry] | None = None
        self._refusal: Failure | None = None
        self._needs_reset = False
        self.scope = served and Scope(runtime, served, request.chat, profile, request.turn.number)
        self.stream = Stream(runtime.store, request.chat, self._attempt)
        self.unsaved_setup: Blob | None = None
        self.trial: list[Entry] = []
        """Entries that are saved only if the model then answers."""

    @property
    def turn(self) -> TurnRef:
        return self.progress.turn

    async def begin(self) -> StepResult | None:
        """Admit the inputs, unless an earlier attempt has. Returns a result if there is no more to do."""
        request, cache, store = self._request, self._runtime.cache, self._runtime.store
        self.path = await cache.path(request.chat.id, request.head)
        result = await store.write(request.chat, self._claim)
        if result is None and (arrivals := self._arrivals) is not None:
            assert self.scope is not None
            await admission.pass_gates(self.scope, request, arrivals)
            result = await store.write(request.chat, lambda tx: self._admit(tx, arrivals, unchecked=False))
            self.scope.committed()
        if result is not None:
            return result
        if self._admitted is None:
            self.path = await cache.path(request.chat.id, self.progress.head)
        else:
            self._extend(self._admitted)
        if request.stop is not None:
            text = await cache.blob(request.chat.id, request.stop.text.ref) if request.stop.text else ""
            new: list[Entry] = [AnswerEntry(content=[text_block(text)])] if text.strip() else []
            return await self.end(Ending(request.stop.outcome, text, error=request.stop.error), new)
        return await self.end(Ending("failed", error=self._refusal)) if self._refusal else None

    def _claim(self, tx: ChatTransaction) -> StepResult | None:
        request = self._request
        claim = self._attempt.claim(tx)
        ids = [input.id for input in request.inputs if input.kind == "prompt"]
        earlier = record_notes(tx, self._served, request.notes, request.turn.number - 1, ids)
        if claim.result is not None:
            notices = claim.result.get("notices") or leaves_notices(self._served, request.notes) or None
            return StepResult.model_validate(claim.result | {"state": tx.row.state, "notices": notices})
        tx.announce("running")
        self._refusal = self._objection(tx)
        if claim.progress is not None:
            self.progress = Progress.model_validate(claim.progress)
            if request.stop is None and self.progress.open:
                self._reset(tx)
            return None
        arrivals = admission.arrive(tx, request, earlier)
        gated = self.scope is None or any(skill.gate for skill in self.scope.skills)
        if gated and arrivals.prompts and self.scope is not None and request.stop is None:
            self._arrivals = arrivals
            return None
        return self._admit(tx, arrivals, unchecked=gated)

    def _objection(self, tx: ChatTransaction) -> Failure | None:
        if self._served is None:
            return self._runtime.roster.unknown(self._settings.agent, self._runtime.settings.task_queue)
        most = self._settings.max_steps or self._served.agent.limits.max_steps
        if self._request.turn.step >= most:
            message = f"The turn took its max_steps of {most}. Send `resume`, or raise it with `configure`."
            return Failure(kind="max_steps", message=message)
        return self._served.objection_to(self._settings) or over_budget(tx.connection, tx.row)

    def _admit(self, tx: ChatTransaction, arrivals: Arrivals, *, unchecked: bool) -> StepResult | None:
        request = self._request
        if admission.lead_is_gone(request, arrivals):
            self.progress = Progress(head=request.head, turn=request.turn.model_copy())
            self.progress.dropped = admission.skip(tx, request, arrivals)
            self._commit_scope(tx)
            return self._conclude(tx, skipped=True)
        self.progress, self._admitted = admission.admit(tx, request, self.path, arrivals, unchecked=unchecked)
        if request.stop is None and self._refusal is None:
            admission.start_step(tx, self.progress, list(arrivals.prompts))
        self._commit_scope(tx)
        self._attempt.save_progress(tx, self.progress.wire())
        return None

    def _commit_scope(self, tx: ChatTransaction, usage: Usage | None = None) -> None:
        if self.unsaved_setup is not None:
            self.unsaved_setup.put(tx.connection)
        if self.scope is None:
            return
        if usage is not None:
            self.scope.usage += usage
        if self.scope.usage.total_tokens:
            self.turn.usage = self.scope.usage + (self.turn.usage or Usage())
        effects, refusal = self.scope.commit(tx)
        self.progress.effects += effects
        if refusal is not None:
            tx.emit(Warned(message=refusal))

    def _reset(self, tx: ChatTransaction) -> None:
        events.delete_deltas(tx, self.progress.cursor)
        tx.emit(Reset(turn=self.turn.number, step=self.turn.step))

    def _extend(self, new: Sequence[Entry]) -> None:
        self.path = self.path.extended(list(new), self.progress.head)
        self._runtime.cache.keep_path(self._request.chat.id, self.path)

    async def restart_stream(self) -> None:
        """Forget the deltas of a request that has failed."""
        await self.stream.close()
        self._needs_reset |= self.stream.has_written
        self.stream = Stream(self._runtime.store, self._request.chat, self._attempt)
        if self._needs_reset:
            await self.save([])

    async def _write(
        self, new: Sequence[Entry], change: Callable[[ChatTransaction], StepResult | None]
    ) -> StepResult | None:
        def write(tx: ChatTransaction) -> StepResult | None:
            if self._needs_reset:
                self._reset(tx)
            self.progress.head = entries.append(tx, self.progress.head, self.turn.number, list(new))
            return change(tx)

        result = await self._runtime.store.write(self._request.chat, write)
        self._needs_reset = False
        if self.scope is not None:
            self.scope.committed()
            self.scope.head = self.progress.head
        if self.unsaved_setup is not None:
            self._runtime.cache.keep_blob(self.unsaved_setup)
            self.unsaved_setup = None
        if any(entry.kind == "summary" for entry in new):
            self.path = await self._runtime.cache.path(self._request.chat.id, self.progress.head)
        else:
            self._extend(new)
        return result

    async def save(self, new: Sequence[Entry], event: Event | None = None) -> None:
        """Keep what the step has done so far."""

        def change(tx: ChatTransaction) -> None:
            self._commit_scope(tx)
            for summary in (entry for entry in new if entry.kind == "summary"):
                displaced = len(self.path.entries) - len(summary.tail)
                tx.emit(Compacted(turn=self.turn.number, step=self.turn.step, entries=displaced))
            if event is not None:
                tx.emit(event)
            self._attempt.save_progress(tx, self.progress.wire())

        await self._write(new, change)

    async def go_on(
        self, new: list[Entry], answer: AnswerEntry, calls: list[Call], errors: dict[int, str]
    ) -> StepResult:
        deltas = await self.stream.close()

        def change(tx: ChatTransaction) -> StepResult:
            self._end_step(tx, deltas, answer, "completed")
            for index, error in errors.items():
                key = call_key(answer, index)
                work.put_result(tx, key, CallResult(key=key, is_error=True).wire(), [text_block(error)])
                tx.emit(ended_event(answer.calls[index], [text_block(error)], True))
            return self._conclude(tx, calls=calls)

        result = await self._write(new, change)
        assert result is not None
        return result

    async def end(
        self, ending: Ending, new: Sequence[Entry] = (), answer: AnswerEntry | None = None
    ) -> StepResult:
        deltas, new = await self.stream.close(), list(new)

        def change(tx: ChatTransaction) -> StepResult:
            text = ending.text
            if self.progress.open and ending.outcome == "aborted":
                text = events.streamed_text(tx, self.progress.cursor)
                if text.strip():
                    new.append(cut := AnswerEntry(content=[text_block(text)], cut=True))
                    self.progress.head = entries.append(tx, self.progress.head, self.turn.number, [cut])
            elif self.progress.open and self._request.stop is not None:
                self._reset(tx)
            if answer is None and ending.text:
                deltas.append(TextDelta(turn=self.turn.number, step=self.turn.step, text=ending.text))
            self._end_step(tx, deltas, answer, "completed" if answer else ending.outcome)
            turn = self._ended_turn(ending, text)
            record_turn(tx, self._served, turn)
            return self._conclude(tx, ended=turn)

        result = await self._write(new, change)
        assert result is not None
        log.info(
            "turn ended", outcome=ending.outcome, **({"error": ending.error.message} if ending.error else {})
        )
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
            events.merge_deltas(tx, self.progress.cursor)
        self._commit_scope(tx, answer and answer.usage)
        if self.progress.open:
            details = {"stop_reason": answer.stop_reason, "usage": answer.usage} if answer else {}
            tx.emit(
                StepEnded.model_validate(
                    {"turn": turn.number, "step": turn.step, "outcome": outcome} | details
                )
            )

    def _ended_turn(self, ending: Ending, text: str) -> Turn:
        turn, chat_id = self.turn, self._request.chat.id
        properties: Json = dict(self.scope.prompt.properties) if self.scope and self.scope.prompt else {}
        for entry in self.path.of_turn(chat_id, turn.number):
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

    def _conclude(
        self,
        tx: ChatTransaction,
        *,
        calls: Sequence[Call] = (),
        ended: Turn | None = None,
        skipped: bool = False,
    ) -> StepResult:
        request, served = self._request, self._served
        if ended is not None or skipped:
            tx.announce(request.rest)
        notices = leaves_notices(served, request.notes) or bool(ended and served and served.agent.on_reply)
        result = StepResult(
            head=self.progress.head,
            turn=self.turn,
            skipped=skipped or None,
            calls=list(calls),
            reply=ended and ended.reply().bounded(),
            dropped=self.progress.dropped,
            effects=[effect for effect in self.progress.effects if not isinstance(effect, EndTurn)],
            hooks=served.hook_kinds(self._settings) if served else [],
            notices=notices or None,
            state=tx.row.state,
        )
        self._attempt.save_result(tx, result.wire())
        return result
