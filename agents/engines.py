"""What an engine is given: a function of the author's that produces a whole turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..models.interface import Message, OnDelta
from ..protocol.content import Block, text_of
from ..protocol.errors import WakefulError
from ..protocol.prompts import Usage
from ..protocol.wire import Json
from .context import Context, Deps
from .unit_of_work import UnitOfWork


@dataclass(frozen=True, kw_only=True)
class TurnInput:
    """What an engine is given: the turn as a model would get it, in the shape of Anthropic's Messages API."""

    content: list[Block]
    """The turn's own prompts, files, alarms and jobs' results. What the system says is in tags."""
    history: list[Message]
    """The transcript before this turn, with a summary in place of what no longer fits."""
    system: str
    """The instructions of the agent, its skills and the chat, with the chat's context."""
    output_schema: Json | None = None
    """The JSON Schema that the answer must fit, if the prompt gave one."""

    @property
    def text(self) -> str:
        """The text of `content`, without its files."""
        return text_of(self.content, "\n")


class EngineContext(Context[Deps]):
    """The `Context` that an engine is given, with ways to stream its answer and report its usage.

    Its effects and changes of state are saved with the answer, and not at all if the engine raises.
    """

    def __init__(
        self,
        unit: UnitOfWork,
        skill: str,
        *,
        idempotency_key: str,
        on_delta: OnDelta,
        on_usage: Callable[[str, Usage], None],
    ) -> None:
        super().__init__(unit, skill)
        self.idempotency_key = idempotency_key
        """A key for this turn's work, which stays the same after a crash and in a retry.

        An alarm that fires again gets a new one.
        """
        self._on_delta, self._on_usage = on_delta, on_usage

    def end_turn(self, text: str | None = None) -> None:
        """Raise `WakefulError`, since an engine ends its turn by returning."""
        raise WakefulError("An engine ends its turn by returning. Return the answer.")

    def write(self, text: str) -> None:
        """Stream a piece of the answer."""
        self._on_delta("text", text)

    def think(self, text: str) -> None:
        """Stream a piece of reasoning, which the transcript does not keep."""
        self._on_delta("thinking", text)

    def record_usage(self, model: str, usage: Usage) -> None:
        """Record in the ledger the tokens that the engine spent on the model with this id.

        They cost that model's price, unless `usage.cost` is set.
        """
        self._on_usage(model, usage)


Engine = Callable[[EngineContext[Any], TurnInput], Awaitable[object]]
"""It returns the answer, as text or as what fits `output_schema`, or None for what it has written."""
