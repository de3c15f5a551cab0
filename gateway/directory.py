"""Routes that say who calls, start a chat, and say how one stands."""

import secrets
from contextlib import suppress
from hashlib import sha256
from urllib.parse import quote

from pydantic import BaseModel
from temporalio.common import WorkflowIDConflictPolicy

from ..client import Chat, ChatNotFound, InvalidInput
from ..client.errors import calling_temporal
from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.prompts import Usage
from ..protocol.start import ForkFrom
from ..protocol.status import ChatInfo, Status
from ..protocol.wire import Json
from ..store.chat import listing, outcomes
from ..store.chat.transaction import read_row
from .backend import Backend, Readable, TheBackend, TheCaller, check_right, routes
from .bodies import StartBody
from .callers import Caller
from .finding import own_id_of
from .prompts import Key
from .roles import Role

router = routes("chats")


class CallerInfo(BaseModel):
    """`id` is null on a gateway with no authentication."""

    id: str | None
    name: str | None
    email: str | None
    may_set: list[str]
    roles: list[Role]
    may_add_mcp_servers: bool


class Started(BaseModel):
    id: str
    prompt_id: str | None = None


class ChatStatus(Status):
    id: str
    own_id: str
    """The id by which its own caller knows it."""
    caller_name: str | None
    parent: str | None
    may_control: bool
    may_decide: bool
    workflow_id: str
    workflow_url: str | None


@router.get("/caller", name="caller")
async def who_calls(backend: TheBackend, caller: TheCaller) -> CallerInfo:
    """Who the token names, its roles, and which start fields and settings a caller may give."""
    may_set, roles = backend.may_set(caller), list(caller.roles)
    return CallerInfo(
        id=caller.id,
        name=caller.name,
        email=caller.email,
        may_set=may_set,
        roles=roles,
        may_add_mcp_servers=backend.offers_mcp,
    )


@router.post("/chats", status_code=202)
async def start(
    backend: TheBackend, caller: TheCaller, body: StartBody | None = None, key: Key = None
) -> Started:
    """Start a chat, or fork one. If it is already running, only `prompt` counts."""
    body = body or StartBody()
    # A repeat of this request must arrive at the same chat.
    id = body.id or f"chat-{sha256(key.encode()).hexdigest()[:16] if key else secrets.token_hex(8)}"
    fields = backend.permitted(
        caller, body.model_dump(exclude_unset=True, exclude={"id", "prompt", "fork_from"})
    )
    if body.fork_from:
        # A fork is its maker's, and would otherwise take its source's caller.
        fields |= {"fork_from": await _origin(backend, caller, body.fork_from), "caller": None}
    chat = caller.chat(backend.wakeful, id, **fields)
    if body.prompt:
        caller.check_content(body.prompt)
        return Started(id=id, prompt_id=await chat.send(body.prompt, id=key, sender=caller.sender))
    await _start_quietly(backend, chat)
    return Started(id=id)


async def _origin(backend: Backend, caller: Caller, origin: ForkFrom) -> Json:
    if caller.reaches(origin.chat) and (found := await backend.stored(caller, origin.chat)):
        check_right(found, caller, "operator")
        source = found.chat.id
    else:
        source = caller.workflow_id(origin.chat)
    store = await backend.connection.store()
    row = await store.read(lambda connection: read_row(connection, source))
    if row is None:
        raise InvalidInput("fork_from.chat: there is no such chat.")
    if origin.turn is not None and origin.turn > row.turns:
        raise InvalidInput(f"fork_from.turn: there is no turn {origin.turn}; give 0 to {row.turns}.")
    return {"chat": source, "turn": origin.turn}


async def _start_quietly(backend: Backend, chat: Chat) -> None:
    start = chat._start  # pyright: ignore[reportPrivateUsage]
    await backend.wakeful.temporal.start_workflow(
        CHAT_WORKFLOW,
        start,
        id=chat.id,
        task_queue=backend.wakeful.task_queue,
        priority=backend.connection.priority_of(start),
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
    info = await (await backend.connection.store()).read(lambda connection: listing.one(connection, chat.id))
    for approval in current.approvals if current else ():
        approval.chat_id = caller.id_of(chat.id) if approval.chat_id == chat.id else approval.chat_id
    return ChatStatus(
        **dict(current or await _closed(backend, info)),
        id=caller.id_of(chat.id),
        own_id=own_id_of(info) if info else caller.own_id(chat.id),
        caller_name=info and info.caller_name,
        parent=found.parent and caller.id_of(found.parent),
        may_control=found.allows(caller, "operator"),
        may_decide=found.allows(caller, "approver"),
        workflow_id=chat.id,
        workflow_url=url if ui else None,
    )


async def _closed(backend: Backend, info: ChatInfo | None) -> Status:
    """From the store, which keeps a chat after Temporal has forgotten it, and knows no terminated queue."""
    facts: Json = {"turns": 0, "usage": Usage()}
    if info is not None:
        store = await backend.connection.store()
        last = await store.read(lambda connection: outcomes.turn(connection, info.id, info.turns))
        facts = {"agent": info.agent, "turns": info.turns, "usage": info.usage, "attention": info.attention}
        facts["last_reply"] = last and last.reply().bounded()
    lists = ("queue", "steering", "reminders", "alarms", "jobs", "approvals", "rejected")
    nothing: Json = {"state": "closed", "queued": 0, "self_wakes": 0} | {name: [] for name in lists}
    return Status.model_validate(nothing | facts)
