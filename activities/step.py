"""The activity of one step: admit its inputs, ask the model, save the answer. It also ends turns."""

import asyncio
import random
from hashlib import sha256
from typing import Literal

from ..agents.agent import Compaction
from ..models.interface import Model, ModelError, ModelRequest, ModelResponse
from ..protocol.content import text_block
from ..protocol.effects import EndTurn
from ..protocol.events import ModelFallback, ModelRetry, TextDelta, ThinkingDelta
from ..protocol.prompts import Failure
from ..protocol.transcript import AnswerEntry, Entry, PromptEntry
from ..protocol.wire import Json, clip, scrub
from ..protocol.work import StepRequest, StepResult
from ..store.blobs import Blob
from ..store.errors import Superseded
from . import compaction, repairs
from .answers import Ending, answer_entry, ending_of
from .attempts import log, try_again
from .call_plans import plan_calls
from .ledger import Ledger
from .runtime import Runtime
from .scope import Scope
from .setup import make_setup
from .tool_search import on_offer

_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 600
_FAILURES_BEFORE_FALLBACK = 3
_MOST_REPAIRS = 12
_NO_ROOM = "Use fewer tools or less context."


async def run_step(runtime: Runtime, request: StepRequest) -> StepResult:
    ledger = Ledger(runtime, request, await runtime.cache.profile(request.chat))
    if result := await ledger.begin():
        return result
    assert ledger.scope is not None
    return await _Step(ledger, ledger.scope).run()


