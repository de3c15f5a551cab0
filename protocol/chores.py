"""The workflow's short errands to the store. Each is one local activity, whose input history never holds."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .effects import Stored
from .inputs import PromptInput
from .jobs import Delegation
from .prompts import Reply, Usage
from .start import ForkFrom
from .status import State
from .wire import Json, Wire
from .work import ChatRef, HookKind, Note, Tuning

Change = Annotated[Stored | Json, Field(union_mode="left_to_right")]


class Open(Wire):
    """Make the chat, or pick up what an earlier life of its id left."""

    do: Literal["open"] = "open"
    settings: Json
    fork_from: ForkFrom | None = None
    delegation: Delegation | None = None


class Reconfigure(Wire):
    do: Literal["configure"] = "configure"
    change: Change


class Stash(Wire):
    """Store a value that is too large to ride in history."""

    do: Literal["stash"] = "stash"
    value: Any = None
    call: str | None = None
    """The call whose edited arguments these are; otherwise the value is a prompt."""


class Fetch(Wire):
    do: Literal["fetch"] = "fetch"
    value: Stored


class SaveResult(Wire):
    """Keep what a user's workflow or activity returned, as a job's result."""

    do: Literal["save_result"] = "save_result"
    job: str
    value: Any = None


class Backlog(Wire):
    """The part of the queue that is in the store: the unsettled prompts from `first` up to `end`."""

    first: int = 0
    end: int = 0
    count: int = 0


class Spill(Wire):
    do: Literal["spill"] = "spill"
    prompts: list[PromptInput]


class Refill(Wire):
    do: Literal["refill"] = "refill"


class TakeFromBacklog(Wire):
    """Take prompts out of the backlog: to withdraw them, or to steer with them. Null means all."""

    do: Literal["take"] = "take"
    ids: list[str] | None = None
    withdraw: bool = True


class LookUp(Wire):
    do: Literal["look_up"] = "look_up"
    ids: list[str]


class FindHead(Wire):
    do: Literal["find_head"] = "find_head"
    turn: int


Chore = Annotated[
    Open | Reconfigure | Stash | Fetch | SaveResult | Spill | Refill | TakeFromBacklog | LookUp | FindHead,
    Field(discriminator="do"),
]


class ChoreRequest(Wire):
    chat: ChatRef
    turns: int = 0
    backlog: Backlog = Field(default_factory=Backlog)
    notes: list[Note] = Field(default_factory=list[Note])
    state: State | None = None
    chore: Chore | None = None


class Policy(Wire):
    """The few settings that the workflow itself acts on, and the reference to them all."""

    settings: str
    agent: str | None = None
    idle_timeout: float | None = None
    max_self_wakes: int | None = None
    hooks: list[HookKind] = Field(default_factory=list[HookKind])


class Opened(Wire):
    store: str
    policy: Policy
    tuning: Tuning
    head: str | None = None
    turns: int = 0
    usage: Usage = Field(default_factory=Usage)
    task: PromptInput | None = None
    refusal: str | None = None
    """Why the start's `fork_from` could not be followed."""


class ChoreResult(Wire):
    """Each chore fills the fields that it needs. Any may find that a queued prompt already has a reply."""

    replies: list[Reply] | None = None
    notices: bool | None = None
    opened: Opened | None = None
    policy: Policy | None = None
    ref: str | None = None
    value: Any = None
    backlog: Backlog | None = None
    prompts: list[PromptInput] | None = None
    found: list[str] | None = None
    head: str | None = None
