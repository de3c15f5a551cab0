"""Acts whose calls to Temporal fail, before or after they have counted."""

import asyncio

import pytest
from temporalio.service import RPCError, RPCStatusCode

from wakeful.client import Unavailable
from wakeful.skills.peers import acting


@pytest.fixture
def service(team):
    return team.h.client.temporal.workflow_service


@pytest.mark.parametrize("has_counted", [False, True])
@pytest.mark.parametrize("status", [RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED])
async def test_an_act_counts_once_though_its_update_is_cut_off(team, service, status, has_counted):
    made = await team.agreements().propose("team-b", "A logo.")
    update = service.update_workflow_execution

    async def cut_off(*args, **options):
        service.update_workflow_execution = update
        if has_counted:
            await update(*args, **options)
        raise RPCError("workflow update was aborted", status, b"")

    service.update_workflow_execution = cut_off
    countered = await team.agreements("team-b").counter(made.id, "Two logos.")
    assert [change.act for change in countered.changes] == ["propose", "counter"]


@pytest.mark.parametrize(
    ("status", "says"),
    [
        (None, "may or may not count. Check that a worker polls"),
        (RPCStatusCode.INTERNAL, 'may or may not count. Temporal said "No."'),
        (RPCStatusCode.PERMISSION_DENIED, "Temporal refused the request: No."),
    ],
)
async def test_an_act_that_is_given_up_says_why(team, service, monkeypatch, status, says):
    made = await team.agreements().propose("team-b", "A logo.")

    async def failing(*_, **__):
        if status is None:
            await asyncio.Event().wait()
        raise RPCError("No.", status, b"")

    monkeypatch.setattr(service, "update_workflow_execution", failing)
    monkeypatch.setattr(acting, "_ANSWER_SECONDS", 3)
    with pytest.raises(Unavailable, match=says):
        await team.agreements().revoke(made.id)
