"""How to reach one MCP server, and how its tools are run."""

import importlib.util
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, cast
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ConfigDict, SkipValidation, StringConstraints, with_config
from pydantic.dataclasses import dataclass
from typing_extensions import TypedDict

from ...protocol.wire import Name
from ..policies import Approval, Policy, duration, policy_fields


def _spelt(value: object) -> object:
    """People write a port or a flag without quotes, and a path as a Path."""
    if isinstance(value, Path):
        return str(value)
    return json.dumps(value) if isinstance(value, int | float) else value


_Text = Annotated[str, BeforeValidator(_spelt)]
_Trimmed = Annotated[str, StringConstraints(strip_whitespace=True), BeforeValidator(_spelt)]


@with_config(extra="forbid")
class OAuth(TypedDict, total=False):
    """For a server that needs chosen scopes, or a client that you registered yourself."""

    scopes: list[str]
    issuer: str
    client_id: str
    client_secret: str
    redirect_uri: str


@dataclass(
    frozen=True, repr=False, config=ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)
)
class McpServer:
    """An MCP server: a `url` for streamable HTTP, or a `command` to run and talk to over stdio.

    The options of `@tool` apply to all of its tools. `tools` sets them for single ones, by the name
    that the server gives: `tools={"delete_repo": {"approval": True}}`.
    """

    url: _Trimmed | None = None
    _: KW_ONLY
    name: Name | None = None
    """The prefix of its tools' names. By default it comes from the host or the command."""
    command: _Trimmed | None = None
    args: Sequence[_Text] = ()
    """The command's arguments."""
    env: Mapping[str, _Text] = field(default_factory=dict[str, str])
    """Environment variables for the command."""
    cwd: str | Path | None = None
    """The directory in which the command runs."""
    key: _Trimmed | None = None
    """An API key, which is sent as the header `X-API-Key`."""
    bearer: _Trimmed | None = None
    """A token, which is sent as the header `Authorization: Bearer`."""
    headers: Mapping[str, _Trimmed] = field(default_factory=dict[str, str])
    oauth: bool | OAuth = False
    """Whether to use the tokens that `wakeful mcp login` saved.

    In place of True, a dict can give `scopes`, or your own client's `issuer`, `client_id`, `client_secret`
    and `redirect_uri`.
    """
    connect_timeout: Annotated[float | timedelta, SkipValidation] = 15
    """How long a turn waits for the server to start and list its tools, in seconds or as a timedelta."""
    timeout: Annotated[float | timedelta | None, SkipValidation] = None
    """How long one call may take, in seconds or as a timedelta."""
    idempotent: bool = False
    background: bool | None = None
    approval: Approval = False
    approval_timeout: Annotated[float | timedelta | None, SkipValidation] = None
    deferred: bool = False
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict[str, Mapping[str, Any]])
    """Options of `@tool` for single tools, by the name that the server gives each."""
    needs_approver: bool = False
    safe_to_rehearse: bool = False

    _most_tools: ClassVar[int] = 2_000
    _most_list_bytes: ClassVar[int] = 20_000_000
    _how_to_log_in: ClassVar[str] = (
        "it needs a login. Run `wakeful mcp login` with its URL, in the worker's folder"
    )

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.command):
            raise ValueError("an MCP server needs either url or command")
        if self.url:
            self._check_http(self.url)
        elif self.key or self.bearer or self.headers or self.uses_oauth:
            raise ValueError("key, bearer, headers and oauth need a url; give a command its secrets in env")
        for option in ("timeout", "approval_timeout"):
            if (value := getattr(self, option)) is not None:
                duration(value, option)
        for name in self.tools:
            self._check_policy(name)
        _ = self.connect_seconds

    def __repr__(self) -> str:
        return f"McpServer(name={self.label!r})"

    @property
    def label(self) -> str:
        """Its name, which unlike its address holds no secret."""
        if self.name:
            return self.name
        source = urlsplit(self.url).hostname if self.url else Path(self.command or "").stem
        return re.sub(r"[^a-zA-Z0-9]+", "_", re.sub(r"^(mcp|www)\.", "", source or "")).strip("_") or "mcp"

    @property
    def uses_oauth(self) -> bool:
        return self.oauth is not False

    @property
    def connect_seconds(self) -> float:
        return duration(self.connect_timeout, "connect_timeout").total_seconds()

    def identity(self) -> str:
        """Equal for servers that can share a connection. It holds their secrets."""
        reach = [self.url, self.command, list(self.args), dict(self.env), str(self.cwd), self.http_headers()]
        return json.dumps([*reach, self.oauth, self.connect_seconds], sort_keys=True)

    def http_headers(self) -> dict[str, str]:
        headers = dict(self.headers)
        if self.key:
            headers["X-API-Key"] = self.key
        if self.bearer:
            headers["Authorization"] = "Bearer " + re.sub(r"(?i)^bearer\s+", "", self.bearer)
        return headers

    def _http_options(self) -> dict[str, Any]:
        """For the HTTP client."""
        from .oauth import auth_for

        return {"auth": auth_for(self) if self.uses_oauth else None}

    def policy(self, tool: str) -> dict[str, Any]:
        """The fields of a Tool that say how it is run."""
        own = self.tools.get(tool, {})
        shared = Policy(
            timeout=self.timeout,
            idempotent=self.idempotent,
            background=self.background,
            approval=self.approval,
            deferred=self.deferred,
            safe_to_rehearse=self.safe_to_rehearse,
        )
        if own.get("approval", self.approval):
            shared["approval_timeout"] = self.approval_timeout
            shared["needs_approver"] = self.needs_approver
        return policy_fields(tool, cast(Policy, {**shared, **own}))

    def _check_http(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # Its message may quote a password.
            valid = False
        if not valid:
            raise ValueError("url must look like https://host/path")
        if self.args or self.env or self.cwd:
            raise ValueError("args, env and cwd need a command; give a url its secrets in key or bearer")
        if "" in (self.key, self.bearer):
            raise ValueError("key or bearer is empty; is its environment variable set?")
        named = any(header.lower() == "authorization" for header in self.headers)
        if named + bool(self.bearer) + self.uses_oauth > 1:
            raise ValueError("give only one of bearer, oauth and an Authorization header")
        for header, value in self.http_headers().items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII) or re.search(r"[^\t -~]", value):
                raise ValueError("a key, bearer or header holds a character that HTTP does not allow")
        if isinstance(self.oauth, dict) and "client_id" in self.oauth and "issuer" not in self.oauth:
            raise ValueError(
                "oauth has a client_id, so it needs the issuer that the client is registered with"
            )

    def _check_policy(self, tool: str) -> None:
        try:
            self.policy(tool)
        except TypeError as error:  # pydantic reports only a ValueError as bad input.
            raise ValueError(str(error)) from None


def require_sdk() -> None:
    if importlib.util.find_spec("mcp") is None:
        raise ImportError("MCP servers need the mcp package. Install it: pip install 'wakeful[mcp]'")
