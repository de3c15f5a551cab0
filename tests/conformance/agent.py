"""An agent that plays the A2A suite's scenarios. The suite names each in the id of its message."""

from wakeful.agents import Agent, ToolContext, tool
from wakeful.testing import call


def scenario_of(prompt):
    """A model is never shown a message's id, so this gate makes the scenario's name the prompt."""
    if "a2a" not in prompt.properties:  # The answer to a question.
        return None
    return prompt.properties["a2a"]["message_id"].removeprefix("tck-").rpartition("-")[0]


@tool
async def hand_over(ctx: ToolContext, size: int) -> str:
    """Reply with a file and no text, since the suite looks only at the first artifact."""
    ctx.share("output.txt", "x" * size)
    ctx.end_turn()
    return "Shared."


@tool
async def ask(ctx: ToolContext) -> str:
    """Wait for the caller's next message."""
    ctx.wait([ctx.ask_person("What next?")])
    return "Asked."


def script(request):
    if request.results:
        return "Done."
    match request.prompt:
        case "input-required":
            return call("ask")
        case "artifact-file":
            return call("hand_over", size=100)
        case "artifact-file-url":
            return call("hand_over", size=3_000_000)  # Too large to go as `raw`.
        case "artifact-text":
            return "Generated text content"  # The suite compares it.
    return "Done."


agent = Agent("conformance", tools=[hand_over, ask], gate=scenario_of)
