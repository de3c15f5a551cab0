"""Every code block in the manual runs, and every link leads somewhere."""

import ast
import asyncio
import inspect
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.waiting import until
from wakeful.agents import Agent, RemoteAgent
from wakeful.agents.mcp.files import read_servers
from wakeful.cli.loading import load
from wakeful.models import DemoModel
from wakeful.testing import harness
from wakeful.testing.binaries import temporal_cli
from wakeful.testing.processes import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# What serves until stopped, would call another host or is a benchmark only has its arguments parsed here.
# scripts/dev and scripts/test are only looked for: one is this test's `wakeful dev`, and the other runs it.
# So is scripts/local-model, which tests/real_model runs. `ollama pull` would download a model.
SHELL = """
set -e
wakeful() { case "$1" in dev|serve|mcp) command wakeful "$@" --help;; *) command wakeful "$@";; esac; }
curl() { case "$1" in -N) command curl -sSfm 2 "$@" | grep -q data:;; *) command curl -sSf "$@";; esac; }
.venv/bin/python() { (cd "$ROOT" && python "$@" --help); }
scripts/bench() { (cd "$ROOT" && python -m bench "$@" --help); }
scripts/dev() { test -x "$ROOT/scripts/dev"; }
scripts/local-model() { test -x "$ROOT/scripts/local-model"; }
ollama() { test "$1" = pull; }
npm() { test -f "$2/package.json"; }
uvicorn() { command uvicorn "$@" --help; }
scripts/test() { test -x "$ROOT/scripts/test"; }
"""


@dataclass
class Block:
    name: str
    language: str
    code: str

    @property
    def kind(self):
        if self.language == "python":
            return "script" if "asyncio.run(main())" in self.code else "module"
        return self.language


BLOCKS = [
    Block(f"{'guide_' * (page.parent.name == 'guides')}{page.stem.replace('-', '_')}_{index}", *found)
    for page in PAGES
    if page.name != "tutorial.md"  # Its steps build on each other, so tests/test_tutorial.py runs them.
    for index, found in enumerate(
        re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    )
]


def each(kind):
    return pytest.mark.parametrize(
        "block", [b for b in BLOCKS if b.kind == kind], ids=lambda block: block.name
    )


def test_there_is_no_kind_of_block_that_nothing_runs():
    assert {block.kind for block in BLOCKS} == {"module", "script", "sh", "json", "text", "mermaid"}


@each("module")
async def test_a_module_loads_its_tests_pass_and_its_agents_answer(
    block, tmp_path, monkeypatch, temporal, start_harness
):
    (tmp_path / f"doc_{block.name}.py").write_text(block.code)
    monkeypatch.setenv("CRM_URL", f"http://127.0.0.1:{free_port()}/")
    monkeypatch.setenv("CRM_SECRET", "whsec_YSBkdW1teSBzZWNyZXQ=")
    monkeypatch.syspath_prepend(tmp_path)
    names = vars(__import__(f"doc_{block.name}"))
    fixtures = {"start_harness": start_harness, "tmp_path": tmp_path}
    for name, test in names.items():
        if name.startswith("test_"):
            await test(**{name: fixtures[name] for name in inspect.signature(test).parameters})
    if agents := [value for value in names.values() if isinstance(value, Agent)]:
        workflows = load(f"doc_{block.name}").workflows
        async with harness(agents, model=DemoModel(), temporal=temporal, workflows=workflows) as h:
            # A turn would reach for the example's hosts.
            if not any(a.mcp_servers or any(isinstance(d, RemoteAgent) for d in a.delegates) for a in agents):
                assert (await h.chat().ask("Hello")).outcome == "completed"


@each("json")
def test_an_mcp_file_is_read_with_no_warning(block, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a-token")
    (path := tmp_path / "mcp.json").write_text(block.code)
    assert read_servers(path, pytest.fail)


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_scripts_and_commands_run_against_wakeful_dev(tmp_path):
    temporal_port, port, log = free_port(), free_port(), tmp_path / "dev.log"
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "WAKEFUL_"))
    }
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(temporal_cli().parent), env["PATH"]])
    env |= {
        "TEMPORAL_ADDRESS": f"127.0.0.1:{temporal_port}",
        "ANTHROPIC_CONFIG_DIR": str(tmp_path),
        "ROOT": str(ROOT),
    }
    (tmp_path / "label.png").write_bytes((ROOT / "docs/console.png").read_bytes())
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    command = ["wakeful", "dev", ROOT / "examples/clerk.py", "--port", str(port), "--ui-port", "0"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output) as dev,
    ):
        try:
            await until(lambda: f":{port}" in log.read_text() or dev.poll() is not None)
            assert dev.poll() is None, log.read_text()
            for block in [block for block in BLOCKS if block.kind in ("script", "sh")]:
                code = block.code.replace("localhost:8000", f"127.0.0.1:{port}")
                program = ["bash", "-c", SHELL + code] if block.kind == "sh" else [sys.executable, "-c", code]
                done = await asyncio.to_thread(
                    subprocess.run,
                    program,
                    cwd=tmp_path,
                    env=env,
                    input="",
                    capture_output=True,
                    text=True,
                    timeout=90,
                )
                assert done.returncode == 0, f"{block.name}: {done.stdout}{done.stderr}"
        finally:
            dev.send_signal(signal.SIGTERM)


def test_the_readme_shows_the_example_and_its_client_in_fifteen_lines():
    shown = [
        block.code for block in BLOCKS if block.name.startswith("README_") and block.language == "python"
    ]
    for code, name in zip(shown, ("clerk", "ask"), strict=True):
        example = ast.parse((ROOT / f"examples/{name}.py").read_text()).body[1:]
        assert ast.unparse(example) == ast.unparse(ast.parse(code).body)
    assert sum(bool(line.strip()) for code in shown for line in code.splitlines()) <= 15


def test_every_link_leads_to_a_file_and_heading():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_an_index_and_the_sites_navigation_list_every_page():
    docs = ROOT / "docs"
    indexes = [docs / "README.md", docs / "guides/README.md", docs / "api.md"]
    linked = {
        each.parent / path for each in indexes for path in re.findall(r"\]\((.*?\.md)", each.read_text())
    }
    assert set(PAGES[1:]) - linked == {docs / "README.md"}
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert sorted(docs / each for each in listed) == PAGES[1:]
