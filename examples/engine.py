"""An existing pydantic-ai agent, whose own loop runs each turn. It needs the `providers` extra and a key.

wakeful dev examples/engine.py
wakeful ask shop "Is A-12 in stock? Look again in an hour."
"""

import pydantic_ai
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart

from wakeful.agents import Agent, EngineContext, TurnInput
from wakeful.models import Message
from wakeful.protocol import Usage

MODEL = "claude-sonnet-5"

existing = pydantic_ai.Agent(f"anthropic:{MODEL}", deps_type=EngineContext, defer_model_check=True)


@existing.tool_plain
def stock_level(sku: str) -> int:
    """Units on hand for one product."""
    return {"A-12": 7}.get(sku, 0)


@existing.tool
async def wake_me(run: pydantic_ai.RunContext[EngineContext], seconds: int, message: str) -> str:
    """Get this message back after some time."""
    run.deps.set_alarm(in_seconds=seconds, message=message)
    return "The alarm is set."


def converted(message: Message) -> ModelMessage:
    text = "\n".join(block["text"] for block in message["content"] if block["type"] == "text")
    text = text or "(tools were called)"
    if message["role"] == "user":
        return ModelRequest([UserPromptPart(text)])
    return ModelResponse([TextPart(text)])


async def engine(ctx: EngineContext, turn: TurnInput) -> str:
    history, usage = [converted(each) for each in turn.history], pydantic_ai.RunUsage()
    try:
        async with existing.run_stream_events(
            turn.text, message_history=history, instructions=turn.system, deps=ctx, usage=usage
        ) as events:
            async for event in events:
                match event:
                    case pydantic_ai.PartStartEvent(part=TextPart(content=text)):
                        ctx.write(text)
                    case pydantic_ai.PartDeltaEvent(delta=pydantic_ai.TextPartDelta(content_delta=text)):
                        ctx.write(text)
                    case pydantic_ai.AgentRunResultEvent(result=result):
                        return result.output
    finally:
        # An aborted or failed run has spent tokens too. pydantic-ai counts cached ones as input.
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        spent = Usage(
            input_tokens=usage.input_tokens - read - written,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        ctx.record_usage(MODEL, spent)


clerk = Agent("clerk", instructions="You watch our stock.", engine=engine)
