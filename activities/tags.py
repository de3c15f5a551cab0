"""The tag that marks what the system says to the model, and which nobody else's text can forge."""

import re
from html import escape

from ..protocol.content import Block, text_block

_TAG = re.compile(r"<(?=\s*/?\s*wakeful)", re.IGNORECASE)


def inert(text: str) -> str:
    return _TAG.sub("&lt;", text)


def inert_blocks(blocks: list[Block]) -> list[Block]:
    return [text_block(inert(block["text"])) if block["type"] == "text" else block for block in blocks]


def tagged(kind: str, text: str = "", **attributes: str | None) -> Block:
    given = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items() if value is not None)
    return text_block(f'<wakeful kind="{kind}"{given}>{inert(text)}</wakeful>')
