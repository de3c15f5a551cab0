"""The tutorial's steps, run in order as real processes, print what the page shows."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.waiting import until
from wakeful.testing.binaries import temporal_cli
from wakeful.testing.processes import HOST, free_port

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
CALL_ID = r"toolu_[0-9a-f]{24}"
IDS_TIMES_AND_PORTS = (
    rf"{CALL_ID}|alarm-[0-9a-f]{{8}}"
    r"|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:\+00:00)?|(?<=passed in ).*"
    r"|(?<=localhost:)\d+"
)
# These only read, so they can be run again until the chat has got as far as the page says.
LOOKS = ("wakeful show ", "wakeful ps ")


def steps():
    """Each block of code as its language, first line, other lines, and the output that is shown after it."""
    # The first block installs Wakeful, which needs a network. The tests' own environment stands in for it.
    [(_, install), *blocks] = re.findall(r"^```(\w*)\n(.*?)^```$", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    assert "pip install" in install
    while blocks:
        language, code = blocks.pop(0)
        shown = blocks.pop(0)[1] if blocks and blocks[0][0] == "text" else ""
        yield language, *code.split("\n", 1), shown


def masked(output):
    return re.sub(IDS_TIMES_AND_PORTS, "*", output)


class Reader:
    """Follows the page in one folder, with Temporal on free ports."""

    def __init__(self, folder):
        self.folder, self.log, self.port, self.call_id = folder, folder / "terminal.log", free_port(), ""
        theirs = ("ANTHROPIC_", "PYTEST_", "TEMPORAL_", "WAKEFUL_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TEMPORAL_ADDRESS": f"{HOST}:{self.port}",
            "TZ": "UTC",
            "COLUMNS": "80",
        }

    @contextmanager
    def terminal_1(self):
        """One shell for the whole page, since it keeps the ids of the processes that it starts."""
        with (
            self.log.open("w") as log,
            subprocess.Popen(
                ["bash"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            ) as self.shell,
        ):
            ports = f"--port {self.port} --ui-port {free_port()}"
            # The trap ends the servers if the test's process is killed, which closes the shell's input.
            self.type(f"trap 'kill -9 0' EXIT; temporal() {{ exec '{temporal_cli()}' \"$@\" {ports}; }}")
            try:
                yield
            finally:
                os.killpg(self.shell.pid, signal.SIGKILL)

    def type(self, commands):
        print(commands, file=self.shell.stdin, flush=True)

    async def in_terminal_1(self, commands, shown):
        """The logs go on for as long as their processes do, so the page shows only some lines of them."""
        start = len(self.log.read_text())
        self.type(f"{commands}echo exit code $?")

        def printed():
            return masked(self.log.read_text()[start:])

        def is_as_shown():
            return "exit code 0\n" in printed() and masked(shown) in printed().replace("exit code 0\n", "")

        with suppress(TimeoutError):
            await until(is_as_shown)
        assert is_as_shown(), f"{commands}printed:\n{printed()}"

    async def in_terminal_2(self, commands, shown):
        command = ["bash", "-ec", re.sub(CALL_ID, self.call_id, commands)]
        runs = []

        async def is_final():
            options = {"cwd": self.folder, "env": self.env, "input": "", "text": True, "timeout": 60}
            runs.append(await asyncio.to_thread(subprocess.run, command, capture_output=True, **options))
            return masked(runs[-1].stdout) == masked(shown) or not commands.startswith(LOOKS)

        with suppress(TimeoutError):
            await until(is_final, timeout=70)
        done = runs[-1]
        assert (done.returncode, masked(done.stdout)) == (0, masked(shown)), commands + done.stderr
        if found := re.search(CALL_ID, done.stdout):
            self.call_id = found[0]


@pytest.mark.long
@pytest.mark.timeout(400)
async def test_each_step_prints_what_the_page_shows(tmp_path):
    reader = Reader(tmp_path)
    terminals = {"# Terminal 1": reader.in_terminal_1, "# Terminal 2": reader.in_terminal_2}
    with reader.terminal_1():
        for language, label, code, shown in steps():
            if language == "python":
                (tmp_path / label.removeprefix("# ")).write_text(code)
            else:
                await terminals[label](code, shown)
