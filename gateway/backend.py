"""What the routes work with: the client, the store, and the chat that a request names."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, get_args
from urllib.parse import unquote

from cachetools import LRUCache
from fastapi import APIRouter, Depends, Path, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BeforeValidator, Field
from sqlalchemy import select, true

from ..client import Chat, ChatNotFound, Wakeful
from ..client.errors import calling_temporal
from ..protocol import limits
from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.status import Status
from ..protocol.wire import Json, Name, one_line
from ..store.sql.tables import REMAINS, chats
from .callers import ANY_CHAT, ID_CHARS, Caller, caller_of
from .problems import Problem, Refusal, no_such_chat
from .roles import Role
from .settings import CallerField, GatewaySettings


@dataclass(frozen=True)
class Found:
    chat: Chat
    parent: str | None
    is_own: bool = True

    def allows(self, caller: Caller, role: Role) -> bool:
        """Whether the caller may do here what that role may do anywhere."""
        # A signal could restart a delegation as a chat, with an agent that callers were never offered.
        return role in caller.roles or (self.is_own and not self.parent)


class Backend:
    """Nothing here has to outlive the process."""

    def __init__(self, wakeful: Wakeful, settings: GatewaySettings) -> None:
        self.wakeful = wakeful
        self.settings = settings
        self.connection = wakeful._connection  # pyright: ignore[reportPrivateUsage]
        self.statuses = LRUCache[str, tuple[datetime, Status]](maxsize=2_000)
        """For listings: a chat's status, as of its last write to the store."""

    @property
    def offers_mcp(self) -> bool:
        return bool(self.connection.settings.caller_mcp_hosts)

    async def stored(self, caller: Caller, id: str) -> Found | None:
        """The caller's chat of that id, or else a delegation or another's chat that it may see."""
        reached = caller.reaches(id)
        own = None if reached and len(id) > ID_CHARS else caller.chat(self.wakeful, id)
        is_owner = chats.c.owner == caller.owner
        if reached:
            other = (chats.c.id == reached) & (chats.c.state != REMAINS)
        else:
            other = (chats.c.id == id) & chats.c.parent.is_not(None) & (true() if caller.roles else is_owner)
        query = select(chats.c.id, chats.c.parent, is_owner.label("is_owner"))
        query = query.where(other | (chats.c.id == own.id) if own else other)
        store = await self.connection.store()
        rows = {row.id: row for row in await store.read(lambda connection: connection.execute(query).all())}
        if own and own.id in rows:
            return Found(own, rows[own.id].parent)
        for row in rows.values():
            return Found(self.wakeful.chat(row.id), row.parent, bool(row.is_owner) or not caller.id)
        return None

    async def find(self, caller: Caller, id: str) -> Found:
        if found := await self.stored(caller, id):
            return found
        if caller.reaches(id):
            raise no_such_chat()
        own = caller.chat(self.wakeful, id)
        # Temporal knows a new chat a moment before a worker has put it in the store.
        with suppress(ChatNotFound), calling_temporal(own.id):
            described = await self.wakeful.temporal.get_workflow_handle(own.id).describe()
            if described.workflow_type == CHAT_WORKFLOW:
                await self.connection.store_of(own.id)
                # One that has closed and is not in the store was deleted.
                if described.close_time is None:
                    return Found(own, None)
        raise no_such_chat()

    def signed(self, chat: Chat, caller: Caller) -> Chat:
        """The chat, with all that is done to it recorded in the caller's name, if there are roles."""
        return chat.by(caller.actor) if self.settings.has_roles else chat

    def may_set(self, caller: Caller) -> list[str]:
        return list(get_args(CallerField)) if caller.id and caller.is_operator else self.settings.may_set

    def may_hand_off(self, caller: Caller, agent: str) -> bool:
        """With no authentication the caller is the author, who may unless the setting says otherwise."""
        allowed = self.settings.handoff_agents
        return agent in (allowed or ()) or (caller.is_operator and (allowed is None or caller.id is not None))

    def permitted(self, caller: Caller, fields: Json) -> Json:
        if refused := sorted(set(fields) - set(self.may_set(caller))):
            why = "callers may not set this. The gateway's WAKEFUL_CALLER_FIELDS lists what they may."
            raise Refusal(403, "forbidden", f"{', '.join(refused)}: {why}")
        return fields


