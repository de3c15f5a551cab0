"""What a request costs to parse: the limits that bound it, and how many requests it counts as.

All callers share one event loop. The parsers behind the routes cost by the value, part or field, and one of
those can be two bytes, so a limit on bytes alone would let one body stop the loop for a minute.
"""

import json
from contextlib import suppress

from python_multipart.multipart import parse_options_header
from starlette.responses import JSONResponse
from starlette.types import Scope

from ..client.bounds import LONG_NUMBER, measure
from ..protocol import limits
from ..protocol.wire import TOO_DEEP, check_width
from .problems import Refusal

URL_BYTES = 16_000
QUERY_FIELDS = 100
FORM_PARTS = 32
A2A_VALUES = 20_000

# Each of these takes about as long as a few plain requests do.
_BYTES_A_REQUEST = 1_000_000
_VALUES_A_REQUEST = 2_000
# Protobuf converts JSON in Python, which is this many times slower.
_A2A_FACTOR = 10
_URLENCODED_BYTES = 100_000
_PARSE_ERROR, _INVALID_REQUEST = -32700, -32600


def check_url(scope: Scope) -> None:
    if len(scope["raw_path"]) + len(scope["query_string"]) > URL_BYTES:
        raise Refusal(414, "too_large", f"The URL is over {URL_BYTES} bytes. Shorten it.")
    if scope["query_string"].count(b"&") >= QUERY_FIELDS:
        raise Refusal(414, "too_large", f"The query has more than {QUERY_FIELDS} fields. Send fewer.")


class _RpcRefusal(Refusal):
    """A JSON-RPC client looks for the reason in a JSON-RPC error, which comes with status 200."""

    def response(self) -> JSONResponse:
        error = {"code": _PARSE_ERROR if self.status == 400 else _INVALID_REQUEST, "message": self.message}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error})


class Body:
    """A body that has been read, and not yet parsed."""

    def __init__(self, path: str, content_type: str, data: bytes) -> None:
        self._content_type, self._data = content_type, data
        self._is_a2a = path.startswith("/a2a")
        self._refusal = _RpcRefusal if path in ("/a2a", "/a2a/") else Refusal
        self._values = 0

    @property
    def extra_requests(self) -> int:
        """How many requests it counts as, besides its own. `check` adds its values, even if it refuses."""
        requests = len(self._data) / _BYTES_A_REQUEST + self._values / _VALUES_A_REQUEST
        return int(requests * (_A2A_FACTOR if self._is_a2a else 1))

    def check(self) -> None:
        media_type = self._content_type.partition(";")[0].strip().lower()
        if not media_type or media_type.endswith("json"):
            self._check_json()
        elif media_type == "multipart/form-data":
            boundary = parse_options_header(self._content_type)[1].get(b"boundary", b"")
            if self._data.count(b"\r\n--" + boundary) > FORM_PARTS:
                raise Refusal(413, "too_large", f"The form has more than {FORM_PARTS} parts. Send fewer.")
        elif media_type == "application/x-www-form-urlencoded" and len(self._data) > _URLENCODED_BYTES:
            why = (
                "No route takes a URL-encoded form. Send application/json, or multipart/form-data for files."
            )
            raise Refusal(422, "invalid_input", why)

    def _check_json(self) -> None:
        try:
            # The routes read UTF-16 and UTF-32 too, in which the bytes of a quote can be half of a letter.
            text = self._data.decode(json.detect_encoding(self._data))
        except UnicodeDecodeError as error:
            raise self._refusal(
                400, "invalid_input", f"The body is not UTF-8, at byte {error.start}."
            ) from None
        most = A2A_VALUES if self._is_a2a else limits.JSON_VALUES
        self._values = min(most, len(text) // 2)
        try:
            check_width(text.encode())
            # A route stops at the same mistake, and says so in its own protocol's words.
            with suppress(json.JSONDecodeError):
                self._values = measure(json.loads(text, parse_int=_short_int), most).values
        except RecursionError:
            raise self._refusal(400, "invalid_input", f"body: {TOO_DEEP}.") from None
        except ValueError as error:
            raise self._refusal(413, "too_large", f"body: {error}.") from None


def _short_int(digits: str) -> int:
    """The time to convert a number grows with the square of its length."""
    if len(digits.lstrip("-")) > limits.NUMBER_DIGITS:
        raise ValueError(LONG_NUMBER)
    return int(digits)
