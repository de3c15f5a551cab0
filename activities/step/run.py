"""The activity of one step: take its inputs, build the request, ask the model, save the answer."""

import asyncio

from temporalio import activity

from ...agents.schema_size import size_problem
from ...models.interface import ModelError, ModelResponse
from ...protocol.content import text_block
from ...protocol.effects import EndTurn
from ...protocol.prompts import Failure
from ...protocol.store_ops import StoreRequest
from ...protocol.transcript import AnswerEntry, Entry, PromptEntry
from ...protocol.wire import Json, scrub
from ...protocol.work import StepRequest, StepResult
from ..request.rendering import Rendering
from ..runtime.runtime import Runtime
from ..store_ops.run import write_each_event
from ..user_code.unit_of_work import UnitOfWork
from .answer import Ending, answer_entry, lost_messages, what_follows
from .asking import Asker
from .call_plans import plan_calls
from .engine import run_engine
from .recovery import Recovery, omit_declined
from .setup import turn_setup
from .summaries import compact_if_due
from .transactions import StepWriter

_ATTEMPTS_WITH_EVENTS = 4


async def run_step(runtime: Runtime, request: StepRequest) -> StepResult:
    if activity.info().attempt > _ATTEMPTS_WITH_EVENTS and request.events:
        # One of the workflow's events may be what fails each attempt, and it must not take the turn with it.
        apart = StoreRequest(chat=request.chat, turns=request.turn.number - 1, events=request.events)
        await write_each_event(runtime, apart)
        result = await run_step(runtime, request.model_copy(update={"events": []}))
        return result.model_copy(update={"deliveries_wait": True})
    writer = StepWriter(runtime, request, await runtime.cache.profile(request.chat))
    if result := await writer.begin():
        return result
    unit = writer.unit
    assert unit is not None
    unit.head = writer.window.head
    await unit.begun_by(writer.turn.lead)
    if ending := await _before_step(writer, unit):
        said = [AnswerEntry(content=[text_block(ending.text)])] if ending.text else []
        return await writer.end(ending, said)
    if any(each.do == "hand_off" and each.agent != unit.agent_name for each in writer.progress.effects):
        return await writer.pass_on()
    try:
        setup = await turn_setup(writer, unit)
        if engine := unit.loaded.agent.engine:
            return await run_engine(Asker(writer, unit, setup), engine)
        return await _ask_until_answered(writer, unit, setup)
    except asyncio.CancelledError:
        # After an abort, the activity that ends the turn finds the streamed text and the usage in the store.
        await writer.stream.flush()
        await writer.save_usage()
        raise
    finally:
        await unit.spending.flush()


async def _ask_until_answered(writer: StepWriter, unit: UnitOfWork, setup: Json) -> StepResult:
    recovery = Recovery(writer, unit)
    while True:
        asker = Asker(writer, unit, setup)
        try:
            await compact_if_due(asker)
            request, rendering = asker.build(writer.window)
            return await _save_answer(asker, await asker.ask(request), rendering)
        except ModelError as error:
            if result := await recovery.after(error, asker):
                return result


async def _before_step(writer: StepWriter, unit: UnitOfWork) -> Ending | None:
    """Run the skills' hooks, once. Returns the turn's ending, if the model is not to be asked."""
    if not writer.progress.prepared:
        notes = [await unit.try_hook(skill, "before_step") for skill in unit.skills]
        new: list[Entry] = [
            PromptEntry(cause="note", content=[text_block(unit.runtime.mask.text(scrub(note)))])
            for note in notes
            if isinstance(note, str) and note.strip()
        ]
        if new or unit.has_changes:
            writer.progress.prepared = True
            await writer.save(new)
    if stop := next((each for each in writer.progress.effects if isinstance(each, EndTurn)), None):
        text = await unit.runtime.cache.blob(unit.chat_id, stop.text.ref) if stop.text else ""
        return Ending("completed", text)
    if unit.prompt and unit.prompt.output_schema and (problem := size_problem(unit.prompt.output_schema)):
        return Ending("failed", error=Failure(kind="invalid_request", message=problem))
    return None


async def _save_answer(asker: Asker, response: ModelResponse, rendering: Rendering) -> StepResult:
    writer, unit, window = asker.writer, asker.unit, asker.writer.window
    answer = answer_entry(response, window, asker.name, rendering.prefix)
    if answer.stop_reason == "schema_enforcement_failed":
        await writer.restart_stream()
    if warning := lost_messages(answer, window):
        unit.warn(warning)
    unseen = any(prompt.cause != "note" for prompt in rendering.held)
    follows = await what_follows(answer, window, asker.schema, unseen=unseen)
    if isinstance(follows, Ending):
        declined = [omit_declined(window, answer)] if follows.outcome == "refused" else []
        return await writer.end(follows, [answer, *declined], answer)
    calls, errors = await plan_calls(unit, answer, asker.callable_tools)
    return await writer.go_on([answer, *follows], answer, calls, errors)
