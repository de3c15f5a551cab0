"""What a workflow asks of the store directly. Each operation is a local activity, with a `Result` of its own.

History holds an operation's result and not its input. If the workflow task fails, the operation runs again,
so each is harmless to repeat at once. One that comes late is refused by the store's fence.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from .effects import Stored
from .inputs import PromptInput
from .jobs import Delegation
from .prompts import Reply, Usage
from .start import ForkFrom
from .status import Attention, State
from .wire import Json, Wire, wire_name
from .work import ChatRef, PendingEvent, Policy, Tuning

Change = Annotated[Stored | Json, Field(union_mode="left_to_right")]


class Opened(Wire):
    """Where a chat's life begins."""

    store: str
    policy: Policy
    tuning: Tuning
    head: str | None = None
    turns: int = 0
    usage: Usage = Field(default_factory=Usage)
    task: PromptInput | None = None
    refusal: str | None = None
    """Why the start's `fork_from` could not be followed."""


class Backlog(Wire):
    """The part of the queue that is in the store: the prompts with no outcome from `first` up to `end`."""

    first: int = 0
    end: int = 0
    count: int = 0


class Recorded(Wire):
    """What came of writing a request's events. Every operation's result has these fields."""

    replies: list[Reply] | None = None
    """For prompts that turn out to have an outcome already."""
    deliveries_wait: Annotated[bool | None, wire_name("notices")] = None
    """Whether `on_reply`, `on_approval` or `on_attention` has a pending delivery."""


class Open(Wire):
    """Make the chat, or pick up what an earlier life of its id left."""

    do: Literal["open"] = "open"
    settings: Json
    fork_from: ForkFrom | None = None
    delegation: Delegation | None = None

    class Result(Recorded):
        opened: Opened


class Reconfigure(Wire):
    """A change that names an agent is a handoff. `configure` cannot ask for one."""

    do: Literal["configure"] = "configure"
    change: Change

    class Result(Recorded):
        policy: Policy
        refusal: str | None = None


class StashPrompt(Wire):
    """Store a prompt or reminder that is too large for history."""

    do: Literal["stash_prompt"] = "stash_prompt"
    json_text: str

    class Result(Recorded):
        ref: str


class StashArguments(Wire):
    """Store the arguments that an approver gave a call."""

    do: Literal["stash_arguments"] = "stash_arguments"
    call: str
    arguments: Json

    class Result(Recorded):
        ref: str


class StashAnswer(Wire):
    """Store a question's answer that is too large for history."""

    do: Literal["stash_answer"] = "stash_answer"
    job: str
    answer: Json

    class Result(Recorded):
        ref: str


class Spill(Wire):
    """Move the back of a long queue to the backlog."""

    do: Literal["spill"] = "spill"
    backlog: Backlog
    prompts: list[PromptInput]

    class Result(Recorded):
        backlog: Backlog


class Refill(Wire):
    """Bring the next prompts of the backlog into the queue."""

    do: Literal["refill"] = "refill"
    backlog: Backlog

    class Result(Recorded):
        backlog: Backlog
        prompts: list[PromptInput]


class TakeFromBacklog(Wire):
    """Take prompts out of the backlog: to withdraw them, or to steer with them. Null `ids` means all."""

    do: Literal["take"] = "take"
    backlog: Backlog
    ids: list[str] | None = None
    withdraw: bool = True

    class Result(Recorded):
        backlog: Backlog
        found: list[str]
        prompts: list[PromptInput] = Field(default_factory=list[PromptInput])


class LookUp(Wire):
    """Find the replies of prompts that this run has not seen."""

    do: Literal["look_up"] = "look_up"
    backlog: Backlog
    ids: list[str]

    class Result(Recorded):
        found: list[str]
        """Those that still wait in the backlog."""


class Rewind(Wire):
    """Put the chat's head and its folder back as a turn left them and, with `state`, its skills' state."""

    do: Literal["rewind"] = "rewind"
    turn: int
    state: bool | None = None

    class Result(Recorded):
        head: str | None = None


class Fetch(Wire):
    """Read the arguments of a job."""

    do: Literal["fetch"] = "fetch"
    value: Stored

    class Result(Recorded):
        value: Any = None


class SaveResult(Wire):
    """Keep what a user's workflow or activity returned, as a job's result. Only the first is kept."""

    do: Literal["save_result"] = "save_result"
    job: str
    value: Any = None

    class Result(Recorded):
        value: str
        """A preview."""


ChatOperation = (
    Open
    | Reconfigure
    | StashPrompt
    | StashArguments
    | StashAnswer
    | Spill
    | Refill
    | TakeFromBacklog
    | LookUp
    | Rewind
)
Operation = Annotated[ChatOperation | Fetch | SaveResult, Field(discriminator="do")]


class StoreRequest(Wire):
    """Write the workflow's pending events and its state, and then do one operation, if there is one."""

    chat: ChatRef
    asked_at: datetime | None = None
    """For the fence: when the chat's workflow task began. A job has none; the chat's life is its fence."""
    turns: int = 0
    events: list[PendingEvent] = Field(default_factory=list[PendingEvent])
    state: State | None = None
    attention: list[Attention] | None = None
    """All that the workflow knows the chat to need, in place of what it said before. None changes nothing."""
    wakes_at: datetime | None = None
    """When time alone next begins a turn."""
    operation: Operation | None = None