class _TimedRoute(APIRoute):
    """Temporal's client retries for a long time, and a query waits for a worker. A caller should not."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_time(request: Request) -> Response:
            async with asyncio.timeout(request.app.state.backend.settings.backend_timeout) as deadline:
                request.state.deadline = deadline
                return await handle(request)

        return handle_in_time


def allow_longer(request: Request, seconds: float) -> None:
    request.state.deadline.reschedule(request.state.deadline.when() + seconds)


def routes(tag: str, *, public: bool = False) -> APIRouter:
    # The guard checks the token. This only puts it in the OpenAPI description.
    bearer = HTTPBearer(bearerFormat="JWT", auto_error=False)
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_TimedRoute,
        dependencies=[] if public else [Security(bearer)],
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
    )


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


async def _caller(request: Request) -> Caller:
    return caller_of(request)


TheBackend = Annotated[Backend, Depends(_backend)]
TheCaller = Annotated[Caller, Depends(_caller)]


def _decoded(segment: str) -> str:
    """A URL's parser takes `.` and `..` for folders, however they are encoded. So a tab may precede them."""
    id = unquote(segment)
    return id[1:] if id in ("\t.", "\t..") else id


IdInPath = Annotated[Name, BeforeValidator(_decoded), Path()]
ChatId = Annotated[
    str,
    Field(max_length=len(ANY_CHAT) + limits.NAME_CHARS),
    AfterValidator(one_line),
    BeforeValidator(_decoded),
    Path(),
]


async def _readable(chat_id: ChatId, backend: TheBackend, caller: TheCaller) -> Found:
    return await backend.find(caller, chat_id)


Readable = Annotated[Found, Depends(_readable)]


async def _controlled(found: Readable, backend: TheBackend, caller: TheCaller) -> Chat:
    check_right(found, caller, "operator")
    return backend.signed(found.chat, caller)


async def _decidable(found: Readable, backend: TheBackend, caller: TheCaller) -> Chat:
    check_right(found, caller, "approver")
    return backend.signed(found.chat, caller)


def check_right(found: Found, caller: Caller, role: Role) -> None:
    if found.allows(caller, role):
        return
    if not found.is_own:
        raise _lacks(role)
    raise Refusal(403, "forbidden", "A delegation can only be read. Control the chat that made it.")


async def _promptable(chat_id: ChatId, backend: TheBackend, caller: TheCaller) -> Chat:
    """The caller's own chat, which need not exist yet, or another's for an operator."""
    if not caller.reaches(chat_id):
        # An operator's own delegation goes by its plain id.
        if (
            caller.id
            and caller.is_operator
            and (found := await backend.stored(caller, chat_id))
            and found.parent
        ):
            return backend.signed(found.chat, caller)
        return caller.chat(backend.wakeful, chat_id)
    found = await backend.find(caller, chat_id)
    check_right(found, caller, "operator")
    return found.chat if found.is_own else backend.signed(found.chat, caller)


Controlled = Annotated[Chat, Depends(_controlled)]
Decidable = Annotated[Chat, Depends(_decidable)]
Promptable = Annotated[Chat, Depends(_promptable)]


def _lacks(role: Role) -> Refusal:
    why = f"This needs the role {role}, from `authenticate` or the claim that WAKEFUL_ROLES_CLAIM names."
    return Refusal(403, "forbidden", why)


async def _operator(caller: TheCaller) -> Caller:
    if not caller.is_operator:
        raise _lacks("operator")
    return caller


Operator = Annotated[Caller, Depends(_operator)]
