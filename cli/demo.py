"""Gives the offline demo model to the agents that have no key, for `wakeful dev` alone."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..agents import Agent
from ..models import AnthropicModel, DemoModel, Model, ModelError


def with_demo_model(agents: Sequence[Agent]) -> tuple[list[Agent], list[str]]:
    """The agents to serve, and the names of those, delegates too, that now have the demo model."""
    made: dict[Agent, Agent] = {}
    names: list[str] = []

    def adapt(agent: Agent) -> Agent:
        if agent not in made:
            model, fallback = agent.model, agent.fallback_model
            if _lacks_key(model):
                model = DemoModel()
                names.append(agent.name)
            made[agent] = replace(
                agent,
                model=model,
                fallback_model=None if fallback is None or _lacks_key(fallback) else fallback,
                delegates=[adapt(each) if isinstance(each, Agent) else each for each in agent.delegates],
            )
        return made[agent]

    return [adapt(agent) for agent in agents], names


def _lacks_key(model: str | Model | None) -> bool:
    # A key that is set but unusable is an error to report, not a wish for the demo.
    if os.environ.get("ANTHROPIC_API_KEY", "").strip():
        return False
    model = model if isinstance(model, Model) else AnthropicModel()
    if not isinstance(model, AnthropicModel):
        return False
    try:
        model.check()
    except ModelError as error:
        return error.kind == "authentication"
    return False
