"""Judges a compared turn, with the user's own functions or with pydantic-evals' evaluators."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from ..agents.threads import call_user
from ..client.errors import InvalidInput
from ..protocol.wire import clip, scrub
from .reports import ComparedTurn

if TYPE_CHECKING:
    from pydantic_evals.evaluators import Evaluator

Check: TypeAlias = "Callable[[ComparedTurn], Any] | Evaluator[Any, Any, Any]"

_REASON_CHARS = 1_000


def same_calls(turn: ComparedTurn) -> bool:
    """A check that passes if the turn has its old outcome and the same calls and arguments, in any order."""
    return not {"outcome", "calls"} & set(turn.differences)


def validate(checks: Sequence[Check]) -> None:
    given: Any = checks
    if not isinstance(given, list | tuple) or not all(
        not isinstance(each, type) and (callable(each) or _is_evaluator(each)) for each in checks
    ):
        raise InvalidInput("checks is a list of functions, or of evaluators such as Contains('paid').")


def _is_evaluator(check: object) -> bool:
    return hasattr(check, "evaluate_async")


async def judge(turn: ComparedTurn, checks: Sequence[Check], seconds: float) -> None:
    """Fills in the turn's failures and scores. A check that raises has failed."""
    # Or a wrong key, with which the agent does nothing, would pass every check of what it must not do.
    if turn.after.outcome in ("failed", "unfinished"):
        _fail(turn, "outcome", turn.after.error and turn.after.error.message)
    for check in checks:
        name = getattr(check, "__name__", type(check).__name__)
        try:
            if _is_evaluator(check):
                await _evaluate(turn, cast("Evaluator[Any, Any, Any]", check), seconds)
            else:
                verdict = await call_user(cast(Callable[..., Any], check), turn.model_copy(deep=True))
                if verdict is not None and type(verdict).__name__ != "bool":
                    raise TypeError(f"a check returns True, False or None, not a {type(verdict).__name__}")
                if verdict is not None and not verdict:
                    _fail(turn, name, None)
        except AssertionError as error:
            _fail(turn, name, str(error))
        except Exception as error:
            _fail(turn, name, f"{type(error).__name__}: {error}")


async def _evaluate(turn: ComparedTurn, evaluator: "Evaluator[Any, Any, Any]", seconds: float) -> None:
    from pydantic_evals.evaluators import EvaluationReason, EvaluatorContext
    from pydantic_evals.otel import SpanTreeRecordingError

    before, after = turn.before, turn.after
    context = EvaluatorContext[Any, Any, Any](
        name=f"{before.chat_id}, turn {before.number}",
        inputs=before.input,
        metadata=turn.model_copy(deep=True),
        expected_output=before.text if before.output is None else before.output,
        output=after.text if after.output is None else after.output,
        duration=seconds,
        _span_tree=SpanTreeRecordingError("A comparison records no spans. Read ctx.metadata.after.calls."),
        attributes={},
        metrics=dict(after.usage),
    )
    output = await evaluator.evaluate_async(context)
    results = output if isinstance(output, Mapping) else {evaluator.get_default_evaluation_name(): output}
    for name, result in results.items():
        value, reason = (
            (result.value, result.reason) if isinstance(result, EvaluationReason) else (result, None)
        )
        if value is False:
            _fail(turn, name, reason)
        elif value is not True:
            turn.scores[name] = value


def _fail(turn: ComparedTurn, name: str, reason: str | None) -> None:
    turn.failures.append(f"{name}: {clip(scrub(reason), _REASON_CHARS)}" if reason else name)
