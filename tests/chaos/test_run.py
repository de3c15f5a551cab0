"""The chaos run, small enough for CI."""

import pytest

from tests.chaos.cluster import FAULTS
from tests.chaos.run import API_FAULTS, Plan, chaos

SHORT = Plan(
    workers=2, chats=5, prompts=4, faults=dict.fromkeys((*FAULTS, *API_FAULTS), 1), seconds=12, patience=150
)


@pytest.mark.timeout(400)
async def test_the_promises_hold_under_every_kind_of_fault(tmp_path):
    report = await chaos(SHORT, 1, tmp_path)
    assert report.findings == []
    assert report.faults == SHORT.faults
    for work in ("alarms", "approvals", "delegations", "prompts_sent_again", "rollovers", "stream_resets"):
        assert report.work[work], work
