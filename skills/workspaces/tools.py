"""The skill `workspace`, and its five tools."""

import asyncio
import posixpath
from typing import Annotated

from pydantic import Field

from ...agents import Context, Skill, Tool, ToolContext, ToolError, tool
from ...client import attachment
from ...protocol import Block
from .bubblewrap import Bubblewrap
from .commands import Runner, skill_paths
from .sandbox import HOME, Sandbox
from .trees import Quota

_SCRIPT_BYTES = 100_000
_SECONDS_TO_COPY = 1_800


def workspace(
    *,
    sandbox: Sandbox | None = None,
    network: bool = False,
    max_seconds: float = 3_600,
    max_memory_mb: int = 2_000,
    max_processes: int = 256,
    max_disk_mb: int = 1_000,
    max_files: int = 50_000,
    background_threshold: float = 30,
    approval: bool = False,
) -> Skill:
    """A skill that lets the model run commands on its chat's folder, edit the files in it, and share them.

    Args:
        sandbox: Where commands run, by default `Bubblewrap()`. If it is broken, the worker does not start.
        network: Let commands reach all that the worker can, its loopback and private networks too.
        max_seconds: The longest timeout that the model may give a command.
        max_memory_mb: The most memory for all the processes of one command.
        max_processes: The most processes of one command, counting threads.
        max_disk_mb: The most that the chat's folder may hold.
        max_files: The most files in the chat's folder, counting folders.
        background_threshold: Seconds after which a command goes on as a job.
        approval: Whether a person must allow each command.
    """
    caps = {"max_seconds": max_seconds, "max_memory_mb": max_memory_mb, "max_processes": max_processes}
    for name, value in (caps | {"max_disk_mb": max_disk_mb, "max_files": max_files}).items():
        if type(value) not in (int, float) or not 0 < value < 1e9:
            raise ValueError(f"{name} of workspace() must be a number above 0.")
    runner = Runner(
        sandbox=sandbox or Bubblewrap(),
        quota=Quota(int(max_disk_mb * 1_000_000), int(max_files)),
        network=network,
        memory_bytes=int(max_memory_mb * 1_000_000),
        processes=int(max_processes),
    )

    # With no network, all that a command can change is saved with its result or not at all.
    @tool(
        idempotent=not network,
        safe_to_rehearse=not network,
        in_order=True,
        background=True,
        background_threshold=background_threshold,
        approval=approval,
        timeout=max_seconds + _SECONDS_TO_COPY,
    )
    async def run_command(
        ctx: ToolContext, command: str, timeout_seconds: Annotated[float, Field(gt=0)] = min(120, max_seconds)
    ) -> str:
        """Run a shell command in the workspace, and get its output.

        Args:
            command: Each starts afresh in /workspace, and its processes end with it.
            timeout_seconds: After this it is stopped, and its changes to files are undone.
        """
        if "\0" in command or len(command.encode()) > _SCRIPT_BYTES:
            raise ToolError("A command has no NUL, and at most 100 KB. Write it to a file, and run that.")
        if timeout_seconds > max_seconds:
            raise ToolError(f"timeout_seconds is at most {max_seconds:g}.")
        return await runner.run(ctx, command, timeout_seconds)

    def instructions(ctx: Context) -> str:
        skills = "".join(
            f' The files of skill "{n}" are in {p}, read-only.' for n, p in skill_paths(ctx).items()
        )
        return (
            f"You have a workspace, the folder {HOME}, which lasts as long as this chat. Attachments "
            f"are in it, under their names. Commands have {'a' if network else 'no'} network."
            f"{skills} The person gets a file only if you call share_file."
        )

    tools = [run_command, read_file, *_writing_tools(runner.quota), share_file]
    return Skill("workspace", instructions=instructions, tools=tools, lifespan=runner.serving)


_file_tool = tool(idempotent=True, in_order=True, background=False, safe_to_rehearse=True)


def _inside(path: str) -> str:
    whole = posixpath.normpath(posixpath.join(HOME, path))
    if not whole.startswith(f"{HOME}/"):
        raise ToolError(f"This tool takes only a file in {HOME}. Use run_command for anything else.")
    return whole.removeprefix(f"{HOME}/")


@_file_tool
async def read_file(ctx: ToolContext, path: str) -> str | Block:
    """Read a file of the workspace: text, an image, a PDF, a spreadsheet or a Word document."""
    if not (data := await ctx.folder.read(path := _inside(path))):
        return "(The file is empty.)"
    block = await asyncio.to_thread(attachment, data, title=path)
    return block["source"]["data"] if block["source"]["type"] == "text" else block


@_file_tool
async def share_file(ctx: ToolContext, path: str) -> str:
    """Give a file of the workspace, as it is now, to the person. It goes with your reply."""
    shared = ctx.share(posixpath.basename(path := _inside(path)), await ctx.folder.read(path))
    return f"Shared {shared.name} ({shared.size:,} bytes)."


def _writing_tools(quota: Quota) -> list[Tool]:
    async def write(ctx: ToolContext, path: str, data: bytes) -> None:
        before = await ctx.folder.list()
        await ctx.folder.write(path, data)
        old, new = (
            (sum(info.size for info in each.values()), len(each))
            for each in (before, await ctx.folder.list())
        )
        quota.at_least(*old).check(*new)

    @_file_tool
    async def write_file(ctx: ToolContext, path: str, content: str) -> str:
        """Make or replace a text file of the workspace, with any folders that it needs."""
        await write(ctx, path := _inside(path), data := content.encode())
        return f"Wrote {len(data):,} bytes to {path}."

    @_file_tool
    async def edit_file(ctx: ToolContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace some text in a file of the workspace.

        Args:
            old: Exactly as the file has it. It must occur once, unless replace_all is true.
        """
        data = await ctx.folder.read(path := _inside(path))
        found, put = old.encode(), new.encode()
        if b"\r\n" in data and "\r" not in old + new:  # A model writes its line ends without the CR.
            found, put = (each.replace(b"\n", b"\r\n") for each in (found, put))
        if not (count := data.count(found) if found else 0):
            raise ToolError(f"{path} does not have that text. Read the file, and give a part of it exactly.")
        if count > 1 and not replace_all:
            raise ToolError(f"{path} has that text {count} times. Give more of it, or set replace_all.")
        quota.check(count * (len(put) - len(found)), 0)
        await write(ctx, path, data.replace(found, put))
        return f"Changed {count} {'place' if count == 1 else 'places'} in {path}."

    return [write_file, edit_file]
