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


async def test_an_act_says_whether_temporal_or_a_worker_is_missing(team, service, monkeypatch):
    made = await team.agreements().propose("team-b", "A logo.")

    async def refused(*_, **__):
        raise RPCError("tcp connect error", RPCStatusCode.UNAVAILABLE, b"")

    with monkeypatch.context() as patch:
        patch.setattr(service, "update_workflow_execution", refused)
        patch.setattr(service, "describe_workflow_execution", refused)
        with pytest.raises(Unavailable, match="did not take the request: tcp connect error"):
            await team.agreements().revoke(made.id)

    with monkeypatch.context() as patch:
        patch.setattr(service, "update_workflow_execution", lambda *_, **__: asyncio.Event().wait())
        patch.setattr(acting, "_ANSWER_SECONDS", 0.5)
        with pytest.raises(Unavailable, match="Check that a worker polls"):
            await team.agreements().revoke(made.id)
