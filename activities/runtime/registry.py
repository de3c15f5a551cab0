"""The agents that a worker serves, checked once as it starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ...agents.agent import OWN, Agent
from ...agents.external import ExternalAgent
from ...agents.mcp import check_servers
from ...agents.skill import Skill
from ...agents.tools import Tool
from ...models import Model, model_from_id
from ...models.no_model import NoModel
from ...models.prices import Prices
from ...models.providers.ids import ModelChoice
from ...protocol.costs import Price
from ...protocol.errors import WakefulError
from ...protocol.limits import TOOLS_SHOWN
from ...protocol.prompts import Failure
from ...protocol.start import ChatSettings
from ...protocol.work import HookKind
from ...skills.handoffs import hand_off_tool
from ...skills.job_tools import cancel_job, delegate_tool, wait_for_jobs
from ..request.deferred_tools import READ_RESULT, SEARCH

LIVE_CONTEXT = "live-context"
"""The skill whose state holds the last good value of each reference."""

HOOK_OF: dict[HookKind, str] = {
    "turn_ended": "after_turn",
    "job_ended": "on_job_end",
    "idle": "on_idle",
    "closed": "on_close",
}


@dataclass
class LoadedAgent:
    agent: Agent
    model: Model
    fallback: Model | None
    choice: ModelChoice
    skills: dict[str, Skill]
    """The agent's own comes first."""
    tools: dict[str, tuple[Tool, str]] = field(default_factory=dict[str, tuple[Tool, str]])
    """Each with the name of its skill."""
    built_in: tuple[str, ...] = ()
    """The names of the tools that Wakeful adds for reading long results and finding deferred tools."""
    deps: Any = None
    prices: Prices = field(default_factory=Prices)

    @property
    def tool_names(self) -> set[str]:
        return {*self.tools, *self.built_in}

    @property
    def has_unknown_tools(self) -> bool:
        """Whether a turn may have tools that are not known as the worker starts."""
        return bool(self.agent.mcp_servers) or any(skill.add_tools for skill in self.skills.values())

    def model_for(self, chosen: str | None) -> tuple[Model, str | None]:
        """The model that serves an id which a chat chose, and the id to put in its request."""
        model, chosen = self.choice.serving(chosen)
        return model or self.model, chosen

    def active(self, settings: ChatSettings) -> list[Skill]:
        chosen = settings.skills
        return [
            skill
            for skill in self.skills.values()
            if skill.name == OWN or (skill.enabled if chosen is None else skill.name in chosen)
        ]

    def hook_kinds(self, settings: ChatSettings) -> list[HookKind]:
        skills = self.active(settings)
        return [kind for kind, hook in HOOK_OF.items() if any(getattr(skill, hook) for skill in skills)]

    def queues_for(self, hook: str) -> list[str]:
        """The queues of deliveries that go to hooks of this name. A skill that is off is told too."""
        of_skills = (skill for skill in self.skills.values() if skill.hooks(hook))
        return [hook if skill.name == OWN else f"{skill.name}/{hook}" for skill in of_skills]

    def in_background(self, tool: Tool) -> bool:
        return self.agent.background if tool.background is None else tool.background

    def leaves_jobs(self, tools: Sequence[Tool]) -> bool:
        return bool(self.agent.delegates) or any(self.in_background(t) or t.starts_jobs for t in tools)

    def objection_to(self, settings: ChatSettings) -> Failure | None:
        name = self.agent.name
        if fix := self.choice.objection_to(settings.model):
            message = f'Agent "{name}" does not allow model "{settings.model}". {fix}'
            return Failure(kind="model_not_allowed", message=message)
        if unknown := [skill for skill in settings.skills or [] if skill not in self.skills]:
            known = ", ".join(list(self.skills)[1:]) or "none"
            message = (
                f'Agent "{name}" has no skill "{unknown[0]}". Configure the chat with its skills: {known}.'
            )
            return Failure(kind="unknown_skill", message=message)
        return None


