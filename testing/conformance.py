"""`check_model`: what Wakeful relies on in a `Model`, as checks that any model can be put through."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..models.interface import Message, Model, ModelError, ModelRequest, ModelResponse
from ..models.responses import check_response
from ..protocol.content import Block, text_block, text_of
from ..protocol.prompts import Usage
from ..protocol.wire import Json
from .checks import Broken, expect, run_checks, without_skipped

_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": _PNG}}
_TOOL = {
    "name": "stock_level",
    "description": "Units on hand for one product.",
    "input_schema": {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]},
}
_ERRORS = {
    "authentication": False,
    "invalid_request": False,
    "context_overflow": False,
    "rate_limit": True,
    "server_error": True,
}


async def check_model(
    model: Model,
    *,
    answer_with: Callable[[ModelResponse | ModelError], object] | None = None,
    last_request: Callable[[], object] | None = None,
    skip: Collection[str] = (),
    timeout: float = 60,
) -> list[str]:
    """Put a model through every check, and return their names. An `AssertionError` lists all that failed.

    Given only a model, it judges the form of the answers and never their wit, so any server will do.

    Args:
        answer_with: A function that has your fake server give this answer, or fail in this way, from now on.
            With it, the checks also compare what the model returns with what its server said.
        last_request: A function that returns what the server last received. With it, the checks also look
            there for each text, file and schema of the request.
        skip: The names of checks that do not apply, such as `images`.
        timeout: Seconds for each check.
    """
    names = [name for name in without_skipped(_CHECKS, skip) if answer_with or name not in _NEED_A_FAKE]

    async def run(name: str) -> None:
        await _CHECKS[name](_Subject(model, answer_with, last_request))

    try:
        await run_checks(f'Model "{model.name}"', names, run, timeout)
    finally:
        await model.aclose()
    return names


@dataclass
class _Subject:
    model: Model
    answer_with: Callable[[ModelResponse | ModelError], object] | None
    last_request: Callable[[], object] | None

    def arrange(self, answer: ModelResponse | ModelError) -> None:
        if self.answer_with:
            self.answer_with(copy.deepcopy(answer) if isinstance(answer, ModelResponse) else answer)

    async def ask(self, request: ModelRequest, answer: ModelResponse | None = None) -> ModelResponse:
        """Make one request, and check all that must hold of every one."""
        answer = answer or _answer("Seven are left, in aisle nine. Ça va 🙂")
        self.arrange(answer)
        shared, streamed = copy.deepcopy(request), list[tuple[str, str]]()
        response = await self.model.respond(shared, lambda kind, text: streamed.append((kind, text)))
        expect(
            shared == request, "It changed the request, which is shared with a cache. Copy what you change."
        )
        _check_form(response)
        expect(all(kind in ("text", "thinking") for kind, _ in streamed), "A delta is text or thinking.")
        shown = "".join(text for kind, text in streamed if kind == "text")
        expect(
            shown.split() == response.text.split(), f"It streamed {shown!r} but answered {response.text!r}."
        )
        if self.answer_with:
            got, given = _gist(response), _gist(answer)
            expect(got == given, f"The server answered {given}, but the model returned {got}.")
        return response

    def expect_sent(self, *texts: str) -> str:
        if self.last_request is None:
            return ""
        sent = repr(self.last_request())
        for text in texts:
            expect(text in sent, f"{text!r} was in the request, but did not reach the server.")
        return sent


def _check_form(response: ModelResponse) -> None:
    try:
        check_response(response)
    except ModelError as error:
        raise Broken(error.message) from None
    content = response.content
    expect(json.loads(json.dumps(content)) == content, "Its blocks are stored, so they must be plain JSON.")
    calls = _calls(response)
    for call in calls:
        named = all(isinstance(call.get(field), str) and call[field] for field in ("id", "name"))
        expect(
            named and isinstance(call.get("input"), dict), f"{call} needs an id, a name and a dict as input."
        )
    expect(len({call["id"] for call in calls}) == len(calls), "Two calls have the same id.")
    stop = response.stop_reason
    cut_short = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "refusal")
    allowed = ("tool_use" if calls else "end_turn", "stop_sequence", "pause_turn", *cut_short)
    expect(
        stop in allowed, f'The stop reason is "{stop}". For this answer, use one of: {", ".join(allowed)}.'
    )
    expect(all(count >= 0 for _, count in response.usage), f"A count is negative: {response.usage!r}.")


def _calls(response: ModelResponse) -> list[Block]:
    return [block for block in response.content if block["type"] == "tool_use"]


def _gist(response: ModelResponse) -> Json:
    calls = [(call["name"], call["input"]) for call in _calls(response)]
    return {"text": response.text, "calls": calls, "stop_reason": response.stop_reason}


def _answer(text: str, *calls: Block, **fields: Any) -> ModelResponse:
    fields.setdefault("stop_reason", "tool_use" if calls else "end_turn")
    return ModelResponse(content=[text_block(text), *calls], **fields)


def _call(id: str, sku: str) -> Block:
    return {"type": "tool_use", "id": id, "name": "stock_level", "input": {"sku": sku}}


def _result(id: str, *content: str | Block, **fields: object) -> Block:
    return {"type": "tool_result", "tool_use_id": id, "content": _user(*content)["content"], **fields}


def _user(*content: str | Block) -> Message:
    return {"role": "user", "content": [text_block(one) if isinstance(one, str) else one for one in content]}


def _assistant(*content: Block) -> Message:
    return {"role": "assistant", "content": list(content)}


def _request(*messages: Message, **fields: Any) -> ModelRequest:
    return ModelRequest(messages=list(messages) or [_user("Say hello.")], chat_id="conformance", **fields)


async def _text(subject: _Subject) -> None:
    request = _request(_user("Who is it?"), _assistant(text_block("A clerk.")), _user("First.", "Second."))
    response = await subject.ask(replace(request, system="Answer briefly."))
    expect(text_of(response.content).strip(), "It answered with no text.")
    sent = subject.expect_sent("Answer briefly.", "Who is it?", "A clerk.", "First.", "Second.")
    expect("First.Second." not in sent, "It ran two texts together. Keep them apart.")


async def _calls_and_results(subject: _Subject) -> None:
    request = _request(_user("Call stock_level for A-12 and for B-34."), tools=[_TOOL])
    first = await subject.ask(request, _answer("Looking.", _call("call_1", "A-12"), _call("call_2", "B-34")))
    subject.expect_sent("stock_level", "Units on hand for one product.", "sku")
    results = [_result(call["id"], f"Count {at}: seven") for at, call in enumerate(_calls(first))]
    # It goes through the store, and comes back with whatever the model kept in its blocks.
    stored = json.loads(json.dumps(first.content, sort_keys=True))
    await subject.ask(
        replace(request, messages=[*request.messages, _assistant(*stored), _user(*results or ["Go."])])
    )
    subject.expect_sent(*(f"Count {at}: seven" for at in range(len(results))))


async def _another_models_turn(subject: _Subject) -> None:
    """What a fallback is given: calls that it did not make, of which one failed."""
    calls = _assistant(text_block("Looking."), _call("toolu_01", "A-12"), _call("toolu_02", "B-34"))
    results = [_result("toolu_01", "Seven units"), _result("toolu_02", "Unknown product", is_error=True)]
    request = _request(_user("Check both."), calls, _user(*results), tools=[_TOOL])
    await subject.ask(request)
    subject.expect_sent("B-34", "Seven units", "Unknown product")
    # A chat's tools may be turned off while its transcript still holds calls.
    await subject.ask(_request(_user("Check both."), calls, _user(*results, "Now sum it up.")))
    subject.expect_sent("Seven units", "Now sum it up.")


async def _images(subject: _Subject) -> None:
    # Google's SDK sends base64 in its form for URLs, so only the start is looked for.
    await subject.ask(_request(_user(_IMAGE, "What colour is it?")))
    subject.expect_sent(_PNG[:40])
    called, result = _assistant(_call("toolu_01", "A-12")), _result("toolu_01", "Its photo", _IMAGE)
    await subject.ask(_request(_user("Show A-12."), called, _user(result), tools=[_TOOL]))
    subject.expect_sent(_PNG[:40], "Its photo")


async def _text_files(subject: _Subject) -> None:
    source = {"type": "text", "media_type": "text/plain", "data": "Closed on Sunday"}
    await subject.ask(_request(_user({"type": "document", "source": source, "title": "hours.txt"}, "When?")))
    subject.expect_sent("Closed on Sunday", "hours.txt")


async def _typed_reply(subject: _Subject) -> None:
    fields = {"units_left": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": ["units_left"]}
    await subject.ask(
        _request(_user("Seven are left. How many?"), output_schema=schema), _answer('{"units_left": 7}')
    )
    subject.expect_sent("units_left")


async def _at_once(subject: _Subject) -> None:
    """One model serves every chat of a worker."""
    for outcome in await asyncio.gather(*(subject.ask(_request()) for _ in range(3)), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def _abort(subject: _Subject) -> None:
    def cancel_once(_kind: Literal["text", "thinking"], _text: str) -> None:
        if not task.cancelling():
            task.cancel()

    subject.arrange(_answer("One, two, three, four, five, six, seven, eight, nine, ten."))
    task = asyncio.create_task(subject.model.respond(_request(_user("Count to ten.")), cancel_once))
    await asyncio.gather(task, return_exceptions=True)
    expect(task.cancelled(), "It was not cancelled at its first delta. Stream, and let CancelledError pass.")
    await subject.ask(_request())


class _Superseded(Exception):
    """Stands for what `on_delta` raises in a worker whose step another worker has taken over."""


async def _failing_on_delta(subject: _Subject) -> None:
    def stop(_kind: Literal["text", "thinking"], _text: str) -> None:
        raise _Superseded

    subject.arrange(_answer("Hello."))
    [outcome] = await asyncio.gather(subject.model.respond(_request(), stop), return_exceptions=True)
    expect(isinstance(outcome, _Superseded), "An exception from on_delta must pass through unchanged.")


async def _lifecycle(subject: _Subject) -> None:
    model = subject.model
    expect(model.name.strip(), "It has no name.")
    model.check()
    window = model.context_window()
    expect(window is None or (type(window) is int and window > 0), f"Its context window is {window!r}.")
    await model.aclose()
    await model.aclose()
    await subject.ask(_request())


async def _stop_reasons(subject: _Subject) -> None:
    for reason in ("max_tokens", "refusal"):
        await subject.ask(_request(), _answer("It was a dark and", stop_reason=reason))


async def _usage(subject: _Subject) -> None:
    spent = Usage(input_tokens=30, cache_read_tokens=100, output_tokens=7)
    usage = (await subject.ask(_request(), _answer("Hello.", usage=spent))).usage
    usage = usage.model_copy(update={"cost": None})  # It is the worker that works out the cost.
    expect(usage == spent, f"The server counted {spent!r}, not {usage!r}. Count cached tokens once.")


async def _errors(subject: _Subject) -> None:
    for kind, retryable in _ERRORS.items():
        wait = 7 if kind == "rate_limit" else None
        subject.arrange(ModelError(kind, "A failure", retryable=retryable, retry_after=wait))
        [error] = await asyncio.gather(
            subject.model.respond(_request(), lambda _kind, _text: None), return_exceptions=True
        )
        got = (error.kind, error.retryable, error.retry_after) if isinstance(error, ModelError) else error
        wanted = (kind, retryable, wait)
        expect(
            got == wanted,
            f"Raise a ModelError whose kind, retryable and retry_after are {wanted}, not {got!r}.",
        )


_CHECKS: dict[str, Callable[[_Subject], Awaitable[None]]] = {
    "text": _text,
    "calls": _calls_and_results,
    "another_models_turn": _another_models_turn,
    "images": _images,
    "text_files": _text_files,
    "typed_reply": _typed_reply,
    "at_once": _at_once,
    "abort": _abort,
    "failing_on_delta": _failing_on_delta,
    "lifecycle": _lifecycle,
    "stop_reasons": _stop_reasons,
    "usage": _usage,
    "errors": _errors,
}
_NEED_A_FAKE = ("stop_reasons", "usage", "errors")
