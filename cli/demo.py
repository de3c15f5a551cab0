"""Gives the offline demo model to the agents that have no key, and says how to get a real one."""

from collections.abc import Sequence
from dataclasses import replace

from ..agents import Agent
from ..client.settings import Settings
from ..models import AnthropicModel, DemoModel, Model, ModelError, ProviderModel, model_from_id
from ..models.providers.catalog import MissingKey, prefixes_set_up, setting


def with_demo_model(agents: Sequence[Agent]) -> tuple[list[Agent], dict[str, str]]:
    """The agents to serve, and the key that is missing for each, delegates too, that has the demo model."""
    made: dict[Agent, Agent] = {}
    missing: dict[str, str] = {}
    default = Settings.load().model

    def adapt(agent: Agent) -> Agent:
        if agent not in made:
            model, fallback = agent.model, agent.fallback_model
            if key := (model or not agent.engine) and _missing_key(model or default):
                model, missing[agent.name] = DemoModel(), key
            made[agent] = replace(
                agent,
                model=model,
                fallback_model=None if not fallback or _missing_key(fallback) else fallback,
                delegates=[adapt(each) if isinstance(each, Agent) else each for each in agent.delegates],
                handoffs=[adapt(each) if isinstance(each, Agent) else each for each in agent.handoffs],
            )
        return made[agent]

    return [adapt(agent) for agent in agents], missing


def demo_notice(missing: dict[str, str]) -> str:
    lines = [
        f"{key} is not set, so the offline demo model answers for: "
        f"{', '.join(agent for agent in missing if missing[agent] == key)}."
        for key in dict.fromkeys(missing.values())
    ]
    return "\n".join([*lines, other_models()])


def other_models() -> str:
    """How to use a provider other than Anthropic, and first of all one whose settings are here."""
    if found := prefixes_set_up():
        ways = (
            f"{name} is set: to use it, set WAKEFUL_MODEL={prefix}:NAME." for prefix, name in found.items()
        )
        return "\n".join(ways)
    return (
        "For another provider, set WAKEFUL_MODEL to openai:NAME (with OPENAI_API_KEY), google:NAME "
        "(GOOGLE_API_KEY), openrouter:NAME (OPENROUTER_API_KEY) or ollama:NAME (no key)."
    )


def _missing_key(model: str | Model) -> str | None:
    """Any other fault, such as a key that is set but unusable, is left for the worker to report."""
    try:
        model = model_from_id(model) if isinstance(model, str) else model
    except ValueError:
        return None
    anthropic = isinstance(model, AnthropicModel) and not setting("ANTHROPIC_API_KEY")
    try:
        if anthropic or isinstance(model, ProviderModel):
            model.check()
    except MissingKey as error:
        return error.setting
    except ModelError as error:
        return "ANTHROPIC_API_KEY" if anthropic and error.kind == "authentication" else None
    return None
