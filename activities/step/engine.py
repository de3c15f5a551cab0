"""A step that is a whole turn, since the agent's engine produces it."""

from traceback import format_exception
from typing import Literal, cast

from pydantic_core import to_json

from ...agents.agent import OWN
from ...agents.engines import Engine, EngineContext
from ...agents.threads import call_user
from ...models.interface import ModelError, ModelRequest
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
from ..user_code.unit_of_work import UnitOfWork
from .answer import Ending, ending_of
from .asking import Asker
from .engine_input import turn_input
from .summaries import compact_if_due

# Temporal gives a step an hour, and would then run the engine again.
_SECONDS = 55 * 60

_Kind = Literal["text", "thinking"]


async def run_engine(asker: Asker, engine: Engine) -> StepResult:
    writer, unit = asker.writer, asker.unit
    if not unit.runtime.oversight.allows_hook("engine", unit.agent_name, engine):
        return await writer.end(
            Ending("failed", error=Failure(kind="engine_failed", message="The engine may not run here."))
        )
    # It makes its requests by itself, so it is here that a rehearsal's cap can stop it.
    await unit.runtime.oversight.before_request(ModelRequest(messages=[]))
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
    lease, unpriced = Lease(unit), list[str]()
    held_back: dict[_Kind, str] = {"thinking": "", "text": ""}

    def send(kind: _Kind, text: str) -> None:
        if text:
            written.extend([text] if kind == "text" else [])
            writer.stream.add_text(TextDelta if kind == "text" else ThinkingDelta, writer.turn, text)

    def on_delta(kind: _Kind, text: str) -> None:
        if isinstance(writer.stream.error, Superseded):
            raise writer.stream.error
        # Unlike a model, an engine may have seen a secret, and write it in pieces.
        ready, held_back[kind] = cast(UnitOfWork, lease).runtime.mask.split(held_back[kind] + scrub(text))
        send(kind, ready)

    def on_usage(model: str, usage: Usage) -> None:
        if unit.spending.count(model, usage).cost is None:
            unpriced.append(model)

    key = f"{unit.chat_id}:{writer.turn.lead or writer.turn.number}"
    ctx = EngineContext(
        cast(UnitOfWork, lease), OWN, idempotency_key=key, on_delta=on_delta, on_usage=on_usage
    )
    try:
        # As it unwinds from an abort, an engine can still count what it has spent.
        result = await run_within(_SECONDS, call_user(engine, ctx, turn_input(asker)), lambda: 1)
    finally:
        lease.end()
    for model in unpriced[:1]:
        fix = f'Model "{model}" has no known price. Give it one in Agent(prices=), or set usage.cost.'
        if writer.is_capped:
            raise ModelError("no_price", fix)
        unit.warn(fix)
    for kind, rest in held_back.items():
        send(kind, rest)
    if result is None:
        result = "".join(written)
    returned = result if isinstance(result, str) else to_json(result).decode()
    if (text := unit.runtime.mask.text(scrub(returned))) != "".join(written):
        await writer.replace_stream(text)
    return text
