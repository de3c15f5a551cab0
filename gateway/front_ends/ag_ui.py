"""AG-UI. A snapshot of the messages takes text back, and gives a page its history."""

import json
from collections.abc import Callable, Iterator
from typing import Any, cast

from ag_ui import core
from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, StrictBool

from ...client import InvalidInput
from ...client.errors import checking
from ...protocol.files import File
from ...protocol.status import Approval
from ...protocol.wire import Json, scrub
from ...store.store import Store
from ..backend import TheBackend, TheCaller, routes
from . import needs
from .changes import Begin, Called, Change, Returned, Words
from .exchanges import Call, Exchange, Said, history
from .following import Ending
from .needs import Need
from .streaming import STREAM, file_urls, stream
from .taking import Wish, last_said, take
from .written import Attached, Written

router = routes("front ends")

_SNAPSHOT_EXCHANGES = 500
_DECLINED = "The person declined to answer."
_FILE = "file"
# Without this, a snapshot that has no file leaves those that the client has.
_OWNS_FILES = {"@ag-ui/client": {"authoritativeActivityTypes": [_FILE]}}


class _Props(BaseModel):
    regenerate: StrictBool = False
    replaces: str | None = None
    start: Json | None = None


class _Decision(BaseModel):
    model_config = ConfigDict(title="Decision")

    approved: StrictBool
    reason: str | None = None
    arguments: Json | None = None


@router.post("/ag-ui", response_class=Response, responses=STREAM)
async def ag_ui(
    request: Request, backend: TheBackend, caller: TheCaller, body: core.RunAgentInput
) -> Response:
    """Take what is new in a run's input, and stream the answer. With nothing new, the thread as it stands."""
    with checking("run"):
        wish = _wish(body)
    follower, only_adds = await take(backend, caller, wish)
    return stream(follower, _Events(body, follower.store, file_urls(request, body.thread_id), only_adds))


def _wish(body: core.RunAgentInput) -> Wish:
    props = _Props.model_validate(body.forwarded_props or {})
    newest_first = [each for each in reversed(body.messages) if each.role not in ("system", "developer")]
    said = last_said([each.role for each in newest_first])
    after, own = said.start, newest_first[said]
    written = [_written(each) for each in own if isinstance(each, core.UserMessage)][::-1]
    if props.regenerate and not written:
        raise InvalidInput("Only an answer to a message of yours can be regenerated.")
    results = [_result(each) for each in body.messages if isinstance(each, core.ToolMessage)]
    return Wish(
        chat_id=body.thread_id,
        written=written,
        is_last=not after or props.regenerate,
        regenerate=props.regenerate,
        replaces=props.replaces,
        key=body.run_id,
        responses=[*results, *map(_resumed, body.resume or ())],
        tools=[each.model_dump(include={"name", "description", "parameters"}) for each in body.tools or ()],
        start=props.start,
    )


def _text(content: str | list[Any]) -> str:
    return (
        content
        if isinstance(content, str)
        else "\n".join(each.text for each in content if each.type == "text")
    )


def _written(message: core.UserMessage) -> Written:
    files: list[Attached] = []
    for part in () if isinstance(message.content, str) else message.content:
        if not isinstance(part, core.TextPart):
            source, notes = part.source, part.model_dump().get("metadata")
            name = cast(Json, notes).get("filename") if isinstance(notes, dict) else None
            url = f"data:;base64,{source.value}" if source.type == "data" else source.value
            files.append(Attached(url, source.mime_type, name if isinstance(name, str) else None))
    return Written(message.id, _text(message.content), files)


def _result(message: core.ToolMessage) -> needs.Response:
    return needs.Response(
        message.tool_call_id, text=f"It failed: {message.error}" if message.error else _text(message.content)
    )


