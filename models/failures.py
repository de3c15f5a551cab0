"""Sorts the SDK's errors into kinds, says which may pass, and names the fix."""

import email.utils
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import anthropic

from ..protocol.wire import clip, scrub
from .interface import ModelError

if TYPE_CHECKING:
    from .connection import Client

_BY_STATUS = {
    401: "authentication",
    402: "billing",
    403: "permission",
    404: "not_found",
    408: "server_error",
    409: "server_error",
    413: "context_overflow",
    429: "rate_limit",
    529: "overloaded",
}
_BY_TYPE = {
    "authentication_error": "authentication",
    "billing_error": "billing",
    "permission_error": "permission",
    "not_found_error": "not_found",
    "invalid_request_error": "invalid_request",
    "request_too_large": "context_overflow",
    "rate_limit_error": "rate_limit",
    "overloaded_error": "overloaded",
}
_FIXES = {
    "authentication": "The API did not accept the credentials. Check ANTHROPIC_API_KEY on the worker.",
    "permission": 'These credentials may not use "{model}" in this way. Check the key\'s access.',
    "not_found": 'The API does not know "{model}", or something that the request names. '
    "Check the model's id and ANTHROPIC_BASE_URL.",
    "billing": "The account is out of credit or at its spend limit. Add credit, or raise the limit.",
    "invalid_request": "The API refused the request. Correct what it names.",
    "context_overflow": 'The request is too large for "{model}". Send less, or use a larger model.',
    "rate_limit": "The account is at its rate limit. Run fewer chats at once, or have the limit raised.",
    "overloaded": "The API is overloaded. Try again later, or use another model.",
    "server_error": "The API failed. Try again later.",
}
_RETRYABLE = {"rate_limit", "overloaded", "server_error"}
# The API gives these two causes no code of their own when it answers 400.
_OVERFLOW = re.compile(r"(prompt|input) is too long|exceeds? (the )?(available )?context", re.IGNORECASE)
_BILLING = re.compile(r"credit balance|spend limit|API usage limits", re.IGNORECASE)


def sort_failure(error: Exception, client: "Client", model: str) -> ModelError:
    """The `ModelError` for what the SDK raised."""
    if isinstance(error, anthropic.APIStatusError):
        kind = _kind(error)
        source = f"request {error.request_id}" if error.request_id else f"status {error.status_code}"
        said = _quote(error.api_message or error.message, client)
        retryable = kind in _RETRYABLE and error.response.headers.get("x-should-retry") != "false"
        return ModelError(
            kind,
            f"{_FIXES[kind].format(model=model)} It said ({source}): {said}",
            retryable=retryable,
            retry_after=_retry_after(error.response.headers) if retryable else None,
        )
    if isinstance(error, anthropic.APIConnectionError):
        what = "timed out" if isinstance(error, anthropic.APITimeoutError) else "failed"
        cause = _quote(str(error.__cause__ or "") or "no answer", client)
        host = client.base_url.netloc.decode()
        message = f"The connection to {host} {what} ({cause}). Check the network and ANTHROPIC_BASE_URL."
        return ModelError("connection", message, retryable=True)
    said = _quote(str(error), client)
    if isinstance(error, anthropic.CredentialsError):
        return ModelError("authentication", f"Anthropic's credentials cannot be loaded: {said}")
    return ModelError("server_error", f"The request failed: {said}", retryable=True)


def _kind(error: anthropic.APIStatusError) -> str:
    status, said = error.status_code, error.api_message or error.message
    if status == 200:  # An error in mid-stream.
        kind = _BY_TYPE.get(error.type or "", "server_error")
    else:
        kind = _BY_STATUS.get(status, "server_error" if status >= 500 else "invalid_request")
    unpaid = re.search("spend_limit|billing_required", error.error_code or "") or _BILLING.search(said)
    if unpaid and kind in ("invalid_request", "rate_limit"):
        return "billing"
    return "context_overflow" if kind == "invalid_request" and _OVERFLOW.search(said) else kind


def _quote(text: str, client: "Client") -> str:
    """Another party's words, on one short line and without the key, which a proxy may echo."""
    for field in ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token"):
        # A local server takes any key, and hiding the key "x" would garble the message.
        if len(secret := (getattr(client, field, None) or "").strip()) >= 8:
            text = text.replace(secret, "[hidden]")
    return scrub(clip(" ".join(text.split()), 600))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else None
