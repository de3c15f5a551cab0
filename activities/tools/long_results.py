"""A long result or file is stored whole. The model gets its start, and a tool that reads the rest."""

import re
from contextlib import suppress
from typing import Annotated, cast

from pydantic import Field
from sqlalchemy import Connection

from ...agents.context import ToolContext
from ...agents.tools import ToolError, tool
from ...protocol.content import Block, is_text_file, text_block, text_of, without_own_fields
from ...protocol.files import SHA256
from ...protocol.limits import RESULT_SHOWN_CHARS
from ...protocol.start import ChatSettings
from ...store.chat import blobs, files, reading
from ...store.chat.blobs import Blob
from ...store.chat.transaction import ChatTransaction
from ..runtime.runtime import Runtime
from ..user_code.unit_of_work import UnitOfWork

# A page leaves room for the line that says where it is, so that it is never cut itself.
_FOOTER_CHARS = 500


def page_chars(runtime: Runtime, settings: ChatSettings) -> int:
    """At a character for each token of the model's window, a page takes about a quarter of it."""
    loaded = runtime.registry.agents.get(settings.agent or "")
    window = loaded and runtime.model_window(*loaded.model_for(settings.model))
    return min(window or RESULT_SHOWN_CHARS, RESULT_SHOWN_CHARS - _FOOTER_CHARS)


def _page(id: str, text: str, offset: int, chars: int) -> str:
    end = min(offset + chars, len(text))
    rest = f' {len(text) - end} more were cut: call read_result(id="{id}", offset={end}).'
    where = f"Characters {offset} to {end} of {len(text)}.{rest if end < len(text) else ''}"
    return f"{text[offset:end]}\n\n[{where}]"


def excerpt_files(tx: ChatTransaction, content: list[Block], page: int) -> list[Block]:
    """Content in which each long text file is only a first page. Together they get two pages."""
    texts = list(filter(is_text_file, content))
    too_many = sum(len(block["source"]["data"]) for block in texts) > 2 * page
    chars = min(page, max(2 * page // len(texts), _FOOTER_CHARS)) if too_many else page

    def cut(block: Block) -> Block:
        if len(text := block["source"]["data"]) <= chars + _FOOTER_CHARS:
            return block
        # An attached UTF-8 text is in the store under this very hash, so this adds nothing to it.
        id = files.put(tx.connection, tx.row.id, text.encode(block.get("encoding", "utf-8")))
        return block | {"source": block["source"] | {"data": _page(id, text, 0, chars)}}

    return [without_own_fields(cut(block) if is_text_file(block) else block) for block in content]


def _stored_text(connection: Connection, chat_id: str, id: str) -> str:
    if re.fullmatch(SHA256, id):
        return reading.file(connection, chat_id, id).decode("utf-8-sig", errors="replace")
    # A fork has its sources' results in its transcript.
    for holder in reading.lineage(connection, chat_id):
        with suppress(KeyError):
            return blobs.get(connection, holder, id)["result"]
    raise KeyError(id)


def excerpt(tx: ChatTransaction, content: list[Block], page: int) -> list[Block]:
    """Content for the model. If that is only a first page, the whole text is saved."""
    content = excerpt_files(tx, content, page)
    text = text_of(content, "\n")
    if len(text) <= page + _FOOTER_CHARS:
        return content
    id = Blob.of(tx.row.id, {"result": text}).put(tx.connection)
    return [text_block(_page(id, text, 0, page)), *(block for block in content if block["type"] != "text")]


@tool(idempotent=True, background=False, safe_to_rehearse=True)
async def read_result(ctx: ToolContext, id: str, offset: Annotated[int, Field(ge=0)] = 0) -> str:
    """Read on in a result that was cut for its length.

    Args:
        id: As given where the result was cut.
        offset: The character to start at.
    """
    unit = cast(UnitOfWork, ctx._unit)  # pyright: ignore[reportPrivateUsage]
    try:
        text = await unit.store.read(lambda connection: _stored_text(connection, ctx.chat_id, id))
    except (KeyError, TypeError):
        raise ToolError(f'There is no stored result "{id}".') from None
    if offset >= len(text):
        raise ToolError(f"The result has only {len(text)} characters.")
    return _page(id, text, offset, page_chars(unit.runtime, unit.settings))