def _resumed(entry: core.ResumeEntry) -> needs.Response:
    id, payload = entry.interrupt_id, entry.payload
    if entry.status == "cancelled":
        return needs.Response(id, approve=False, text=_DECLINED)
    if payload is None:  # The client allows no run that leaves an interrupt out, so this leaves one open.
        return needs.Response(id)
    if isinstance(payload, str):
        return needs.Response(id, text=payload)
    decision = _Decision.model_validate({"approved": payload} if isinstance(payload, bool) else payload)
    return needs.Response(id, decision.approved, reason=decision.reason, arguments=decision.arguments)


def _id(exchange_id: str, step: int, kind: str = "text") -> str:
    return f"{exchange_id}.{step}" + ("" if kind == "text" else f".{kind}")


class _Events:
    def __init__(
        self, run: core.RunAgentInput, store: Store, url_of: Callable[[File], str], only_adds: bool
    ) -> None:
        self._run, self._store, self._url_of, self._only_adds = run, store, url_of, only_adds
        self._ids: Json = scrub({"thread_id": run.thread_id, "run_id": run.run_id})
        self._exchange: str | None = None
        self._open: Words | None = None
        self._has_reasoning = any(each.role == "reasoning" for each in run.messages)

    def opening(self) -> Iterator[object]:
        yield core.RunStartedEvent(**self._ids, protocol_version=core.PROTOCOL_VERSION)

    async def beginning(self, begin: Begin) -> list[object]:
        events: list[object] = [*self._close()]
        is_first, exchange, self._exchange = self._exchange is None, begin.exchange, begin.exchange.id
        if is_first and self._only_adds:
            return events
        before = await self._store.read(lambda c: history(c, exchange.before, _SNAPSHOT_EXCHANGES))
        messages = [
            *(each for earlier in before for each in self._messages(earlier)),
            *map(self._user, exchange.said),
        ]
        # The client keeps its own reasoning unless a snapshot has some, and appends whatever it lacks.
        blank = core.ReasoningMessage(id=_id(exchange.id, 0, "reasoning"), content="")
        if self._has_reasoning and not any(each.role == "reasoning" for each in messages):
            messages.append(blank)
        if is_first and not self._is_in_order(messages):
            events.append(
                core.MessagesSnapshotEvent(messages=[blank] * self._has_reasoning, metadata=_OWNS_FILES)
            )
        return [*events, core.MessagesSnapshotEvent(messages=messages, metadata=_OWNS_FILES)]

    def _is_in_order(self, messages: list[core.Message]) -> bool:
        ours = {each.id: None for each in messages if each.role != "activity"}
        theirs = [each.id for each in self._run.messages if each.id in ours]
        return theirs == list(ours)[: len(theirs)]

    def change(self, change: Change) -> Iterator[object]:
        exchange = self._exchange or ""
        if isinstance(change, Words):
            yield from self._words(change, _id(exchange, change.step, change.kind))
            return
        yield from self._close()
        if isinstance(change, Called):
            id, parent = change.call.id, _id(exchange, change.step)
            yield core.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=change.call.name, parent_message_id=parent
            )
            yield core.ToolCallArgsEvent(tool_call_id=id, delta=json.dumps(change.call.arguments))
            yield core.ToolCallEndEvent(tool_call_id=id)
        elif isinstance(change, Returned):
            told = _tool_message(change.call)
            yield core.ToolCallResultEvent(
                message_id=told.id,
                tool_call_id=told.tool_call_id,
                content=told.content,
                metadata=told.metadata,
            )
        elif isinstance(change, File):
            shared = self._shared(exchange, change)
            yield core.ActivitySnapshotEvent(
                message_id=shared.id, activity_type=_FILE, content=shared.content
            )

    def _words(self, words: Words, id: str) -> Iterator[object]:
        if self._open is None or (self._open.step, self._open.kind) != (words.step, words.kind):
            yield from self._close()
            if words.kind == "text":
                yield core.TextMessageStartEvent(message_id=id, role="assistant")
            else:
                self._has_reasoning = True
                yield from (
                    core.ReasoningStartEvent(message_id=id),
                    core.ReasoningMessageStartEvent(message_id=id),
                )
        self._open = words
        content = core.TextMessageContentEvent if words.kind == "text" else core.ReasoningMessageContentEvent
        yield content(message_id=id, delta=words.text)

    def _close(self) -> Iterator[object]:
        if (words := self._open) is not None:
            self._open, id = None, _id(self._exchange or "", words.step, words.kind)
            if words.kind == "text":
                yield core.TextMessageEndEvent(message_id=id)
            else:
                yield from (
                    core.ReasoningMessageEndEvent(message_id=id),
                    core.ReasoningEndEvent(message_id=id),
                )

    def ending(self, ending: Ending) -> Iterator[object]:
        yield from self._close()
        if failure := ending.failure:
            yield core.RunErrorEvent(message=failure.message, code=failure.kind)
            return
        if self._exchange is None:
            yield core.MessagesSnapshotEvent(messages=[], metadata=_OWNS_FILES)
        if interrupts := [_interrupt(each) for each in ending.needs if not each.is_for_page]:
            outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif ending.is_aborted:
            outcome = core.RunFinishedCancelledOutcome()
        else:
            pending = [each.call.id for each in ending.needs if each.call]
            outcome = core.RunFinishedSuccessOutcome(pending_tool_call_ids=pending or None)
        yield core.RunFinishedEvent(**self._ids, outcome=outcome)

    def _messages(self, exchange: Exchange) -> Iterator[core.Message]:
        yield from map(self._user, exchange.said)
        for index, step in enumerate(exchange.steps):
            if step.reasoning:
                yield core.ReasoningMessage(id=_id(exchange.id, index, "reasoning"), content=step.reasoning)
            calls = [
                core.ToolCall(
                    id=c.id, function=core.FunctionCall(name=c.name, arguments=json.dumps(c.arguments))
                )
                for c in step.calls
            ]
            if step.text or calls:
                yield core.AssistantMessage(
                    id=_id(exchange.id, index), content=step.text or None, tool_calls=calls or None
                )
            yield from (_tool_message(call) for call in step.calls if call.result)
        yield from (self._shared(exchange.id, file) for file in exchange.files)

    def _user(self, said: Said) -> core.UserMessage:
        parts: list[Any] = [
            (core.ImagePart if file.media_type.startswith("image/") else core.DocumentPart)(
                source=core.UrlSource(value=self._url_of(file), mime_type=file.media_type),
                metadata={"filename": file.name},
            )
            for file in said.files
        ]
        text = scrub(said.text)
        return core.UserMessage(id=said.id, content=[*parts, core.TextPart(text=text)] if parts else text)

    def _shared(self, exchange_id: str, file: File) -> core.ActivityMessage:
        content = {
            "name": file.name,
            "mediaType": file.media_type,
            "size": file.size,
            "url": self._url_of(file),
        }
        return core.ActivityMessage(
            id=f"{exchange_id}.{file.sha256[:16]}.{file.name}", activity_type=_FILE, content=content
        )


def _tool_message(call: Call) -> core.ToolMessage:
    assert call.result is not None
    # A result's event has no field for an error.
    metadata = {"isError": True} if call.result.is_error else None
    return core.ToolMessage(
        id=f"{call.id}.result", tool_call_id=call.id, content=call.result.text, metadata=metadata
    )


def _interrupt(need: Need) -> core.Interrupt:
    """It has no `expiresAt`, past which the client would only let it be cancelled."""
    if isinstance(asked := need.asked, Approval):
        return core.Interrupt(
            id=need.id,
            reason="tool_call",
            message=f'Allow a call of "{asked.tool}"?',
            tool_call_id=need.call and need.call.id,
            response_schema=_Decision.model_json_schema(),
            metadata={"tool": asked.tool, "arguments": need.call.arguments if need.call else asked.arguments},
        )
    schema: Json = {"type": "string"} | ({"examples": asked.options} if asked.options else {})
    return core.Interrupt(id=need.id, reason="input_required", message=asked.question, response_schema=schema)
