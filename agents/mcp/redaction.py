"""Keeps a server's credentials out of our messages, and out of what the SDK and its HTTP client log."""

import base64
import logging
import re
import traceback
from collections import deque
from contextvars import Context, ContextVar
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from .servers import McpServer

_SHORTEST = 4
_TOKENS_REMEMBERED = 8
_SECRET_ARGUMENT = re.compile(r"(?i)(?:key|token|secret|password|bearer)[=: ]+([^\s&]+)|://([^/@\s]+)@")
# A result is the user's data, so only what is surely a credential is taken out of it.
_SHORTEST_IN_RESULT = 8
_SECRET_NAME = re.compile(r"(?i)(key|token|secret|passw(or)?d|authorization|cookie|(\b|_)pat)$")
_LOGGERS = [
    "client",  # The SDK's session.
    "httpcore2.http11",
    "httpx2",
    "mcp.client.oauth",
    "mcp.client.stdio",
    "mcp.client.streamable_http",
    "mcp.shared.jsonrpc_dispatcher",
]

_current: "ContextVar[Redactor | None]" = ContextVar("mcp_redactor", default=None)


class Redactor:
    """Replaces one server's secrets in text that it, or a library, wrote."""

    def __init__(self, server: McpServer) -> None:
        secrets = {*server.env.values(), *_url_secrets(server.url or "")}
        for value in server.http_headers().values():
            secrets |= {value, value.rpartition(" ")[2]}
        for value, userinfo in _SECRET_ARGUMENT.findall(" ".join(server.args)):
            secrets |= {value, userinfo, userinfo.partition(":")[2]}
        if isinstance(server.oauth, dict):
            secrets.add(server.oauth.get("client_secret", ""))
        secrets |= {line for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST), key=len, reverse=True)
        self._credentials = sorted(_credentials(server), key=len, reverse=True)
        self._learned = deque[str](maxlen=_TOKENS_REMEMBERED)

    def learn(self, token: str) -> None:
        """For OAuth's access tokens, which change while a connection lasts."""
        if len(token) >= _SHORTEST_IN_RESULT and token not in self._learned:
            self._learned.append(token)

    def __call__(self, text: str) -> str:
        text = re.sub(r"(https?://)[^/\s@]+@", r"\1", text)
        text = re.sub(r"(https?://[^\s?]+)\?[^\s\"']+", r"\1?***", text) if self._secrets else text
        for secret in (*self._learned, *self._secrets):
            text = text.replace(secret, "***")
        return text

    def in_result(self, text: str) -> str:
        for credential in (*self._learned, *self._credentials):
            text = text.replace(credential, "***")
        return text

    def context(self) -> Context:
        """For a task that talks to the server: its logs are redacted, and it belongs to no chat."""
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_redact_record)
        context = Context()
        context.run(_current.set, self)
        return context


def _credentials(server: McpServer) -> set[str]:
    url = urlsplit(server.url or "")
    named = [*server.env.items(), *server.http_headers().items(), *parse_qsl(url.query)]
    found = {unquote(url.password or "")}
    for name, value in named:
        if _SECRET_NAME.search(name):
            found.add(re.sub(r"(?i)^(bearer|basic|token) +", "", value.strip()))
        found.update(re.findall(r"://[^/@\s:]*:([^/@\s]+)@", value))
    for value, userinfo in _SECRET_ARGUMENT.findall(" ".join(server.args)):
        found |= {value, userinfo.partition(":")[2]}
    # A password is often its database's name too, or some other word that a result needs.
    return {
        each for each in found if len(each) >= _SHORTEST_IN_RESULT and not re.fullmatch("[a-z]{,15}", each)
    }


def _url_secrets(url: str) -> set[str]:
    parts = urlsplit(url)
    secrets = {parts.username or "", parts.password or ""}
    secrets |= {pair.split("=", 1)[-1] for pair in parts.query.split("&")}
    # Some hosts put the key in the path.
    secrets |= {segment for segment in parts.path.split("/") if len(segment) >= 20}
    if parts.username:
        basic = unquote(f"{parts.username}:{parts.password or ''}")
        secrets.add(base64.b64encode(basic.encode()).decode())
    return secrets | set(map(unquote, secrets)) | set(map(unquote_plus, secrets))


def _redact_record(record: logging.LogRecord) -> bool:
    if redact := _current.get():
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += ": " + "".join(traceback.format_exception_only(record.exc_info[1])).strip()
        record.msg, record.args, record.exc_info = redact(message), None, None
    return True
