"""Turns the result of an MCP call into content blocks."""

import json
from typing import cast

from ...protocol.content import Block, text_block
from ...protocol.wire import Json

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def blocks_of(result: Json) -> list[Block]:
    blocks = [_block(item) for item in result.get("content", ())]
    # A server should repeat its structured result as text, but some give only a caption, or nothing.
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(blocks, structured):
        blocks.append(text_block(json.dumps(structured, ensure_ascii=False)))
    return blocks


def _repeats(blocks: list[Block], structured: object) -> bool:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    # The SDKs put a value that is not an object under one of these keys.
    wrapped = isinstance(structured, dict) and list(cast(Json, structured)) in (["result"], ["content"])
    return any(wrapped or text.lstrip().startswith(("{", "[")) for text in texts)


def _block(item: Json) -> Block:
    if item["type"] == "resource_link":
        details = (item.get(key) for key in ("name", "uri", "description"))
        return text_block("Resource: " + " ".join(filter(None, details)))
    body: Json = item.get("resource", item)
    if "text" in body:
        return text_block(body["text"])
    media_type, data = body.get("mimeType", "unknown type"), body.get("data") or body.get("blob")
    source = {"type": "base64", "media_type": media_type, "data": data}
    if data and media_type in _IMAGES:
        return {"type": "image", "source": source}
    if data and media_type == "application/pdf":
        return {"type": "document", "source": source}
    return text_block(f"[{body.get('uri', item['type'])} ({media_type}) is left out: you cannot read it]")