def with_delegates(agents: Sequence[Agent]) -> dict[str, Agent]:
    found: dict[str, Agent] = {}
    waiting = list(agents)
    while waiting:
        agent = waiting.pop(0)
        if agent.name not in found:
            found[agent.name] = agent
            waiting += [each for each in (*agent.delegates, *agent.handoffs) if isinstance(each, Agent)]
        elif found[agent.name] is not agent:
            raise WakefulError(f'Two agents are named "{agent.name}". Rename one.')
    named = dict[str, Agent | ExternalAgent](found)
    for each in (each for agent in found.values() for each in agent.delegates):
        if not isinstance(each, Agent | str) and named.setdefault(each.name, each) is not each:
            raise WakefulError(f'Two agents are named "{each.name}". Rename one.')
    return found


def _names(agent: Agent) -> list[str]:
    local = [each for each in agent.delegates if isinstance(each, Agent | str)]
    return [each if isinstance(each, str) else each.name for each in local]


def _successors(agent: Agent) -> list[str]:
    return [each if isinstance(each, str) else each.name for each in agent.handoffs]


def remotes(agent: Agent) -> dict[str, ExternalAgent]:
    return {each.name: each for each in agent.delegates if not isinstance(each, Agent | str)}


def default_agent(agents: dict[str, Agent]) -> Agent:
    """The first that is no other agent's delegate and, if possible, that none hands off to."""
    delegates = {name for agent in agents.values() for name in _names(agent) if name != agent.name}
    # One that is given by its name is most often the first agent, which a chat is handed back to.
    successors = {
        each.name for agent in agents.values() for each in agent.handoffs if isinstance(each, Agent)
    }
    return min(agents.values(), key=lambda agent: (agent.name in delegates, agent.name in successors))


def _check_unused(loaded: LoadedAgent, name: str) -> None:
    if name in loaded.tools:
        raise WakefulError(
            f'Agent "{loaded.agent.name}" has two tools named "{name}", counting built-in ones. '
            "Rename one with @tool(name=...)."
        )


