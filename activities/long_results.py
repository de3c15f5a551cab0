"""A long result is stored whole. The model gets its start, and a tool that reads the rest."""

from typing import Annotated

from pydantic import Field

from ..agents.context import ToolContext
from ..agents.tools import ToolError, tool
from ..protocol.content import Block, text_block, text_of
from ..protocol.limits import RESULT_SHOWN_CHARS
from ..store import blobs
from ..store.blobs import Blob

# Leaves room for the line that says where the page is, so that a page is never cut in its turn.
_PAGE_CHARS = RESULT_SHOWN_CHARS - 500


def _page(id: str, text: str, offset: int) -> str:
    end = min(offset + _PAGE_CHARS, len(text))
    where = f"[Characters {offset} to {end} of {len(text)}."
    rest = (
        f' {len(text) - end} more were cut: call read_result(id="{id}", offset={end}).'
        if end < len(text)
        else ""
    )
    return f"{text[offset:end]}\n\n{where}{rest}]"


def excerpt(chat_id: str, content: list[Block]) -> tuple[list[Block], Blob | None]:
    """Content for the model and, if that is not all of it, the blob to save."""
    text = text_of(content, "\n")
    if len(text) <= RESULT_SHOWN_CHARS:
        return content, None
    blob = Blob.of(chat_id, {"result": text})
    return [
        text_block(_page(blob.id, text, 0)),
        *(block for block in content if block["type"] != "text"),
    ], blob


@tool(idempotent=True, background=False)
async def read_result(ctx: ToolContext, id: str, offset: Annotated[int, Field(ge=0)] = 0) -> str:
    """Read on in a result that was cut for its length.

    Args:
        id: As given where the result was cut.
        offset: The character to start at.
    """
    store = ctx._scope.store  # pyright: ignore[reportPrivateUsage]
    try:
        # A fork reads its source's results, so the id, which cannot be guessed, is the whole permission.
        text = (await store.read(lambda connection: blobs.get(connection, None, id)))["result"]
    except (KeyError, TypeError):
        raise ToolError(f'There is no stored result "{id}".') from None
    if offset >= len(text):
        raise ToolError(f"The result has only {len(text)} characters.")
    return _page(id, text, offset)
