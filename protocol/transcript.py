"""The entries of a transcript, which form a tree: each names its parent."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from .content import Block, text_of
from .files import File, Files
from .prompts import Cause, Failure, Prompt, Reply, Sender, Usage
from .wire import Json, Wire

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Clock(Wire):
    """The time as the model is told it with an entry. Its times have the offset of `tz`."""

    now: datetime
    tz: str
    received: datetime | None = None
    """When the entry's prompt arrived, if it then waited long for its turn."""

    @property
    def text(self) -> str:
        """The sentence in which the model is told the time."""
        said = f"It is {_with_weekday(self.now)} ({self.tz})."
        return (
            f"{said} The next message has waited since {_with_weekday(self.received)}."
            if self.received
            else said
        )


def _with_weekday(time: datetime) -> str:
    return f"{_WEEKDAYS[time.weekday()]} {time.isoformat()}"


class _Entry(Wire):
    id: str = ""
    parent: str | None = None
    """The id of the entry before it."""
    chat_id: str = ""
    """The id of the chat that wrote it. A fork shares its first entries with its source."""
    turn: int = 0
    at: datetime | None = None


class _WithContent(_Entry):
    content: list[Block]

    @property
    def text(self) -> str:
        """The text of `content`, without files, thinking or calls."""
        return text_of(self.content)


class PromptEntry(_WithContent):
    """Something said to the model, by a person (`cause` is `prompt`) or by the system."""

    kind: Literal["prompt"] = "prompt"
    cause: Cause | Literal["reminder", "note"]
    prompt_id: str | None = None
    sender: Sender | None = None
    properties: Json = Field(default_factory=dict[str, Any])
    output_schema: Json | None = None
    clock: Clock | None = None
    """The time that the model was told with this entry, if it was told."""
    files: Files = Field(default_factory=list[File])
    """The files that were attached or, if `cause` is `job`, that the job shared."""

    @property
    def synthetic(self) -> bool:
        """Whether no person wrote it."""
        return self.cause != "prompt"

    def as_prompt(self) -> Prompt:
        return Prompt.model_construct(
            id=self.prompt_id,
            content=self.content,
            sender=self.sender,
            properties=self.properties,
            output_schema=self.output_schema,
        )


class ToolCall(Wire):
    """A call that the model asked for in an answer."""

    id: str
    name: str
    """The tool's name."""
    arguments: Json


class AnswerEntry(_WithContent):
    """What the model said in one step. It is `cut` if an abort stopped it."""

    kind: Literal["answer"] = "answer"
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage = Field(default_factory=Usage)
    cut: bool = False
    prefix: str | None = None
    """An id for the system prompt, tools and edits under which the answer's thinking was signed."""
    container: str | None = None
    """The sandbox in which the model's server ran code, for later requests to use again."""

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls in `content`."""
        return [
            ToolCall.model_construct(id=block["id"], name=block["name"], arguments=block["input"])
            for block in self.content
            if block["type"] == "tool_use"
        ]


class ToolResult(Wire):
    """The result of one call."""

    call_id: str
    tool: str
    content: list[Block]
    is_error: bool = False
    files: Files = Field(default_factory=list[File])
    """The files that the call shared."""

    @property
    def text(self) -> str:
        """The text of `content`, without its files."""
        return text_of(self.content, "\n")


class ResultsEntry(_Entry):
    """The results of the calls of the answer before it."""

    kind: Literal["results"] = "results"
    results: list[ToolResult]
    clock: Clock | None = None


class SummaryEntry(_Entry):
    """A compaction. From here on the model sees `text`, then the entries of `tail`, and nothing older."""

    kind: Literal["summary"] = "summary"
    text: str
    tail: list[str]
    """The ids of the latest entries before it, which the model still sees word for word."""
    container: str | None = None
    """The `container` of the last answer before it that had one."""
    clock: Clock | None = None


class OmissionEntry(_Entry):
    """A record of content that the API refused, and that later requests leave out.

    They leave out all earlier thinking too.
    """

    kind: Literal["omission"] = "omission"
    entries: list[str]
    """The entries of which the model now gets only a start of the text."""
    keep: int
    """How many characters of each entry's text the model still gets."""
    reason: str
    blocks: dict[str, list[int]] | None = None
    """Single blocks that are left out: by an entry's id, their places in it as the model last got it."""
    model: str | None = None
    """The model that refused them, whose requests alone leave them out. None means every model."""


Entry = Annotated[
    PromptEntry | AnswerEntry | ResultsEntry | SummaryEntry | OmissionEntry, Field(discriminator="kind")
]
"""One item of a transcript. Its `kind` is `prompt`, `answer`, `results`, `summary` or `omission`.

Each has an `id`, the id of its `parent`, its `chat_id`, its `turn` and the time `at` which it was written.
"""

ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


def files_of(entry: Entry) -> list[File]:
    if entry.kind == "results":
        return [file for result in entry.results for file in result.files]
    return entry.files if entry.kind == "prompt" else []


class Branch(Wire):
    """One line of a chat's turns. A rewind leaves a branch, and the next turn begins another."""

    number: int
    """The branch's number, which `Chat.switch_branch` takes."""
    after_turn: int
    """The last turn that it shares with an earlier branch, or 0."""
    last_turn: int
    """The number of its last turn."""
    at: datetime | None = None
    """When it was last added to."""
    preview: str = ""
    """The start of the branch's last reply."""
    is_current: bool = False
    """Whether the chat is on this branch.

    After a rewind into the middle of a branch, no branch is current until the next turn.
    """


class Turn(Wire):
    """An ended turn, as hooks are told of it."""

    chat_id: str
    number: int
    key: str
    """A key that is the same each time that this turn is reported, and never the same for two turns."""
    cause: Cause
    """What began the turn. Only `prompt` is a person; `message` is another agent, and `task` a parent."""
    prompt_ids: list[str]
    """The ids of the prompts that the turn answered."""
    properties: Json = Field(default_factory=dict[str, Any])
    """The `properties` of the turn's prompts, merged in order."""
    outcome: Literal["completed", "failed", "aborted", "refused"]
    text: str = ""
    """The turn's last answer."""
    output: Any = None
    """The answer as JSON, if the turn had an `output_schema`."""
    error: Failure | None = None
    usage: Usage = Field(default_factory=Usage)
    files: Files = Field(default_factory=list[File])
    """The files that the turn's tools shared."""

    def reply(self, prompt_id: str | None = None) -> Reply:
        """The reply to one of its prompts; by default the first, or the turn itself if it had none."""
        return Reply(
            prompt_id=prompt_id or next(iter(self.prompt_ids), f"turn-{self.number}"),
            outcome=self.outcome,
            text=self.text,
            output=self.output,
            error=self.error,
            usage=self.usage,
            files=self.files,
        )
