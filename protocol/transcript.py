"""The entries of a transcript, which form a tree: each names its parent."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from .content import Block, text_of
from .prompts import Cause, Failure, Prompt, Reply, Sender, Usage
from .wire import Json, Wire


class _Entry(Wire):
    id: str = ""
    parent: str | None = None
    chat_id: str = ""
    """The chat that wrote it. A fork shares its first entries with its source."""
    turn: int = 0
    at: datetime | None = None


class _WithContent(_Entry):
    content: list[Block]

    @property
    def text(self) -> str:
        return text_of(self.content)


class PromptEntry(_WithContent):
    """Something said to the model, by a person (`cause` is `prompt`) or by the system."""

    kind: Literal["prompt"] = "prompt"
    cause: Cause | Literal["reminder", "note"]
    prompt_id: str | None = None
    sender: Sender | None = None
    properties: Json = Field(default_factory=dict[str, Any])
    output_schema: Json | None = None

    @property
    def synthetic(self) -> bool:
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
    id: str
    name: str
    arguments: Json


class AnswerEntry(_WithContent):
    """What the model said in one step. It is `cut` if an abort stopped it."""

    kind: Literal["answer"] = "answer"
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage = Field(default_factory=Usage)
    cut: bool = False
    prefix: str | None = None
    """Names the system prompt, tools and edits under which its thinking was signed."""

    @property
    def calls(self) -> list[ToolCall]:
        return [
            ToolCall.model_construct(id=block["id"], name=block["name"], arguments=block["input"])
            for block in self.content
            if block["type"] == "tool_use"
        ]


class ToolResult(Wire):
    call_id: str
    tool: str
    content: list[Block]
    is_error: bool = False

    @property
    def text(self) -> str:
        return text_of(self.content, "\n")


class ResultsEntry(_Entry):
    """The results of the calls of the answer before it."""

    kind: Literal["results"] = "results"
    results: list[ToolResult]


class SummaryEntry(_Entry):
    """A compaction. From here on the model sees `text`, then the entries of `tail`, and nothing older."""

    kind: Literal["summary"] = "summary"
    text: str
    tail: list[str]


class OmissionEntry(_Entry):
    """The API refused something in these entries, so the model now gets only a start of their text."""

    kind: Literal["omission"] = "omission"
    entries: list[str]
    keep: int
    """How many characters of each entry's text the model still gets."""
    reason: str


Entry = Annotated[
    PromptEntry | AnswerEntry | ResultsEntry | SummaryEntry | OmissionEntry, Field(discriminator="kind")
]

ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


class Turn(Wire):
    """An ended turn, as hooks are told of it."""

    chat_id: str
    number: int
    key: str
    """The same each time that this turn is reported, and never the same for two turns."""
    cause: Cause
    prompt_ids: list[str]
    properties: Json = Field(default_factory=dict[str, Any])
    """Those of the turn's prompts, merged in order."""
    outcome: Literal["completed", "failed", "aborted", "refused"]
    text: str = ""
    output: Any = None
    error: Failure | None = None
    usage: Usage = Field(default_factory=Usage)

    def reply(self, prompt_id: str | None = None) -> Reply:
        """The reply to one of its prompts; by default the first, or the turn itself if it had none."""
        return Reply(
            prompt_id=prompt_id or next(iter(self.prompt_ids), f"turn-{self.number}"),
            outcome=self.outcome,
            text=self.text,
            output=self.output,
            error=self.error,
            usage=self.usage,
        )
