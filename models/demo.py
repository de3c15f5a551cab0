"""`DemoModel`: lets someone with no API key see an agent work."""

import asyncio
import html
import re

from ..protocol.content import Block, text_block
from ..protocol.costs import Price
from ..protocol.wire import clip
from .guessing import guess_call
from .interface import Model, ModelError, ModelRequest, ModelResponse, OnDelta
from .reading import latest, new_call, prompt_of, result_text

_LABEL = "(Offline demo model) "
_SYNTHETIC = re.compile(r'<wakeful kind="(\w+)"[^>]*>(.*?)(?:</wakeful>\s*)?', re.DOTALL)
_NEWS = {
    "alarm": "An alarm woke me",
    "job": "A job ended",
    "notify": "I was notified",
    "message": "Another agent wrote",
    "task": "I was given a task",
    "hook": "A hook woke me",
    "resume": "I was resumed",
}
_GET_A_MODEL = "Set ANTHROPIC_API_KEY for a real model, or WAKEFUL_MODEL for another provider's."
_PAUSE_SECONDS = 0.01
_PIECES = 30


class DemoModel(Model):
    """An offline stand-in that matches a prompt's words to a tool, calls it and repeats the result.

    It is not a language model. It needs no key and spends no tokens, and every answer says what it is.
    """

    name = "demo"

    def _price_for(self, id: str) -> Price:
        return Price(input=0, output=0)

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        """Answer by matching words. Raises `ModelError` if the request has an `output_schema`."""
        if request.output_schema is not None:
            message = f"The offline demo model cannot follow an output_schema. {_GET_A_MODEL}"
            raise ModelError("invalid_request", message)
        news = _news(request)
        # An alarm's message often repeats the words that set it, so only a person or a parent starts a call.
        wish = prompt_of(request) or next((text for kind, text in news if kind == "task"), "")
        lines = _results(request) + [
            f"{_NEWS[kind]}: {text}" if text else f"{_NEWS[kind]}." for kind, text in news
        ]
        calls: list[Block] = []
        if guess := guess_call(wish, request.tools):
            calls.append(new_call(*guess))
            lines.append(f"Calling `{guess[0]}`.")
        elif wish or not lines:
            lines.append(_introduction(request))
        text = _LABEL + "\n\n".join(lines)
        size = max(6, len(text) // _PIECES)
        for start in range(0, len(text), size):
            on_delta("text", text[start : start + size])
            await asyncio.sleep(_PAUSE_SECONDS)
        return ModelResponse(
            content=[text_block(text), *calls], stop_reason="tool_use" if calls else "end_turn"
        )


def _news(request: ModelRequest) -> list[tuple[str, str]]:
    tags = (_SYNTHETIC.fullmatch(block["text"]) for block in latest(request) if block["type"] == "text")
    return [(tag[1], clip(html.unescape(tag[2]).strip(), 1000)) for tag in tags if tag and tag[1] in _NEWS]


def _results(request: ModelRequest) -> list[str]:
    earlier = (block for message in request.messages[-3:] for block in message["content"])
    names = {block["id"]: block["name"] for block in earlier if block["type"] == "tool_use"}
    return [
        f"`{names.get(block['tool_use_id'], 'A tool')}` {'failed' if block.get('is_error') else 'returned'}: "
        + (clip(result_text(block), 1000) or "no text")
        for block in latest(request)
        if block["type"] == "tool_result"
    ]


def _introduction(request: ModelRequest) -> str:
    names = ", ".join(f"`{tool['name']}`" for tool in request.tools[:12])
    able = (
        f"Name a tool and its arguments, and I will call it: {names}."
        if names
        else "This agent has no tools."
    )
    return f"I only match words to tools, and found no match. {able} {_GET_A_MODEL}"
