"""Imports a user's file or module, and finds in it what a worker serves."""

import sys
import traceback
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from ..agents import Agent
from ..protocol.errors import WakefulError
from ..protocol.wire import explain
from ..webhooks import Inbound


@dataclass(frozen=True)
class AgentFile:
    module: ModuleType
    agents: list[Agent]
    workflows: list[type]
    activities: list[Any]
    webhooks: list[Inbound]


def load(target: str) -> AgentFile:
    """The agents, workflows and activities at the top level of `path/to/file.py` or `package.module`."""
    module = _import(target)
    values = list({id(value): value for value in vars(module).values()}.values())
    agents = [value for value in values if isinstance(value, Agent)]
    if not agents:
        raise WakefulError(f'{target} has no agent. Define one at its top level: clerk = Agent("clerk").')
    # Temporal's decorators leave these marks. Only a value's own count, not those that a class inherits.
    marked: list[tuple[Any, Any]] = [
        (value, getattr(value, "__dict__", {})) for value in values if callable(value)
    ]
    return AgentFile(
        module,
        agents,
        workflows=[value for value, marks in marked if "__temporal_workflow_definition" in marks],
        activities=[value for value, marks in marked if "__temporal_activity_definition" in marks],
        webhooks=_webhooks_in(module),
    )


def load_webhooks(target: str) -> list[Inbound]:
    if not (found := _webhooks_in(_import(target))):
        raise WakefulError(
            f"{target} has no webhook. Define one at its top level, with @inbound(verify=...)."
        )
    return found


def _webhooks_in(module: ModuleType) -> list[Inbound]:
    return [value for value in vars(module).values() if isinstance(value, Inbound)]


def value_in(target: str, name: str) -> Any:
    """What a file or module has under that name at its top level."""
    if (value := getattr(_import(target), name, None)) is None:
        raise WakefulError(f"{target} has no `{name}`. Define it at the top level.")
    return value


def _import(target: str) -> ModuleType:
    path = Path(target).expanduser()
    if path.suffix == ".py" or path.is_file() or "/" in target:
        folder, name = _place_of(path.absolute())
    else:
        folder, name, path = Path.cwd(), target, None
    # By name and from sys.path, because Temporal's sandbox imports a workflow's module again in that way.
    if str(folder) not in sys.path[:1]:
        sys.path.insert(0, str(folder))
    if path is not None:
        _check_name_is_free(name, folder, target)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise WakefulError(
                f'There is no file or module "{target}". Give a path such as agents.py, or a module\'s name.'
            ) from None
        raise WakefulError(_failure(target, folder, error)) from error
    except (Exception, SystemExit) as error:
        raise WakefulError(_failure(target, folder, error)) from error


def _place_of(path: Path) -> tuple[Path, str]:
    """The folder to import a file from, and its name there. A package's file keeps relative imports."""
    if path.is_dir():
        path /= "__init__.py"
    if not path.is_file():
        raise WakefulError(f"There is no file {path}.")
    if path.suffix != ".py" or "." in path.stem:
        raise WakefulError(f"Python cannot import {path.name}. End its name in .py, with no other dot.")
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def _check_name_is_free(name: str, folder: Path, target: str) -> None:
    top = name.partition(".")[0]
    if top in sys.modules:
        origin = getattr(sys.modules[top], "__file__", None)
    else:
        origin = (spec := find_spec(top)) and spec.origin
    if origin not in (str(folder / f"{top}.py"), str(folder / top / "__init__.py")):
        raise WakefulError(f'Cannot import {target}: another module is named "{top}". Rename yours.')


def _failure(target: str, folder: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"Cannot import {target}: {error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    ours = str(Path(__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", ours)) and "importlib" not in Path(frame.filename).parts
    ]
    theirs = [
        frame
        for frame in frames
        if Path(frame.filename).is_relative_to(folder) and "site-packages" not in frame.filename
    ]
    # The last line of the user's own is the one to mend, however deep in a library the error rose.
    place = "".join(f"{frame.filename}, line {frame.lineno}: " for frame in theirs[-1:] or frames[:1])
    why = explain(error) if isinstance(error, ValidationError) else str(error)
    return f"Cannot import {target}: {place}{type(error).__name__}: {why}"
