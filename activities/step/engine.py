"""A step that is a whole turn, since the agent's engine produces it."""

from copy import deepcopy
from traceback import format_exception
from typing import Literal, cast

from pydantic_core import to_json

from ...agents.agent import OWN
from ...agents.engines import Engine, EngineContext, TurnInput
from ...agents.threads import call_user
from ...agents.unit_of_work import UnitOfWork
from ...models.interface import ModelError
from ...models.no_model import NoModel
from ...protocol.content import text_block
from ...protocol.events import TextDelta, ThinkingDelta
from ...protocol.prompts import Failure, Usage
from ...protocol.transcript import AnswerEntry
from ...protocol.wire import scrub
from ...protocol.work import StepResult
from ...store.errors import StoreError, Superseded
from ..attempts import log
from ..user_code.invoke import Lease
from ..user_code.timeouts import run_within
from .answer import Ending, ending_of
from .asking import Asker
from .summaries import compact_if_due

# Temporal gives a step an hour, and would then run the engine again.
_SECONDS = 55 * 60


async def run_engine(asker: Asker, engine: Engine) -> StepResult:
    writer, unit = asker.writer, asker.unit
    if not unit.runtime.oversight.allows_hook("engine", unit.agent_name, engine):
        return await writer.end(
            Ending("failed", error=Failure(kind="engine_failed", message="The engine may not run here."))
        )
    await compact_if_due(asker, forced=isinstance(unit.loaded.model, NoModel))
    try:
        with unit.undone_on_error():
            text = await _answer(asker, engine)
            await unit.settle_state()
    except (StoreError, Superseded):
        raise
    except Exception as error:
        await writer.restart_stream()
        if isinstance(error, ModelError):
            return await writer.end(Ending("failed", error=asker.failure(error)))
        mask = unit.runtime.mask
        log.warning("engine raised", traceback=mask.text("".join(format_exception(error))))
        failure = Failure(kind="engine_failed", message=f"The engine failed. {mask.error(error)}")
        return await writer.end(Ending("failed", error=failure))
    await unit.folder.flush()
    answer = AnswerEntry(content=[text_block(text)] if text.strip() else [], stop_reason="end_turn")
    # Unlike a model, an engine that says nothing means to.
    ending = await ending_of(text, "end_turn", asker.schema) if text or asker.schema else Ending("completed")
    return await writer.end(ending, [answer], answer)


async def _answer(asker: Asker, engine: Engine) -> str:
    writer, unit, written = asker.writer, asker.unit, list[str]()
    request, _ = asker.build(writer.window)
    *history, new = deepcopy(list(request.messages))
    given = TurnInput(
        content=new["content"], history=history, system=request.system, output_schema=deepcopy(asker.schema)
    )
    lease = cast(UnitOfWork, held := Lease(unit))

    def on_delta(kind: Literal["text", "thinking"], text: str) -> None:
        if isinstance(writer.stream.error, Superseded):
            raise writer.stream.error
        if text := lease.masked(scrub(text)):
            written.extend([text] if kind == "text" else [])
            writer.stream.add_text(TextDelta if kind == "text" else ThinkingDelta, writer.turn, text)

    def on_usage(model: str, usage: Usage) -> None:
        if unit.spending.count(model, usage).cost is None:
            unit.warn(
                f'Model "{model}" has no known price, so no cap counts it. Give it one in Agent(prices=).'
            )

    ctx = EngineContext(lease, OWN, on_delta=on_delta, on_usage=on_usage)
    try:
        # As it unwinds from an abort, an engine can still count what it has spent.
        result = await run_within(_SECONDS, call_user(engine, ctx, given), lambda: 1)
    finally:
        held.end()
    returned = (
        "".join(written)
        if result is None
        else result
        if isinstance(result, str)
        else to_json(result).decode()
    )
    if (text := unit.runtime.mask.text(scrub(returned))) != "".join(written):
        await writer.replace_stream(text)
    return text
