"""A followed exchange as Server-Sent Events, in either protocol."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any, Protocol

from fastapi import Request
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from ...client import CursorError, StoreError
from ...protocol.files import File
from ...protocol.prompts import Reply
from ..addresses import base_url
from ..files import path_of
from ..problems import refusal_for
from .changes import Begin, Change, Told
from .following import Ending, Follower

STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class Encoder(Protocol):
    def opening(self) -> Iterator[object]: ...

    async def beginning(self, begin: Begin) -> list[object]: ...

    def change(self, change: Change) -> Iterator[object]: ...

    def ending(self, ending: Ending) -> Iterator[object]: ...


def file_urls(request: Request, chat_id: str) -> Callable[[File], str]:
    base = base_url(request)
    return lambda file: base + path_of(chat_id, file)


def stream(
    follower: Follower, encoder: Encoder, headers: dict[str, str] | None = None
) -> EventSourceResponse:
    async def frames() -> AsyncGenerator[bytes]:
        yield _framed([*encoder.opening()]) or b": open\n\n"
        async with aclosing(_encoded(follower, encoder)) as batches:
            async for batch in batches:
                if batch:
                    yield _framed(batch)

    return EventSourceResponse(frames(), sep="\n", headers=headers)


async def _encoded(follower: Follower, encoder: Encoder) -> AsyncGenerator[list[object]]:
    told = Told()
    try:
        async with aclosing(follower.follow()) as views:
            async for view in views:
                if isinstance(view, Ending):
                    yield [*encoder.ending(view)]
                    return
                batch: list[object] = []
                for change in told.changes_to(view):
                    batch += (
                        await encoder.beginning(change)
                        if isinstance(change, Begin)
                        else encoder.change(change)
                    )
                yield batch
    except (CursorError, StoreError) as error:
        refusal = refusal_for(error)
        failed = {
            "prompt_id": "",
            "outcome": "failed",
            "error": {"kind": refusal.kind, "message": refusal.message},
        }
        yield [*encoder.ending(Ending(Reply.model_validate(failed)))]


def _framed(events: list[object]) -> bytes:
    return b"".join(
        b"data: %s\n\n" % (each if isinstance(each, bytes) else to_json(each, by_alias=True))
        for each in events
    )
