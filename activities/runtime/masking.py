"""Keeps the secrets that a worker knows of out of results, errors and logs."""

import json
import re
from collections.abc import Iterable
from typing import Any, cast
from urllib.parse import quote, quote_plus

from ...models.providers.catalog import KEY_SETTINGS
from ...protocol.content import Block
from ...protocol.wire import Json, clip, scrub

# Masking a shorter value would mangle ordinary text, and give it away by where the gaps fall.
_SHORTEST = 6


class Mask:
    ALWAYS = (*KEY_SETTINGS, "TEMPORAL_API_KEY", "WAKEFUL_ENCRYPTION_KEYS")

    def __init__(self, secrets: Iterable[str]) -> None:
        # A value read from a file ends in a newline, which whoever uses it strips.
        values = {scrub(each).strip() for each in secrets}
        forms = {
            form
            for each in values
            if len(each) >= _SHORTEST
            for form in (each, json.dumps(each)[1:-1], quote(each), quote(each, safe=""), quote_plus(each))
        }
        self._forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._forms))) if forms else None

    def text(self, text: str) -> str:
        return self._pattern.sub("[secret]", text) if self._pattern else text

    def split(self, text: str) -> tuple[str, str]:
        """Of a text that goes on: what can be shown now, and the end that may be the start of a secret."""
        text, longest = self.text(text), len(self._forms[0]) if self._forms else 0
        starts = range(max(len(text) - longest, 0), len(text))
        cut = next(
            (at for at in starts if any(each.startswith(text[at:]) for each in self._forms)), len(text)
        )
        return text[:cut], text[cut:]

    def value(self, value: Any) -> Any:
        """JSON data, with each of its texts masked."""
        if isinstance(value, dict):
            data = cast(Json, value)
            # Replacing a chance match in a file's bytes would only break the file.
            return data if data.get("type") == "base64" else {k: self.value(v) for k, v in data.items()}
        if isinstance(value, list):
            return [self.value(each) for each in cast(list[Any], value)]
        return self.text(value) if isinstance(value, str) else value

    def blocks(self, blocks: list[Block]) -> list[Block]:
        return self.value(blocks)

    def error(self, error: BaseException) -> str:
        try:
            said = str(error)
        except Exception:  # A user's own __str__ may raise.
            said = ""
        return clip(self.text(scrub(f"{type(error).__name__}: {said}".removesuffix(": "))), 2_000)
