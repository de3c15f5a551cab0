"""What to tell a page so that it shows an exchange as it now is, given what it has been told."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ...protocol.files import File
from .exchanges import Call, Exchange, Step

Kind = Literal["reasoning", "text"]


@dataclass(frozen=True)
class Begin:
    """Drop whatever is shown of this exchange. All of it follows."""

    exchange: Exchange


@dataclass(frozen=True)
class Words:
    step: int
    kind: Kind
    text: str


@dataclass(frozen=True)
class Called:
    step: int
    call: Call


@dataclass(frozen=True)
class Returned:
    call: Call


Change = Begin | Words | Called | Returned | File


class Told:
    def __init__(self) -> None:
        self._id: str | None = None
        self._steps: list[Step] = []
        self._files: list[File] = []

    def changes_to(self, exchange: Exchange) -> Iterator[Change]:
        if exchange.id != self._id or not self._can_grow_into(exchange.steps):
            self._id, self._steps, self._files = exchange.id, [], []
            yield Begin(exchange)
        for index, step in enumerate(exchange.steps):
            if index == len(self._steps):
                self._steps.append(Step())
            told = self._steps[index]
            if new := step.reasoning[len(told.reasoning) :]:
                yield Words(index, "reasoning", new)
            if new := step.text[len(told.text) :]:
                yield Words(index, "text", new)
            told.reasoning, told.text = step.reasoning, step.text
            for call in step.calls[len(told.calls) :]:
                told.calls.append(replace(call, result=None))
                yield Called(index, call)
            for before, call in zip(told.calls, step.calls, strict=True):
                if call.result not in (None, before.result):
                    before.result = call.result
                    yield Returned(call)
        yield from (each for each in exchange.files if each not in self._files)
        self._files = exchange.files

    def _can_grow_into(self, steps: list[Step]) -> bool:
        return len(steps) >= len(self._steps) and all(
            step.text.startswith(told.text)
            and step.reasoning.startswith(told.reasoning)
            and [each.id for each in step.calls[: len(told.calls)]] == [each.id for each in told.calls]
            for told, step in zip(self._steps, steps, strict=False)
        )
