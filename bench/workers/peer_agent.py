"""The clerk, as a pydantic-ai agent. Its docs advise leaving retries to Temporal."""

from anthropic import AsyncAnthropic
from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider


async def stock_level(sku: str) -> int:
    """Units on hand for one product."""
    return 12


clerk = Agent(
    AnthropicModel(
        "claude-sonnet-5", provider=AnthropicProvider(anthropic_client=AsyncAnthropic(max_retries=0))
    ),
    name="clerk",
    instructions="You watch our stock.",
    tools=[stock_level],
    # Wakeful's default. It is low enough that the peer need not stream, which saves it work.
    model_settings={"max_tokens": 16_384},
    capabilities=[TemporalDurability()],
)
