"""A model that answers from a script, and records what it was asked."""

import inspect
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import cast

from pydantic_core import to_jsonable_python
from temporalio import activity

from ..models.interface import Message, Model, ModelError, ModelRequest, ModelResponse, OnDelta
from ..models.metering import CHARS_PER_TOKEN
from ..models.reading import latest, new_call, prompt_of, result_text
from ..protocol.content import Block, text_block, text_of
from ..protocol.prompts import Usage
from ..protocol.wire import Json, clip
from ..protocol.work import STEP

_TIME = '<wakeful kind="time">'
_ASKS_AGAIN = re.compile(r'<wakeful kind="note">The answer (was empty|was discarded|does not fit)')


@dataclass(frozen=True)
class Call:
    """A tool call in a script. It gets a new id each time that it is made."""

    name: str
    arguments: Json


def call(name: str, /, **arguments: object) -> Call:
    """Make an item of a script that calls the named tool.

    The arguments reach it as JSON, as a real model's do.
    """
    return Call(name, to_jsonable_python(arguments))


class ScriptedRequest(ModelRequest):
    """A request, with short ways to what a test most often checks."""

    @property
    def prompt(self) -> str:
        """The last text that a person wrote in the last user message, or ""."""
        return prompt_of(self)

    @property
    def text(self) -> str:
        """All the text of the last user message, synthetic text and its tags included, but for `time`."""
        return text_of([block for block in latest(self) if not _is_time(block)], "\n")

    @property
    def time(self) -> str:
        """What the model was last told of the time, in any message, or ""."""
        said = (message["content"] for message in reversed(self.messages) if message["role"] == "user")
        told = (block["text"] for blocks in said for block in reversed(blocks) if _is_time(block))
        return next(told, "").removeprefix(_TIME).removesuffix("</wakeful>")

    @property
    def results(self) -> list[str]:
        """The text of each tool result in the last user message."""
        return [result_text(block) for block in latest(self) if block["type"] == "tool_result"]

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools that the model was offered."""
        return [tool["name"] for tool in self.tools]


def _is_time(block: Block) -> bool:
    return block["type"] == "text" and block["text"].startswith(_TIME)


Item = str | Call | Sequence[str | Call] | ModelResponse | BaseException
Script = Sequence[Item] | Callable[[ScriptedRequest], Item | Awaitable[Item]]


class ScriptedModel(Model):
    """A model for tests, which answers each step with the next item of a list, or by calling a function.

    An item is text, a `call(...)`, a list of those for one step, a `ModelResponse`, or an exception to raise.
    A function is given the request, and returns an item.
    """

    name = "scripted"

    def __init__(self, script: Script) -> None:
        if isinstance(script, str | Call):
            raise TypeError(f"A script is a list or a function. For one answer, write [{script!r}].")
        self._function = script if callable(script) else None
        self._items = deque[Item](() if callable(script) else script)
        self._last: tuple[object, Item] | None = None
        self._sizes: dict[int, tuple[Message, int]] = {}
        """By `id`. Requests share their earlier messages, which would be slow to measure each time."""
        self.requests: list[ScriptedRequest] = []
        """Every request so far, oldest first.

        Besides the fields of `ModelRequest`, each has `prompt`, `text`, `time`, `results` and `tool_names`.
        """

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Record the request, and answer with the next item.

        Raises `ModelError` if the script has run out.
        """
        values = {field.name: getattr(request, field.name) for field in fields(ModelRequest)}
        # The caller may go on to extend its list of messages.
        request = replace(ScriptedRequest(**values), messages=list(request.messages))
        self.requests.append(request)
        item = await self._next(request)
        if isinstance(item, BaseException):
            raise item
        response = item if isinstance(item, ModelResponse) else _response(item, self._size(request))
        for block in response.content:
            if (kind := block["type"]) in ("text", "thinking"):
                size = max(16, len(block[kind]) // 100)
                for start in range(0, len(block[kind]), size):
                    on_delta(kind, block[kind][start : start + size])
        return response

    def _size(self, request: ModelRequest) -> int:
        """The characters of its JSON."""
        for message in request.messages:
            if id(message) not in self._sizes:
                self._sizes[id(message)] = (message, _size_of(message))
        commas = 2 * max(len(request.messages) - 1, 0)
        around = _size_of([request.system, list(request.tools), []]) + commas
        return around + sum(self._sizes[id(message)][1] for message in request.messages)

    async def _next(self, request: ScriptedRequest) -> Item:
        if self._function:
            item = self._function(request)
            return await item if inspect.isawaitable(item) else item
        step = _step()
        if self._last and self._answers_again(*self._last, step, request):
            return self._last[1]
        if not self._items:
            last = clip(request.text or ", ".join(request.results), 200)
            message = f"The script has no item for request {len(self.requests)} ({last!r}). Add one."
            raise ModelError("script", message)
        self._last = (step, self._items.popleft())
        return self._last[1]

    def _answers_again(self, last_step: object, last: Item, step: object, request: ScriptedRequest) -> bool:
        """A list needs no items for the requests with which a chat tries to mend a refusal or an answer."""
        if isinstance(last, ModelError):
            return last.kind == "invalid_request" and step is not None and step == last_step
        return not self._items and _ASKS_AGAIN.search(request.text) is not None


def _step() -> object:
    """What tells one step from another, or None outside a step."""
    if not activity.in_activity() or (info := activity.info()).activity_type != STEP:
        return None
    return info.workflow_run_id, info.activity_id


def _size_of(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def _response(item: object, request_size: int) -> ModelResponse:
    parts = cast(Sequence[object], item) if isinstance(item, list | tuple) else [item]
    content = [_block(part) for part in parts]
    stop_reason = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
    usage = Usage(
        input_tokens=request_size // CHARS_PER_TOKEN, output_tokens=_size_of(content) // CHARS_PER_TOKEN + 1
    )
    return ModelResponse(content=content, stop_reason=stop_reason, usage=usage)


def _block(part: object) -> Block:
    if isinstance(part, str):
        return text_block(part)
    if isinstance(part, Call):
        return new_call(part.name, to_jsonable_python(part.arguments))
    raise ModelError(
        "script",
        f"The script gave {clip(repr(part), 200)}. "
        "An item is text, call(...), a list of those, a ModelResponse or an exception.",
    )
