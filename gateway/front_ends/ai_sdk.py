"""The Vercel AI SDK's UI message stream, for `useChat`.

No `start-step` is ever sent, so to the client a whole message is one step, which `reset-step` empties. Every
stream thus begins its message anew, whatever the page has of it.
"""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, StrictBool
from pydantic.alias_generators import to_camel
from sqlalchemy import Connection

from ...client import InvalidInput
from ...client.errors import checking
from ...protocol.files import File
from ...protocol.status import Approval
from ...protocol.wire import Json, Name
from ...store.chat import reading
from ...store.chat.transaction import read_row
from ...store.events import event_log
from ..backend import IdInPath, TheBackend, TheCaller, routes
from ..prompts import Key
from . import needs
from .changes import Begin, Called, Change, Returned, Words
from .exchanges import Call, Exchange, history, id_for
from .following import Ending, Follower
from .needs import Need
from .streaming import STREAM, file_urls, stream
from .taking import Wish, last_said, take
from .written import Attached, Written

router = routes("front ends")

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_RECENT_MESSAGES = 20


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class UiApproval(_Camel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class UiPart(_Camel):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    error_text: str | None = None
    approval: UiApproval | None = None


class UiMessage(_Camel):
    id: str
    role: str
    parts: list[UiPart]


class UiRequest(_Camel):
    id: Name
    messages: list[UiMessage]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    replaces: str | None = None
    tools: dict[str, Json] | None = None
    start: Json | None = None


class UiHistory(BaseModel):
    messages: list[Json]
    before: str | None
    """Pass it on for older messages, if there are any."""
    cursor: int
    """For the chat's `events`, which tell of later turns."""


@router.post("/ai-sdk", response_class=Response, responses=STREAM)
async def ai_sdk(
    request: Request, backend: TheBackend, caller: TheCaller, body: UiRequest, key: Key = None
) -> Response:
    """Take what is new in a `useChat` request, and stream the answer."""
    follower, _ = await take(backend, caller, _wish(body, key))
    return stream(follower, _Chunks(file_urls(request, body.id)), _HEADERS)


@router.get("/ai-sdk/{chat_id}/stream", response_class=Response, responses={**STREAM, 204: {}})
async def ai_sdk_stream(
    request: Request, chat_id: IdInPath, backend: TheBackend, caller: TheCaller
) -> Response:
    """The agent's latest message from its start, whoever began its turn. 204 if the chat has nothing."""
    store, id = await backend.connection.store(), caller.workflow_id(chat_id)
    row = await store.read(lambda connection: read_row(connection, id))
    if row is None or (row.head is None and row.state != "running"):
        return Response(status_code=204)
    return stream(Follower(store, id, caller, None), _Chunks(file_urls(request, chat_id)), _HEADERS)


@router.get("/ai-sdk/{chat_id}/messages")
async def ai_sdk_messages(
    request: Request,
    chat_id: IdInPath,
    backend: TheBackend,
    caller: TheCaller,
    limit: Annotated[int, Query(ge=1, le=500, description="Of the agent's messages.")] = 50,
    before: Name | None = None,
) -> UiHistory:
    """The latest messages, oldest first, as `useChat` takes them. A chat that has not begun has none."""
    id, url_of = caller.workflow_id(chat_id), file_urls(request, chat_id)

    def read(connection: Connection) -> UiHistory:
        if (row := read_row(connection, id)) is None:
            return UiHistory(messages=[], before=None, cursor=event_log.latest_cursor(connection, id))
        if before is not None:
            reading.transcript(connection, id, None, before, 1)  # It raises for another chat's entry.
        found = history(connection, before or row.head, limit)
        messages = [message for each in found for message in _messages(each, url_of)]
        return UiHistory(messages=messages, before=found[0].before if found else None, cursor=row.cursor)

    with checking("history page"):
        return await (await backend.connection.store()).read(read)


def _wish(body: UiRequest, key: str | None) -> Wish:
    newest_first = body.messages[::-1]
    said = last_said([each.role for each in newest_first])
    after, own = said.start, newest_first[said][::-1]
    if (regenerate := body.trigger == "regenerate-message") and (after or not own):
        raise InvalidInput("Only an answer to a message of yours can be regenerated.")
    parts = (part for each in body.messages[-_RECENT_MESSAGES:] for part in each.parts)
    return Wish(
        chat_id=body.id,
        written=[_written(each) for each in own],
        is_last=not after,
        has_own_answer=bool(own) and newest_first[0].id == id_for(own[-1].id),
        regenerate=regenerate,
        replaces=body.replaces or (body.message_id if own and body.message_id == own[-1].id else None),
        key=key,
        responses=[response for part in parts if (response := _response(part))],
        tools=[each | {"name": name} for name, each in (body.tools or {}).items()],
        start=body.start,
    )


def _written(message: UiMessage) -> Written:
    text = "\n".join(part.text for part in message.parts if part.type == "text")
    files = [
        Attached(part.url, part.media_type, part.filename) for part in message.parts if part.type == "file"
    ]
    return Written(message.id, text, files)


def _response(part: UiPart) -> needs.Response | None:
    id = (part.approval.id if part.approval else part.tool_call_id or "").partition("@")[0]
    if part.state == "approval-responded" and part.approval:
        return needs.Response(id, approve=part.approval.approved, reason=part.approval.reason)
    if part.state == "output-error":
        return needs.Response(id, text=f"It failed: {part.error_text}")
    if part.state == "output-available":
        text = part.output if isinstance(part.output, str) else json.dumps(part.output, ensure_ascii=False)
        return needs.Response(id, text=text)
    return None


def _messages(exchange: Exchange, url_of: Callable[[File], str]) -> Iterator[Json]:
    def files(some: list[File]) -> list[Json]:
        return [
            {"type": "file", "mediaType": f.media_type, "filename": f.name, "url": url_of(f)} for f in some
        ]

    for said in exchange.said:
        text = [{"type": "text", "text": said.text}] if said.text else []
        yield {"id": said.id, "role": "user", "parts": [*files(said.files), *text]}
    parts: list[Json] = []
    for step in exchange.steps:
        words = (("reasoning", step.reasoning), ("text", step.text))
        parts += [{"type": kind, "text": text, "state": "done"} for kind, text in words if text]
        parts += map(_tool_part, step.calls)
    if parts := [*parts, *files(exchange.files)]:
        yield {"id": exchange.id, "role": "assistant", "metadata": {"cause": exchange.cause}, "parts": parts}


def _tool_part(call: Call) -> Json:
    part = {
        "type": f"tool-{call.name}",
        "toolCallId": call.id,
        "input": call.arguments,
        "providerExecuted": True,
    }
    if (result := call.result) is None:
        return part | {"state": "input-available"}
    if result.is_denial:
        return part | {"state": "output-denied", "approval": {"id": call.id, "approved": False}}
    if result.is_error:
        return part | {"state": "output-error", "errorText": result.text}
    return part | {"state": "output-available", "output": result.value}


class _Chunks:
    def __init__(self, url_of: Callable[[File], str]) -> None:
        self._url_of = url_of
        self._open: Words | None = None
        self._unended: dict[str, Call] = {}
        self._message_id = ""

    def opening(self) -> Iterator[object]:
        return iter(())

    async def beginning(self, begin: Begin) -> list[object]:
        start = {
            "type": "start",
            "messageId": begin.exchange.id,
            "messageMetadata": {"cause": begin.exchange.cause},
        }
        self._message_id, self._unended = begin.exchange.id, {}
        return [*self._close(), start, {"type": "reset-step"}]

    def change(self, change: Change) -> Iterator[object]:
        if isinstance(change, Words):
            if self._open is None or (self._open.step, self._open.kind) != (change.step, change.kind):
                yield from self._close()
                yield {"type": f"{change.kind}-start", "id": str(change.step)}
            self._open = change
            yield {"type": f"{change.kind}-delta", "id": str(change.step), "delta": change.text}
            return
        yield from self._close()
        if isinstance(change, Called):
            call = self._unended[change.call.id] = change.call
            yield _input(call.id, call.name, call.arguments, by_page=False)
        elif isinstance(change, Returned):
            self._unended.pop(change.call.id, None)
            yield from _output(change.call)
        elif isinstance(change, File):
            yield {"type": "file", "mediaType": change.media_type, "url": self._url_of(change)}

    def ending(self, ending: Ending) -> Iterator[object]:
        yield from self._close()
        for need in ending.needs:
            self._unended.pop(need.call.id if need.call else "", None)
            yield from _asking(need, f"{need.id}@{self._message_id}")
        # `useChat` sends a person's decision only once every other call of the message has an output.
        for id in self._unended if ending.needs else ():
            yield {"type": "tool-output-available", "toolCallId": id, "output": "It has no result yet."}
        if failure := ending.failure:
            yield {"type": "error", "errorText": failure.message}
        elif ending.is_aborted:
            yield {"type": "abort"}
        else:
            yield {"type": "finish", "finishReason": "tool-calls" if ending.needs else "stop"}
        yield b"[DONE]"

    def _close(self) -> Iterator[Json]:
        if (words := self._open) is not None:
            self._open = None
            yield {"type": f"{words.kind}-end", "id": str(words.step)}


def _input(id: str, name: str, arguments: Json, *, by_page: bool) -> Json:
    """The client calls its `onToolCall` for any call that no provider executes."""
    return {
        "type": "tool-input-available",
        "toolCallId": id,
        "toolName": name,
        "input": arguments,
        "providerExecuted": not by_page,
    }


def _output(call: Call) -> Iterator[Json]:
    assert call.result is not None
    if call.result.is_denial:
        yield {"type": "tool-approval-request", "toolCallId": call.id, "approvalId": call.id}
        yield {"type": "tool-approval-response", "approvalId": call.id, "approved": False}
        yield {"type": "tool-output-denied", "toolCallId": call.id}
    elif call.result.is_error:
        yield {"type": "tool-output-error", "toolCallId": call.id, "errorText": call.result.text}
    else:
        yield {"type": "tool-output-available", "toolCallId": call.id, "output": call.result.value}


def _asking(need: Need, id: str) -> Iterator[Json]:
    """A need that is about no call of this message gets a part of its own.

    Its id names the message too, since a need may be shown again, and the client responds to the first.
    """
    if isinstance(asked := need.asked, Approval):
        if need.call is None:
            yield _input(id, asked.tool, asked.arguments, by_page=False)
        yield {
            "type": "tool-approval-request",
            "toolCallId": need.call.id if need.call else id,
            "approvalId": id,
        }
    elif call := need.call:
        yield _input(call.id, call.name, call.arguments, by_page=True)
    else:
        yield _input(id, "question", {"question": asked.question, "options": asked.options}, by_page=True)
