"""The agents that a worker serves, checked once as it starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..agents.agent import OWN, Agent
from ..agents.mcp import check_servers
from ..agents.remote import RemoteAgent
from ..agents.remote_task import RemoteTask
from ..agents.skill import Skill
from ..agents.tools import Tool
from ..models import AnthropicModel, Model
from ..protocol.errors import WakefulError
from ..protocol.prompts import Failure
from ..protocol.start import ChatSettings
from ..protocol.work import HookKind
from ..skills.job_tools import cancel_job, delegate_tool, wait_for_jobs
from .long_results import read_result
from .toolbox import MOST_SHOWN, search_tools

HOOK_OF: dict[HookKind, str] = {
    "turn_ended": "after_turn",
    "job_ended": "on_job_end",
    "idle": "on_idle",
    "closed": "on_close",
}


@dataclass
class Served:
    agent: Agent
    model: Model
    fallback: Model | None
    skills: dict[str, Skill]
    """The agent's own comes first."""
    tools: dict[str, tuple[Tool, str]] = field(default_factory=dict[str, tuple[Tool, str]])
    """Each with the name of its skill."""
    deps: Any = None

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

    def in_background(self, tool: Tool) -> bool:
        return self.agent.background if tool.background is None else tool.background

    def leaves_jobs(self, tools: Sequence[Tool]) -> bool:
        return bool(self.agent.delegates) or any(self.in_background(t) or t.starts_jobs for t in tools)

    def objection_to(self, settings: ChatSettings) -> Failure | None:
        name, allowed = self.agent.name, self.agent.allowed_models
        if (
            settings.model is not None
            and allowed is not None
            and settings.model not in (*allowed, self.model.name)
        ):
            choice = ", ".join(dict.fromkeys((*allowed, self.model.name)))
            message = f'Agent "{name}" does not allow model "{settings.model}". Configure one of: {choice}.'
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
            waiting += [each for each in agent.delegates if isinstance(each, Agent)]
        elif found[agent.name] is not agent:
            raise WakefulError(f'Two agents are named "{agent.name}". Rename one.')
    named = dict[str, Agent | RemoteAgent](found)
    for each in (each for agent in found.values() for each in agent.delegates):
        if isinstance(each, RemoteAgent) and named.setdefault(each.name, each) is not each:
            raise WakefulError(f'Two agents are named "{each.name}". Rename one.')
    return found


def _names(agent: Agent) -> list[str]:
    local = [each for each in agent.delegates if not isinstance(each, RemoteAgent)]
    return [each if isinstance(each, str) else each.name for each in local]


def remotes(agent: Agent) -> dict[str, RemoteAgent]:
    return {each.name: each for each in agent.delegates if isinstance(each, RemoteAgent)}


def default_agent(agents: dict[str, Agent]) -> Agent:
    """The first that is no other agent's delegate."""
    delegates = {name for agent in agents.values() for name in _names(agent) if name != agent.name}
    return next(
        (agent for agent in agents.values() if agent.name not in delegates), next(iter(agents.values()))
    )


class Roster:
    def __init__(self, agents: Sequence[Agent], default_model: str, model: Model | None) -> None:
        """`model`, if given, takes the place of every agent's own."""
        if not agents:
            raise WakefulError("There is no agent to serve. Define one, as in clerk = Agent(...).")
        self._agents = with_delegates(agents)
        self._by_id: dict[str, Model] = {}
        self.served = {name: self._serve(agent, default_model, model) for name, agent in self._agents.items()}
        self.default = default_agent(self._agents).name
        self._check_environment()

    @property
    def models(self) -> list[Model]:
        models = (model for served in self.served.values() for model in (served.model, served.fallback))
        return list({id(model): model for model in models if model is not None}.values())

    @property
    def skills(self) -> list[Skill]:
        return [skill for served in self.served.values() for skill in served.skills.values()]

    def unknown(self, name: str | None, task_queue: str) -> Failure:
        served = ", ".join(self.served)
        message = f'No agent named "{name}" on task queue "{task_queue}". This worker serves: {served}.'
        return Failure(kind="unknown_agent", message=message)

    def _model(self, model: str | Model) -> Model:
        if not isinstance(model, str):
            return model
        if model not in self._by_id:
            self._by_id[model] = AnthropicModel(model)
        return self._by_id[model]

    def _serve(self, agent: Agent, default_model: str, model: Model | None) -> Served:
        try:
            check_servers(agent.mcp_servers)
        except (ImportError, TypeError, ValueError) as error:
            raise WakefulError(f'Agent "{agent.name}": {error}') from None
        own = Skill(
            OWN,
            instructions=agent.instructions,
            tools=agent.tools,
            gate=agent.gate,
            workflows=[RemoteTask] if remotes(agent) else [],
            activities=[each.activity for each in remotes(agent).values()],
        )
        skills = {OWN: own}
        for skill in agent.skills:
            if skill.name in skills:
                raise WakefulError(
                    f'Agent "{agent.name}" has a skill named "{skill.name}" already. Rename one.'
                )
            skills[skill.name] = skill
        fallback = None if model or not agent.fallback_model else self._model(agent.fallback_model)
        served = Served(agent, model or self._model(agent.model or default_model), fallback, skills)
        for skill in skills.values():
            self._add_tools(served, skill.each_tool(), skill.name)
        self._add_tools(served, self._implied_tools(served), OWN)
        return served

    def _implied_tools(self, served: Served) -> list[Tool]:
        agent, tools = served.agent, list[Tool]()
        if unknown := [name for name in _names(agent) if name not in self._agents]:
            raise WakefulError(
                f'Agent "{agent.name}" delegates to "{unknown[0]}", which this worker does not serve. '
                f"It serves: {', '.join(self._agents)}."
            )
        if agent.delegates:
            delegates = [*(self._agents[name] for name in _names(agent)), *remotes(agent).values()]
            tools.append(delegate_tool({each.name: each.description for each in delegates}))
        # What an MCP server will offer is not known yet.
        known = [tool for tool, _ in served.tools.values()]
        if agent.mcp_servers or served.leaves_jobs(known):
            tools += [wait_for_jobs, cancel_job]
        if agent.mcp_servers or len(known) + len(tools) > MOST_SHOWN or any(tool.deferred for tool in known):
            tools.append(search_tools)
        return [*tools, read_result]

    @staticmethod
    def _add_tools(served: Served, tools: list[Tool], skill: str) -> None:
        for tool in tools:
            if tool.name in served.tools:
                raise WakefulError(
                    f'Agent "{served.agent.name}" has two tools named "{tool.name}", counting built-in ones. '
                    "Rename one with @tool(name=...)."
                )
            served.tools[tool.name] = (tool, skill)

    def _check_environment(self) -> None:
        missing = {
            f'{name} ({purpose}), for skill "{skill.name}"': None
            for skill in self.skills
            for name, purpose in {**skill.settings, **skill.secrets}.items()
            if not os.environ.get(name)
        }
        if missing:
            raise WakefulError(f"Set these environment variables: {'; '.join(missing)}.")
