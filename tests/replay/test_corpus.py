"""What each release recorded must replay, and its store must open, on this code."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory

from tests.replay.record import CORPUS, contents
from tests.replay.scenes import OWN_WORKFLOWS, Stage
from wakeful.agents.remote_task import RemoteTask
from wakeful.client import WakefulError
from wakeful.gateway.a2a.workflows import PruneWorkflow, PushWorkflow
from wakeful.protocol import jobs, work
from wakeful.skills import agreements
from wakeful.testing import replay
from wakeful.worker import WORKFLOWS
from wakeful.workflows import activity_calls
from wakeful.workflows.state.signals import SIGNALS

ROOT = Path(__file__).parents[2]
RELEASES = sorted(CORPUS.glob("*.tar.xz"))
GATEWAYS = [PushWorkflow, PruneWorkflow]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for release in RELEASES:
        with tarfile.open(release) as archive:
            for member in archive:
                (path := folder / release.name / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(params=[release.name for release in RELEASES])
def release(request, unpacked):
    return unpacked / request.param


@pytest.fixture(scope="module")
def events(unpacked):
    files = unpacked.glob("*/histories/*.json")
    return [event for file in files for event in WorkflowHistory.from_json("", file.read_text()).events]


async def test_every_history_replays(release):
    replayed = await replay(release / "histories", workflows=[*GATEWAYS, *OWN_WORKFLOWS])
    assert len(replayed) == len(list((release / "histories").iterdir())) > 0


async def test_a_changed_workflow_is_caught(unpacked, monkeypatch):
    step = activity_calls.step

    def step_and_more(request, tuning):
        workflow.start_activity("one_more", start_to_close_timeout=activity_calls._SHORT)
        return step(request, tuning)

    monkeypatch.setattr(activity_calls, "step", step_and_more)
    with pytest.raises(WakefulError, match=r"(?i)nondeterminism"):
        await replay(next(unpacked.glob("*/histories/*-alarms.json")))


def test_every_workflow_type_is_recorded(events):
    known = [*WORKFLOWS, RemoteTask, *agreements().workflows, *GATEWAYS]
    # A rehearsal's histories end with its own server, so no later release replays them.
    unrecorded = ("bench", "tests", "rehearsal")
    packages = [path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name not in unrecorded]
    sources = "".join(file.read_text() for package in packages for file in package.rglob("*.py"))
    assert len(re.findall(r"^@workflow\.defn", sources, re.MULTILINE)) == len(known)
    recorded = {event.workflow_execution_started_event_attributes.workflow_type.name for event in events}
    assert {workflow._Definition.must_from_class(each).name for each in known} <= recorded


def test_every_signal_update_and_activity_is_recorded(events):
    signals = {event.workflow_execution_signaled_event_attributes.signal_name for event in events}
    assert {*SIGNALS, jobs.JOB_ENDED, jobs.JOB_APPROVALS, jobs.DETACH, "act"} <= signals
    accepted = (event.workflow_execution_update_accepted_event_attributes for event in events)
    assert {"ask", "act"} <= {each.accepted_request.input.name for each in accepted}
    activities = {event.activity_task_scheduled_event_attributes.activity_type.name for event in events}
    assert {
        work.STEP,
        work.END_TURN,
        work.CALL,
        work.SEAL,
        work.HOOKS,
        work.DELIVER,
        work.WATCH,
    } <= activities


def test_a_rollover_with_everything_in_hand_is_recorded(events):
    starts = (event.workflow_execution_started_event_attributes for event in events)
    inputs = [json.loads(each.input.payloads[0].data) for each in starts if each.continued_execution_run_id]
    carried = [each["rollover"] for each in inputs if "rollover" in each]
    assert any(
        state["inbox"]["backlog"]["count"] and state["jobs"] and state["alarms"] and state.get("turn")
        for state in carried
    )


def holds(now, then):
    """Whether all that was read then is read now. A later release may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


async def test_the_stored_chats_read_whole_and_resume(release, start_harness, api, tmp_path):
    db = shutil.copy(release / "store.db", tmp_path)
    h = await start_harness(Stage(1).agents, model=api.model(), db=f"sqlite:///{db}")
    api.script = lambda body: "Yes."
    recorded = json.loads((release / "chats.json").read_text())
    assert {chat.id for chat in await h.client.chats(delegations=True)} == recorded.keys()
    for id, then in recorded.items():
        assert holds(await contents(h.chat(id)), then), id

    assert (await h.chat("prompts").ask("Ignored.", id="once")).text.startswith("Answer")
    for id in ("prompts", "fork", "controls", "approvals", "jobs", "rollover", "peer-b"):
        assert (await h.chat(id).ask("Still there?")).text == "Yes."
        sent = json.dumps(api.requests[-1]["messages"])
        answers = [entry for entry in recorded[id]["transcript"] if entry["kind"] == "answer"]
        assert sent.count('"role": "assistant"') == len(answers) > 0, id
