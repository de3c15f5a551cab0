"""A message as a person wrote it on a page, and its content as a prompt's."""

import asyncio
import re
from dataclasses import dataclass
from hashlib import sha256
from urllib.request import urlopen

from ...client import Chat, InvalidInput, attachment
from ...client.media import PDF
from ...protocol import limits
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

    @property
    def names_own_files(self) -> bool:
        return any(_own(each) for each in self.files)

    async def file_keys(self) -> list[str]:
        """For each file its hash, or else its address. Nothing is read from the store."""
        self._check_count()
        return await asyncio.to_thread(lambda: [_key(each) for each in self.files])

    async def content(self, chat: Chat) -> list[Block]:
        self._check_count()
        if not self.text.strip() and not self.files:
            raise InvalidInput("The message is empty. Give it some text or a file.")
        blocks, size = list[Block](), 0
        for file in self.files:
            if (own := _own(file)) is None and not file.url.startswith("data:"):
                blocks.append(_by_address(file))
                continue
            data = await (chat.download(own) if own else asyncio.to_thread(_decoded, file.url))
            if (size := size + len(data)) > limits.PROMPT_BYTES:
                raise InvalidInput("The message's files are over 30 MB together. Send fewer.")
            blocks.append(
                await asyncio.to_thread(attachment, data, media_type=file.media_type, title=file.name)
            )
        return [*blocks, text_block(self.text)]

    def _check_count(self) -> None:
        if len(self.files) > MOST_FILES:
            raise InvalidInput(f"A message has at most {MOST_FILES} files. Send them as a zip file.")


def _own(file: Attached) -> str | None:
    found = None if file.url.startswith("data:") else _OWN_FILE.search(file.url)
    return found[1] if found else None


def _key(file: Attached) -> str:
    return sha256(_decoded(file.url)).hexdigest() if file.url.startswith("data:") else _own(file) or file.url


def _by_address(file: Attached) -> Block:
    kind = "document" if file.media_type == PDF else (file.media_type or "").partition("/")[0]
    if kind not in ("document", "image") or not file.url.startswith("https://"):
        raise InvalidInput(
            "Send a file as a data: URL. Only an image or a PDF can be at an https:// address."
        )
    return {"type": kind, "source": {"type": "url", "url": file.url}}


def _decoded(data_url: str) -> bytes:
    try:
        with urlopen(data_url) as opened:
            return opened.read()
    except ValueError:
        raise InvalidInput("A file's data cannot be read. Send it in base64.") from None
