"""Turns entries into messages that the API accepts, after any abort, crash or edit."""

from dataclasses import dataclass, field

from ..models.interface import Message
from ..models.messages import Messages
from ..protocol.content import Block, text_block, text_of
from ..protocol.transcript import AnswerEntry, Entry, PromptEntry, ToolResult
from .tags import inert_blocks, tagged

THINKING = ("thinking", "redacted_thinking")

_NO_RESULT = "This call's result was lost, so whether it ran is unknown."
_CUT = "Your last answer was cut short here by an abort."


def blocks_of(entry: Entry) -> list[Block]:
    match entry.kind:
        case "prompt" | "answer":
            return entry.content
        case "results":
            return [block for result in entry.results for block in result.content]
        case "summary":
            return [text_block(entry.text)]
        case "omission":
            return []


@dataclass(frozen=True)
class Rendering:
    prefix: str
    count: int = 0
    messages: Messages = field(default_factory=Messages)

    def advanced(self, entries: list[Entry], omitted: dict[str, int]) -> "Rendering":
        """Earlier messages are shared and never changed, which is also what keeps the prompt cache valid."""
        messages = list(self.messages)
        for entry in entries[self.count :]:
            keep = omitted.get(entry.id)
            match entry.kind:
                case "prompt":
                    _say(messages, _prompt(entry, keep))
                case "answer":
                    _answer(messages, entry, self.prefix, keep)
                case "results":
                    _say(messages, [], {result.call_id: _result(result, keep) for result in entry.results})
                case "summary":
                    _say(messages, [tagged("summary", entry.text)])
                case "omission":
                    pass
        return Rendering(self.prefix, len(entries), Messages(messages, self.messages))


def _shortened(blocks: list[Block], keep: int | None) -> list[Block]:
    text = "" if keep is None else text_of(blocks, "\n")
    if keep is None or (len(text) <= keep and all(block["type"] == "text" for block in blocks)):
        return blocks
    return [
        text_block(f"{text[:keep]}\n[The rest is left out, because the model's API refused it.]".lstrip())
    ]


def _prompt(entry: PromptEntry, keep: int | None) -> list[Block]:
    content = _shortened(entry.content, keep)
    sender = entry.sender.wire() if entry.sender else {}
    if not entry.synthetic:
        return [*([tagged("sender", **sender)] if sender else []), *inert_blocks(content)]
    files = [block for block in content if block["type"] != "text"]
    return [tagged(entry.cause, text_of(content, "\n"), **sender), *files]


def _result(result: ToolResult, keep: int | None) -> Block:
    content = inert_blocks(_shortened(result.content, keep))
    block: Block = {"type": "tool_result", "tool_use_id": result.call_id, "content": content}
    return block | {"is_error": True} if result.is_error else block


def _say(messages: list[Message], blocks: list[Block], results: dict[str, Block] | None = None) -> None:
    """Add to the user's side. A user message opens with one result for each call before it, come what may."""
    if messages and messages[-1]["role"] == "assistant":
        calls = [block["id"] for block in messages[-1]["content"] if block["type"] == "tool_use"]
        if not calls:
            _drop_open_server_calls(messages)
        lost = (
            ToolResult(call_id=id, tool="", content=[text_block(_NO_RESULT)], is_error=True) for id in calls
        )
        blocks = [(results or {}).get(each.call_id) or _result(each, None) for each in lost] + blocks
    _add(messages, "user", blocks)


def _drop_open_server_calls(messages: list[Message]) -> None:
    """A paused turn may end on a server tool's call. Only sending it back as it is would complete it."""
    content = messages.pop()["content"]
    while content and content[-1]["type"] in ("server_tool_use", *THINKING):
        content = content[:-1]
    _add(messages, "assistant", content)


def _answer(messages: list[Message], entry: AnswerEntry, prefix: str, keep: int | None) -> None:
    content = entry.content
    if keep is not None:
        content = [block for block in content if block["type"] == "tool_use"]
    elif entry.prefix != prefix:
        content = [block for block in content if block["type"] not in THINKING]
    while content and content[-1]["type"] in THINKING:
        content = content[:-1]
    if messages and any(block["type"] == "tool_use" for block in messages[-1]["content"]):
        _say(messages, [])
    if messages:
        _add(messages, "assistant", content)
    if entry.cut:
        _say(messages, [tagged("note", _CUT)])


def _add(messages: list[Message], role: str, blocks: list[Block]) -> None:
    if not blocks:
        return
    if messages and messages[-1]["role"] == role:
        blocks = messages.pop()["content"] + blocks
    messages.append({"role": "user" if role == "user" else "assistant", "content": blocks})
