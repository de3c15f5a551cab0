import json
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import until
from wakeful.agents import Agent
from wakeful.cli.demo import with_demo_model
from wakeful.cli.loading import load
from wakeful.client import WakefulError, connect
from wakeful.models import DemoModel
from wakeful.testing import ScriptedModel

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]

AGENTS = '''
import time
from pathlib import Path

from sibling import FACTOR
from temporalio import activity, workflow
from wakeful.agents import Agent, temporal_tool, tool

@workflow.defn
class Scale:
    """Multiplies."""
    @workflow.run
    async def run(self, number: int) -> int:
        return number * FACTOR

@activity.defn
def negate(number: int) -> int:
    """Negates."""
    return -number

@tool
def slow(name: str) -> str:
    """Waits for a file."""
    Path(name + ".started").touch()
    while not Path(name + ".go").exists():
        time.sleep(0.02)
    return "finished"

helper = Agent("helper")
boss = Agent("boss", tools=[slow, temporal_tool(Scale), temporal_tool(negate)], delegates=[helper])
'''


async def test_a_worker_serves_a_whole_file_drains_on_sigterm_and_stops_on_a_second(spawn, api, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/sibling.py").write_text("FACTOR = 3")
    (tmp_path / "app/team.py").write_text(AGENTS)
    first = spawn("worker", "app/team.py", "--log-json", **api.env)
    await first.until_it_says("serving")
    async with connect(worker_timeout=None) as wakeful:
        chat = wakeful.chat(tmp_path.name)
        assert "21" in (await chat.ask('call Scale {"number": 7}')).text
        assert "-7" in (await chat.ask('call negate {"number": 7}')).text

        id = await chat.send('call slow {"name": "a"}')
        await until((tmp_path / "a.started").exists)
        first.terminate()
        await first.until_it_says("draining")
        (tmp_path / "a.go").touch()
        assert await first.until_it_ends() == 0
        assert {json.loads(line)["level"] for line in first.output.splitlines()} == {"info"}

        second = spawn("app/team.py", program=(sys.executable, ROOT / "worker.py"), **api.env)
        assert (await chat.reply(id)).text == "Result: finished"
        await chat.send('call slow {"name": "b"}')
        await until((tmp_path / "b.started").exists)
        second.terminate()
        await second.until_it_says("draining")
        second.terminate()
        assert await second.until_it_ends() == 128 + signal.SIGTERM


async def test_a_worker_with_no_key_stops_with_one_line(spawn):
    worker = spawn("worker", ROOT / "examples/clerk.py")
    assert await worker.until_it_ends() == 1
    [line] = worker.output.splitlines()
    assert "Set ANTHROPIC_API_KEY" in line


def test_help_imports_nothing_heavy():
    program = "import sys, wakeful.cli as cli\ntry: cli.main()\nfinally: print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True).split()
    assert "wakeful.cli.commands.worker" in printed
    assert not {"anthropic", "temporalio", "sqlalchemy", "fastapi"} & set(printed)


def test_the_first_agent_and_its_client_fit_in_fifteen_lines():
    lines = [
        line for name in ("clerk", "ask") for line in (ROOT / f"examples/{name}.py").read_text().splitlines()
    ]
    assert len([line for line in lines if line.strip()]) <= 15


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write_files(**files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)

    yield write_files
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        ("bad.py", "x = 1\n1 / 0", r"bad.py, line 2: ZeroDivisionError"),
        ("bad.py", "x = 1\n\ndef (", r"bad.py, line 3: SyntaxError"),
        ("bad", "import not_installed", r"bad.py, line 1: ModuleNotFoundError"),
        ("bad.py", "from wakeful.agents import Agent\nAgent('')", r"bad.py, line 2: .*needs a name"),
        ("bad.py", "raise SystemExit(3)", r"bad.py, line 1: SystemExit"),
        ("bad.py", "x = 1", r"has no agent"),
        ("missing.py", "", r"There is no file .*missing.py"),
        ("missing.module", "", r'no file or module "missing.module"'),
        ("json.py", "", r'another module is named "json"'),
    ],
)
def test_a_file_that_cannot_be_served_is_explained_with_its_line(write, target, text, message):
    write(**{"bad.py": text, "json.py": ""})
    with pytest.raises(WakefulError, match=message):
        load(target)


@pytest.mark.parametrize("target", ["shop/team.py", "shop.team"])
def test_a_file_in_a_package_keeps_its_relative_imports(write, target):
    team = "from wakeful.agents import Agent\nfrom .names import NAME\nalias = agent = Agent(NAME)"
    write(**{"shop/__init__.py": "", "shop/names.py": "NAME = 'clerk'", "shop/team.py": team})
    assert [agent.name for agent in load(target).agents] == ["clerk"]


def test_the_demo_model_replaces_only_models_that_lack_a_key(monkeypatch):
    own, helper = ScriptedModel([]), Agent("helper")
    agents = [Agent("boss", model=own, delegates=[helper]), helper]
    (boss, adapted), missing = with_demo_model(agents)
    assert (boss.model, boss.delegates, missing) == (own, [adapted], {"helper": "ANTHROPIC_API_KEY"})
    assert isinstance(adapted.model, DemoModel)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wröng")
    assert with_demo_model(agents)[1] == {}


async def test_commands_give_up_on_a_worker_that_is_listed_but_dead_and_lose_nothing(
    cli, spawn, serve, monkeypatch, tmp_path
):
    (tmp_path / "offline.py").write_text(
        "from wakeful.agents import Agent\nfrom wakeful.models import DemoModel\n"
        "a = Agent('a', model=DemoModel())"
    )
    worker = spawn("worker", "offline.py")
    await worker.until_it_says("serving")
    asked, closed = secrets.token_hex(4), secrets.token_hex(4)
    await cli("ask", closed, "Hi")
    worker.kill()
    await worker.until_it_ends()
    with monkeypatch.context() as patch:
        patch.setattr("wakeful.client.connection.ANSWER_SECONDS", 0.2)
        said = (await cli("ask", asked, "Later", "--id", "p", code=1)).stderr
        assert "answered in 5 s" in said
        assert 'Prompt "p" is queued' in said
        assert "will close then" in (await cli("close", closed, code=1)).stderr
    h = (await serve(Agent("a"), ["Done"])).harness
    assert (await h.client.chat(asked).reply("p")).text == "Done"
    await h.client.chat(closed).wait_for("closed", timeout=60)