class _Step:
    def __init__(self, ledger: Ledger, scope: Scope) -> None:
        self.ledger = ledger
        self.scope = scope
        self.runtime = scope.runtime
        self.agent = scope.served.agent
        self._trials: list[list[Entry]] = []
        self._refusal: Failure | None = None

    async def run(self) -> StepResult:
        ledger, scope = self.ledger, self.scope
        scope.head = ledger.path.head
        await scope.begun_by(ledger.turn.lead)
        if ending := await self._before_step():
            return await ledger.end(
                ending, [AnswerEntry(content=[text_block(ending.text)])] if ending.text else []
            )
        setup = await self._setup()
        if self.agent.compaction and compaction.is_due(ledger.path, self.agent.compaction):
            await self._compact(self.agent.compaction, forced=False)
        for _ in range(_MOST_REPAIRS):
            try:
                return await self._answer(setup)
            except ModelError as error:
                if result := await self._recover(error, setup):
                    return result
        message = f"The request does not fit the model's context, even compacted. {_NO_ROOM}"
        return await ledger.end(Ending("failed", error=Failure(kind="context_overflow", message=message)))

    async def _before_step(self) -> Ending | None:
        scope = self.scope
        if not self.ledger.progress.prepared:
            notes = [await scope.try_hook(skill, "before_step") for skill in scope.skills]
            new: list[Entry] = [
                PromptEntry(cause="note", content=[text_block(self.runtime.mask.text(scrub(note)))])
                for note in notes
                if isinstance(note, str) and note.strip()
            ]
            if new or scope.has_changes:
                self.ledger.progress.prepared = True
                await self.ledger.save(new)
        if stop := next((each for each in self.ledger.progress.effects if isinstance(each, EndTurn)), None):
            return Ending(
                "completed", await self.runtime.cache.blob(scope.chat_id, stop.text.ref) if stop.text else ""
            )
        return None

    async def _setup(self) -> Json:
        turn, chat_id = self.ledger.turn, self.scope.chat_id
        if turn.setup is not None:
            return await self.runtime.cache.blob(chat_id, turn.setup)
        blob = Blob.of(chat_id, await make_setup(self.scope))
        turn.setup = blob.id
        self.ledger.unsaved_setup = blob
        return blob.body

    async def _compact(self, settings: Compaction, *, forced: bool) -> bool:
        if summary := await compaction.compact(self.scope, self.ledger.path, settings, forced=forced):
            await self.ledger.save([summary])
        return summary is not None

    async def _answer(self, setup: Json) -> StepResult:
        ledger, scope = self.ledger, self.scope
        fallback = scope.served.fallback if ledger.turn.fallback else None
        model, chosen = fallback or scope.served.model, None if fallback else scope.settings.model
        path = ledger.path.extended(ledger.trial, ledger.path.head) if ledger.trial else ledger.path
        name = chosen or model.name
        prefix = sha256(f"{ledger.turn.setup} {name} {path.edit}".encode()).hexdigest()[:12]
        schema = scope.prompt.output_schema if scope.prompt else None
        request = ModelRequest(
            messages=path.messages(prefix),
            system=setup["system"],
            tools=on_offer(setup, path.loaded),
            output_schema=schema,
            model=chosen,
            chat_id=scope.chat_id,
        )
        blind = repairs.hides(ledger.trial, ledger.path, ledger.turn.lead)
        response = await self._respond(model, request, shown=not blind)
        if blind:
            scope.usage += response.usage
            return await ledger.end(Ending("failed", error=self._refusal), ledger.trial)
        if response.stop_reason == "model_context_window_exceeded":
            scope.usage += response.usage
            raise ModelError("context_overflow", "The model's context window is full.")
        answer = answer_entry(response, path, name, prefix)
        new: list[Entry] = [*ledger.trial, answer]
        if answer.stop_reason == "refusal":
            new.append(repairs.omit_refused(path, answer))
        if ending := ending_of(answer, path, schema):
            return await ledger.end(ending, new, answer)
        calls, errors = await plan_calls(scope, answer, [tool["name"] for tool in setup["tools"]])
        return await ledger.go_on(new, answer, calls, errors)

    async def _respond(self, model: Model, request: ModelRequest, *, shown: bool) -> ModelResponse:
        stream, turn = self.ledger.stream, self.ledger.turn
        streamed = False

        def on_delta(kind: Literal["text", "thinking"], text: str) -> None:
            nonlocal streamed
            if isinstance(stream.error, Superseded):
                raise stream.error
            if text and shown:
                streamed |= kind == "text"
                delta = TextDelta if kind == "text" else ThinkingDelta
                stream.add(delta(turn=turn.number, step=turn.step, text=scrub(text)))

        try:
            async with self.runtime.model_slots:
                response = await model.respond(request, on_delta)
        except asyncio.CancelledError:
            # The end of the turn keeps what was streamed, and reads it from the event table.
            await stream.flush()
            raise
        except (ModelError, Superseded):
            raise
        except Exception as error:
            raise ModelError(
                "model_error", f"The model failed. {self.runtime.mask.error(error)}", retryable=True
            ) from error
        if not streamed:
            on_delta("text", response.text)
        return response

    async def _recover(self, error: ModelError, setup: Json) -> StepResult | None:
        """Returns the turn's end, or None to ask again now. Raises to have Temporal retry the step."""
        ledger = self.ledger
        message = clip(self.runtime.mask.text(scrub(error.message)), 2_000)
        failure = Failure(kind=error.kind, message=message, retryable=error.retryable)
        log.warning("model request failed", kind=error.kind, error=message)
        await ledger.restart_stream()
        on_trial, ledger.trial = bool(ledger.trial), []
        if error.kind == "context_overflow":
            return await self._make_room(failure, repairs.room_beside(setup, message))
        if error.kind != "invalid_request":
            return await self._retry(failure, error.retry_after)
        if not on_trial:
            self._refusal, self._trials = failure, repairs.trials(ledger.path, message)
        if not self._trials:
            return await ledger.end(Ending("failed", error=self._refusal))
        ledger.trial = self._trials.pop(0)
        return None

    async def _make_room(self, failure: Failure, room: float) -> StepResult | None:
        ledger = self.ledger
        if room <= 0:
            message = f"The system prompt and tools alone do not fit. {_NO_ROOM} {failure.message}"
            return await ledger.end(Ending("failed", error=failure.model_copy(update={"message": message})))
        omission = repairs.omit_new(ledger.path, failure.message)
        in_vain = omission is not None and repairs.newest_tokens(ledger.path) > room
        if not in_vain and self.agent.compaction and await self._compact(self.agent.compaction, forced=True):
            return None
        if omission is None or repairs.hides([omission], ledger.path, ledger.turn.lead):
            return await ledger.end(Ending("failed", error=failure), [omission] if omission else [])
        await ledger.save([omission])
        return None

    async def _retry(self, failure: Failure, retry_after: float | None) -> StepResult | None:
        ledger, turn, fallback = self.ledger, self.ledger.turn, self.scope.served.fallback
        failures = ledger.progress.failures = ledger.progress.failures + 1
        attempts = self.agent.limits.model_attempts
        hopeless = not failure.retryable or failures >= attempts or (retry_after or 0) > _LONGEST_RETRY_AFTER
        if fallback is not None and not turn.fallback and (hopeless or failures >= _FAILURES_BEFORE_FALLBACK):
            turn.fallback, ledger.progress.failures = True, 0
            await ledger.save([], ModelFallback(turn=turn.number, step=turn.step, model=fallback.name))
            return None
        if hopeless:
            return await ledger.end(Ending("failed", error=failure))
        backoff = self.runtime.settings.retry_delay * min(2 ** (failures - 1), _LONGEST_BACKOFF)
        delay = backoff * random.uniform(0.75, 1) if retry_after is None else retry_after
        await ledger.save(
            [], ModelRetry(turn=turn.number, step=turn.step, attempt=failures, delay=delay, error=failure)
        )
        raise try_again(failure.message, failure.kind, delay)
