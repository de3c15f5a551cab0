"""Keeps the secrets that a worker knows of out of results, errors and logs."""

import json
import re
from collections.abc import Iterable

from ..protocol.content import Block
from ..protocol.wire import clip, scrub

# Masking a shorter value would mangle ordinary text, and give it away by where the gaps fall.
_SHORTEST = 6


class Mask:
    ALWAYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "TEMPORAL_API_KEY")

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form for each in secrets if len(each) >= _SHORTEST for form in (each, json.dumps(each)[1:-1])
        }
        self._pattern = (
            re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True)))) if forms else None
        )

    def text(self, text: str) -> str:
        return self._pattern.sub("[secret]", text) if self._pattern else text

    def blocks(self, blocks: list[Block]) -> list[Block]:
        return [
            block | {"text": self.text(block["text"])} if block["type"] == "text" else block
            for block in blocks
        ]

    def error(self, error: BaseException) -> str:
        return clip(self.text(scrub(f"{type(error).__name__}: {error}".removesuffix(": "))), 2_000)
