"""A message as a person wrote it on a page, and its content as a prompt's."""

import asyncio
import re
from dataclasses import dataclass
from hashlib import sha256
from urllib.request import urlopen

from ...client import Chat, InvalidInput, attachment
from ...client.media import PDF
from ...protocol.content import Block, text_block
from ...protocol.files import SHA256

MOST_FILES = 20
# A message from a chat's history names its files by the addresses that it came with.
_OWN_FILE = re.compile(rf"/v1/chats/[^/]+/files/({SHA256})(\?|$)")


@dataclass(frozen=True)
class Attached:
    url: str
    media_type: str | None
    name: str | None


@dataclass(frozen=True)
class Written:
    id: str
    text: str
    files: list[Attached]

    async def read(self, chat: Chat) -> tuple[list[Block], list[str]]:
        """Its content, and for each of its files the hash or else the address."""
        if len(self.files) > MOST_FILES:
            raise InvalidInput(f"A message has at most {MOST_FILES} files. Send them as a zip file.")
        read = [await _read(chat, each) for each in self.files]
        return [*(block for block, _ in read), text_block(self.text)], [name for _, name in read]


async def _read(chat: Chat, file: Attached) -> tuple[Block, str]:
    if file.url.startswith("data:"):
        return await asyncio.to_thread(lambda: _block(_decoded(file.url), file))
    if own := _OWN_FILE.search(file.url):
        return await asyncio.to_thread(_block, await chat.download(own[1]), file)
    kind = "document" if file.media_type == PDF else (file.media_type or "").partition("/")[0]
    if kind not in ("document", "image") or not file.url.startswith("https://"):
        raise InvalidInput(
            "Send a file as a data: URL. Only an image or a PDF can be at an https:// address."
        )
    return {"type": kind, "source": {"type": "url", "url": file.url}}, file.url


def _decoded(data_url: str) -> bytes:
    try:
        with urlopen(data_url) as opened:
            return opened.read()
    except ValueError:
        raise InvalidInput("A file's data cannot be read. Send it in base64.") from None


def _block(data: bytes, file: Attached) -> tuple[Block, str]:
    return attachment(data, media_type=file.media_type, title=file.name), sha256(data).hexdigest()
