"""Lists all that users can program against."""

import dataclasses
import functools
import importlib
import inspect
import typing

import typer
from pydantic import BaseModel

from wakeful.cli.app import build_app
from wakeful.client.bulk import Bulk
from wakeful.client.records import Records
from wakeful.client.settings import Settings
from wakeful.gateway.a2a.settings import A2aSettings
from wakeful.gateway.app import create_app
from wakeful.gateway.settings import GatewaySettings
from wakeful.protocol import alarms, controls, start
from wakeful.workflows.state.signals import SIGNALS

MODULES = (
    "agents",
    "client",
    "gateway",
    "models",
    "protocol",
    "rehearsal",
    "skills",
    "testing",
    "webhooks",
    "worker",
)

# Classes that users are given and never construct, and members that only Wakeful's own packages call.
GIVEN = {
    "Bulk",
    "Chat",
    "Context",
    "EngineContext",
    "Harness",
    "Inbound",
    "NoOutput",
    "Records",
    "Tool",
    "ToolContext",
    "Unfinished",
    "Wakeful",
}
INTERNAL = {
    "Approval": {"refusal"},
    "Flow": {"each_tool", "hooks"},
    "FlowState": {"routes"},
    "McpServer": {"connect_seconds", "http_headers", "identity", "label", "policy", "uses_oauth"},
    "PromptEntry": {"as_prompt"},
    "Receipt": {"of"},
    "RemoteAgent": {"activities", "start", "workflows"},
    "Reply": {"bounded", "to"},
    "Skill": {"each_tool", "hooks"},
    "Tool": {"definition", "needs_approval", "run", "validate"},
    "Turn": {"reply"},
}


def exports():
    for module in MODULES:
        loaded = importlib.import_module(f"wakeful.{module}")
        yield from ((module, name, getattr(loaded, name)) for name in sorted(loaded.__all__))


def _parameters(function):
    shown, keywords_only = [], False
    for each in inspect.signature(function).parameters.values():
        if each.name in ("self", "cls"):
            continue
        keywords_only |= each.kind == each.VAR_POSITIONAL
        if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) and not keywords_only:
            keywords_only = shown.append("*") or True
        if typing.get_origin(each.annotation) is typing.Unpack:
            shown += [f"{name}=" for name in typing.get_args(each.annotation)[0].__annotations__]
        else:
            stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
            shown.append(stars + each.name + "=" * (each.default is not each.empty))
    return f"({', '.join(shown)})"


def _is_ours(kind):
    return kind.__module__.startswith("wakeful")


def _describe(name, value):
    if typing.get_origin(value) is typing.Annotated:
        for member in typing.get_args(typing.get_args(value)[0]):
            tag = member.model_fields.get("type") or member.model_fields["kind"]
            yield from _describe(f"{name}[{'|'.join(typing.get_args(tag.annotation))}]", member)
    elif typing.get_origin(value) is typing.Literal:
        yield f"{name} = {' | '.join(typing.get_args(value))}"
    elif inspect.isclass(value) and _is_ours(value):
        if issubclass(value, BaseModel):
            yield f"{name} {{{', '.join(value.model_fields)}}}"
        elif hasattr(value, "__pydantic_fields__"):
            yield f"{name} {{{', '.join(field.name for field in dataclasses.fields(value))}}}"
        elif value.__name__ not in GIVEN and inspect.isfunction(value.__init__):
            yield name + _parameters(value if dataclasses.is_dataclass(value) else value.__init__)
        else:
            yield name
        members = {
            key: each for base in value.__mro__[::-1] if _is_ours(base) for key, each in vars(base).items()
        }
        for key, member in sorted(members.items()):
            if key.startswith(("_", "model_")) or key in {"wire", *INTERNAL.get(value.__name__, ())}:
                continue
            if isinstance(member, property | functools.cached_property):
                yield f"{name}.{key}"
            elif inspect.isroutine(member):
                yield f"{name}.{key}{_parameters(getattr(value, key))}"
    else:
        yield name + (_parameters(value) if inspect.isfunction(value) else "")


def _commands(command, path):
    for name, each in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(each, f"{path} {name}")
    if not hasattr(command, "commands"):
        yield " ".join([path, *("/".join(each.opts + each.secondary_opts) for each in command.params)])


def surface(wakeful):
    lines = [line for module, name, value in exports() for line in _describe(f"{module}.{name}", value)]
    lines += _describe("client.Wakeful.records", Records)
    lines += _describe("client.Wakeful.bulk", Bulk)
    lines += _commands(typer.main.get_command(build_app()), "wakeful")
    paths = create_app(wakeful, GatewaySettings()).openapi()["paths"]
    lines += sorted(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods)
    lines += [f"signal {name}" for name in SIGNALS]
    for argument in (
        start.Start,
        start.Configure,
        alarms.SetAlarm,
        controls.Abort,
        controls.Answer,
        controls.Decision,
        controls.Dismiss,
        controls.HandOff,
        controls.Remind,
        controls.Rewind,
    ):
        lines.append(f"argument {argument.__name__} {{{', '.join(argument.model_fields)}}}")
    for settings in (Settings, GatewaySettings, A2aSettings):
        lines += [(settings.model_config["env_prefix"] + name).upper() for name in settings.model_fields]
    return lines
