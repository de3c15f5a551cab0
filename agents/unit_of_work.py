"""What a context needs from the activity that it is in."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from ..client.wakeful import Wakeful
from ..models.interface import ModelRequest, ModelResponse
from ..protocol.content import Block
from ..protocol.effects import Effect, StartWorkflow, Stored
from ..protocol.files import File
from ..protocol.prompts import Prompt
from ..protocol.start import ChatSettings
from ..protocol.transcript import Entry
from .folder import Folder
from .limits import Limits

if TYPE_CHECKING:
    from ..store.store import Store
    from .external import ExternalAgent
    from .skill import Skill


class UnitOfWork(Protocol):
    chat_id: str
    now: datetime
    turn: int
    prompt: Prompt | None
    cause: str | None
    settings: ChatSettings
    depth: int

    @property
    def agent_name(self) -> str: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def deps(self) -> Any: ...

    @property
    def client(self) -> Wakeful: ...

    @property
    def store(self) -> "Store": ...

    @property
    def folder(self) -> Folder: ...

    @property
    def skills(self) -> "list[Skill]": ...

    @property
    def asks_people(self) -> bool:
        """Whether the chat has the skill `questions`, and so somebody who looks for its questions."""
        ...

    def remote(self, name: str) -> "ExternalAgent | None": ...

    def environment(self, skill: str) -> Mapping[str, str]: ...

    def warn(self, message: str) -> None: ...

    def check_agent(self, name: str) -> None: ...

    def masked(self, value: Any) -> Any: ...

    def add(self, effect: Effect) -> None: ...

    def add_delegation(self, effect: StartWorkflow) -> None: ...

    def stash(self, value: Any) -> Stored: ...

    def stash_prompt(self, value: Any, chat_id: str | None = None) -> Stored: ...

    def share(self, name: str, data: bytes) -> File: ...

    async def read_state(self, skill: str, *, key: str | None = None, prefix: str = "") -> dict[str, Any]: ...

    def write_state(self, skill: str, key: str, value: Any) -> None: ...

    async def for_model(self, content: list[Block]) -> list[Block]: ...

    async def ask_model(self, request: ModelRequest) -> ModelResponse: ...

    async def turn_entries(self) -> list[Entry]: ...

    async def search(self, query: str, *, across_chats: bool, limit: int) -> list[Entry]: ...
