"""Routes that list chats, start one, and say how one stands."""

import asyncio
import secrets
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Annotated
from urllib.parse import quote

from fastapi import Query
from pydantic import BaseModel
from sqlalchemy import Connection
from temporalio.common import WorkflowIDConflictPolicy

from ..client import Chat, ChatNotFound, InvalidInput, Unavailable
from ..client.errors import calling_temporal
from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.prompts import Usage
from ..protocol.start import ForkFrom
from ..protocol.status import ChatInfo, Status
from ..protocol.wire import Json, Name
from ..store import outcomes
from ..store.transaction import read_row
from .backend import Backend, Readable, TheBackend, TheCaller, routes
from .bodies import StartBody
from .callers import Caller
from .prompts import Key

router = routes("chats")

_GLANCE_SECONDS = 2


class CallerInfo(BaseModel):
    """`id` is null on a gateway with no authentication."""

    id: str | None
    name: str | None
    email: str | None
    may_set: list[str]


class ListedChat(ChatInfo):
    """`next_alarm` and `approvals` come from a worker, and are left empty if none answers."""

    next_alarm: datetime | None = None
    approvals: int = 0


class ChatPage(BaseModel):
    chats: list[ListedChat]
    more: bool


class Started(BaseModel):
    id: str
    prompt_id: str | None = None


class ChatStatus(Status):
    id: str
    parent: str | None
    workflow_id: str
    workflow_url: str | None


@router.get("/caller", name="caller")
async def who_calls(backend: TheBackend, caller: TheCaller) -> CallerInfo:
    """Who the token names, and which start fields and settings a caller may give."""
    return CallerInfo(id=caller.id, name=caller.name, email=caller.email, may_set=backend.settings.may_set)


@router.get("/chats")
async def chats(
    backend: TheBackend,
    caller: TheCaller,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    before: Annotated[Name | None, Query(description="The last id of the page before.")] = None,
) -> ChatPage:
    """The caller's chats, newest first, without their delegations."""
    before = before and caller.workflow_id(before)
    found = await backend.wakeful.chats(limit=limit + 1, before=before, caller=caller.id)
    # The operator can start a chat in a caller's name under any id, which that caller could not then open.
    own = [chat for chat in found[:limit] if caller.has(chat.id)]
    statuses = await asyncio.gather(*(_glance(backend, chat) for chat in own))
    listed = [
        ListedChat(
            **chat.model_dump(exclude={"id"}),
            id=caller.own_id(chat.id),
            next_alarm=status.alarms[0].at if status and status.alarms else None,
            approvals=len(status.approvals) if status else 0,
        )
        for chat, status in zip(own, statuses, strict=True)
    ]
    return ChatPage(chats=listed, more=len(found) > limit)


async def _glance(backend: Backend, chat: ChatInfo) -> Status | None:
    """A query loads its chat into a worker, so ask only once for each change, and never of an idle one."""
    if chat.state in ("idle", "closed"):
        return None
    as_of, known = backend.statuses.get(chat.id, (None, None))
    if as_of != chat.updated_at:
        with suppress(TimeoutError, Unavailable, ChatNotFound):
            async with asyncio.timeout(min(_GLANCE_SECONDS, backend.settings.backend_timeout / 2)):
                known = await backend.wakeful.chat(chat.id).status()
            backend.statuses[chat.id] = (chat.updated_at, known)
    return known


@router.post("/chats", status_code=202)
async def start(
    backend: TheBackend, caller: TheCaller, body: StartBody | None = None, key: Key = None
) -> Started:
    """Start a chat, or fork one. If it is already running, only `prompt` counts."""
    body = body or StartBody()
    # A repeat of this request must arrive at the same chat.
    id = body.id or f"chat-{sha256(key.encode()).hexdigest()[:16] if key else secrets.token_hex(8)}"
    fields = backend.permitted(body.model_dump(exclude_unset=True, exclude={"id", "prompt", "fork_from"}))
    if body.fork_from:
        fields["fork_from"] = await _origin(backend, caller, body.fork_from)
    chat = caller.chat(backend.wakeful, id, **fields)
    if body.prompt:
        caller.check_content(body.prompt)
        return Started(id=id, prompt_id=await chat.send(body.prompt, id=key, sender=caller.sender))
    await _start_quietly(backend, chat)
    return Started(id=id)


async def _origin(backend: Backend, caller: Caller, origin: ForkFrom) -> Json:
    source, store = caller.workflow_id(origin.chat), await backend.connection.store()
    row = await store.read(lambda connection: read_row(connection, source))
    if row is None:
        raise InvalidInput("fork_from.chat: there is no such chat.")
    if origin.turn is not None and origin.turn > row.turns:
        raise InvalidInput(f"fork_from.turn: there is no turn {origin.turn}; give 0 to {row.turns}.")
    return {"chat": source, "turn": origin.turn}


async def _start_quietly(backend: Backend, chat: Chat) -> None:
    await backend.wakeful.temporal.start_workflow(
        CHAT_WORKFLOW,
        chat._start,  # pyright: ignore[reportPrivateUsage]
        id=chat.id,
        task_queue=backend.wakeful.task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )


@router.get("/chats/{chat_id}")
async def status(found: Readable, backend: TheBackend, caller: TheCaller) -> ChatStatus:
    """State, queue, alarms, jobs and approvals."""
    chat, temporal, ui = found.chat, backend.wakeful.temporal, backend.settings.temporal_ui_url
    current = None
    with suppress(ChatNotFound), calling_temporal(chat.id):
        if (await temporal.get_workflow_handle(chat.id).describe()).close_time is None:
            current = await chat.status()
    url = f"{ui}/namespaces/{quote(temporal.namespace, safe='')}/workflows/{quote(chat.id, safe='')}"
    return ChatStatus(
        **dict(current or await _closed(backend, chat)),
        id=caller.own_id(chat.id),
        parent=found.parent and caller.own_id(found.parent),
        workflow_id=chat.id,
        workflow_url=url if ui else None,
    )


async def _closed(backend: Backend, chat: Chat) -> Status:
    """From the store, which keeps a chat after Temporal has forgotten it, and knows no terminated queue."""
    store = await backend.connection.store()

    def read(connection: Connection) -> Json:
        if (row := read_row(connection, chat.id)) is None:
            return {"turns": 0, "usage": Usage()}
        last = outcomes.turn(connection, chat.id, row.turns)
        reply = last and last.reply().bounded()
        return {"agent": row.agent, "turns": row.turns, "usage": row.usage or {}, "last_reply": reply}

    lists = ("queue", "steering", "reminders", "alarms", "jobs", "approvals", "rejected")
    nothing: Json = {"state": "closed", "queued": 0, "self_wakes": 0} | {name: [] for name in lists}
    return Status.model_validate(nothing | await store.read(read))
