"""Callers whom the application around the gateway has signed in."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from ..agents.threads import call_user
from ..protocol.prompts import Sender
from ..protocol.wire import explain
from ..webhooks.receiving import Id, as_id
from .callers import Caller
from .problems import Refusal, refusal_for
from .roles import Role
from .tokens import name_in

HOST_SCOPE = "wakeful.host_scope"
"""The request as it was in that application, so that `request.app` is still its own."""


@dataclass(frozen=True)
class Identity:
    """A signed-in caller, as the `authenticate` function of a `Gateway` returns one.

    Tools see `id`, `name` and `email` as `ctx.caller`.
    """

    id: Id
    _: KW_ONLY
    name: str | None = None
    email: str | None = None
    roles: Collection[Role] = ()
    """The caller's roles: "operator", "approver", both or neither."""

    def __post_init__(self) -> None:
        try:
            Sender.model_validate({"id": "" if self.id is None else as_id(self.id)})  # pyright: ignore[reportUnnecessaryComparison]
        except ValueError as error:
            raise ValueError(
                f"A caller's id is one line of text, a whole number or a UUID ({explain(error)})."
            ) from None
        if not set(self.roles) <= set(get_args(Role)):
            raise ValueError('roles must be a list of "operator", "approver" or both.')


Who = Identity | Id | None
Authenticate = Callable[[Request], Who | Awaitable[Who]]


async def caller_by(authenticate: Authenticate, scope: Scope) -> Caller:
    try:
        who = await call_user(authenticate, Request(scope.get(HOST_SCOPE, scope)))
    except HTTPException as error:
        raise refusal_for(error) from None
    if who is None or who is False or who == "":
        raise Refusal(401, "unauthorized", "Sign in to the application first.")
    who = who if isinstance(who, Identity) else Identity(who)
    return Caller(str(who.id), name_in(who.name), name_in(who.email), roles=tuple(who.roles))
