"""Finds the inherited jobs that have ended without a report, as a terminated one does."""

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ..protocol.jobs import JobReport, WatchRequest, WatchResult, report_of
from .attempts import try_again

_GOING = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def watch(temporal: Client, request: WatchRequest) -> WatchResult:
    reports: list[JobReport] = []
    for id in request.ids:
        if report := await _report(temporal, id):
            reports.append(report)
            # Effects can make a report large. The chat asks again about the rest.
            if report.effects:
                break
    if not reports:
        raise try_again("The jobs are still running.", "running")
    return WatchResult(reports=reports)


async def _report(temporal: Client, id: str) -> JobReport | None:
    handle = temporal.get_workflow_handle(id)
    try:
        status = (await handle.describe()).status
        if status is None or status in _GOING:
            return None
        if status == WorkflowExecutionStatus.COMPLETED:
            return report_of(id, await handle.result())
        how = f"ended as {status.name.lower()}"
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise try_again(error.message, "unavailable") from None
        how = "is gone"
    return JobReport(
        id=id, outcome="failed", preview=f"Its workflow {how}, with no result. Its outcome is unknown."
    )