class AgentRegistry:
    def __init__(self, agents: Sequence[Agent], default_model: str, model: Model | None) -> None:
        """`model`, if given, takes the place of every agent's own."""
        if not agents:
            raise WakefulError("There is no agent to serve. Define one, as in clerk = Agent(...).")
        self._declared = with_delegates(agents)
        self.by_id: dict[str, Model] = {}
        self.agents = {
            name: self._load(agent, default_model, model) for name, agent in self._declared.items()
        }
        self.default = default_agent(self._declared).name
        self._check_environment()

    @property
    def models(self) -> list[Model]:
        models = (model for loaded in self.agents.values() for model in (loaded.model, loaded.fallback))
        return list({id(model): model for model in models if model is not None}.values())

    @property
    def skills(self) -> list[Skill]:
        return [skill for loaded in self.agents.values() for skill in loaded.skills.values()]

    def unknown(self, name: str | None, task_queue: str) -> Failure:
        names = ", ".join(self.agents)
        message = f'No agent named "{name}" on task queue "{task_queue}". This worker serves: {names}.'
        return Failure(kind="unknown_agent", message=message)

    def set_prices(self, given: Mapping[str, Price]) -> None:
        """Raises if an agent has a cap on money, and it or a delegate has a model with no price."""
        for loaded in self.agents.values():
            loaded.prices = Prices(loaded.agent.prices, given)
        for name, agent in self._declared.items():
            if agent.limits.max_cost_per_day is None and agent.limits.max_caller_cost_per_day is None:
                continue
            team = [name]
            for member in team:
                team += [each for each in _names(self._declared[member]) if each not in team]
                loaded = self.agents[member]
                for model in filter(None, (loaded.model, loaded.fallback)):
                    if fix := loaded.prices.lacks(model, model.name, datetime.now(UTC)):
                        under = "" if member == name else f', which spends under the cap of "{name}"'
                        raise WakefulError(f'Agent "{member}"{under}: {fix}')

    def model(self, model: str | Model) -> Model:
        if not isinstance(model, str):
            return model
        if model not in self.by_id:
            self.by_id[model] = model_from_id(model)
        return self.by_id[model]

    def _load(self, agent: Agent, default_model: str, model: Model | None) -> LoadedAgent:
        try:
            check_servers(agent.mcp_servers)
            main = model or self.model(agent.model or (NoModel() if agent.engine else default_model))
            fallback = None if model or not agent.fallback_model else self.model(agent.fallback_model)
            choice = ModelChoice(main, fallback, agent.allowed_models, None if model else self.model)
        except (ImportError, TypeError, ValueError) as error:
            raise WakefulError(f'Agent "{agent.name}": {error}') from None
        own = Skill(
            OWN,
            instructions=agent.instructions,
            tools=agent.tools,
            gate=agent.gate,
            on_reply=agent.on_reply,
            on_approval=agent.on_approval,
            on_attention=agent.on_attention,
            workflows=[each for remote in remotes(agent).values() for each in remote.workflows],
            activities=[each for remote in remotes(agent).values() for each in remote.activities],
        )
        skills = {OWN: own}
        for skill in (*agent.skills, *([Skill(LIVE_CONTEXT, enabled=False)] if agent.live_context else [])):
            if skill.name in skills:
                raise WakefulError(
                    f'Agent "{agent.name}" has a skill named "{skill.name}" already. Rename one.'
                )
            skills[skill.name] = skill
        loaded = LoadedAgent(agent, main, fallback, choice, skills)
        for skill in skills.values():
            self._add_tools(loaded, skill.each_tool(), skill.name)
        self._add_tools(loaded, self._implied_tools(loaded), OWN)
        known = [tool for tool, _ in loaded.tools.values()]
        searches = (
            loaded.has_unknown_tools or len(known) > TOOLS_SHOWN or any(tool.deferred for tool in known)
        )
        for name in (READ_RESULT, SEARCH) if searches else (READ_RESULT,):
            _check_unused(loaded, name)
            loaded.built_in += (name,)
        return loaded

    def _implied_tools(self, loaded: LoadedAgent) -> list[Tool]:
        agent, tools = loaded.agent, list[Tool]()
        for verb, names in (("delegates", _names(agent)), ("hands off", _successors(agent))):
            if unknown := [name for name in names if name not in self._declared]:
                raise WakefulError(
                    f'Agent "{agent.name}" {verb} to "{unknown[0]}", which this worker does not serve. '
                    f"It serves: {', '.join(self._declared)}."
                )
        if agent.handoffs:
            tools.append(
                hand_off_tool({name: self._declared[name].description for name in _successors(agent)})
            )
        if agent.delegates:
            delegates = [*(self._declared[name] for name in _names(agent)), *remotes(agent).values()]
            tools.append(delegate_tool({each.name: each.description for each in delegates}))
        known = [tool for tool, _ in loaded.tools.values()]
        if loaded.has_unknown_tools or loaded.leaves_jobs(known):
            tools += [wait_for_jobs, cancel_job]
        return tools

    @staticmethod
    def _add_tools(loaded: LoadedAgent, tools: list[Tool], skill: str) -> None:
        for tool in tools:
            _check_unused(loaded, tool.name)
            loaded.tools[tool.name] = (tool, skill)

    def _check_environment(self) -> None:
        missing = {
            f'{name} ({purpose}), for skill "{skill.name}"': None
            for skill in self.skills
            for name, purpose in {**skill.settings, **skill.secrets}.items()
            if not os.environ.get(name)
        }
        if missing:
            raise WakefulError(f"Set these environment variables: {'; '.join(missing)}.")
