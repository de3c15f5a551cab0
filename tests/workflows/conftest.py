"""Keeps a rollover that is forced through the environment to the tests that run on a real server."""

import pytest

from wakeful.protocol.work import Tuning


@pytest.fixture
def run(run):
    """The time-skipping server can hang a query or a skip that meets a rollover, which a real one does not.

    The property test of the plain state is what crosses rollovers with alarms and deadlines.
    """

    async def start(*args, skipping=False, settings=None, **options):
        usual = {"rollover_events": Tuning().rollover_events} if skipping else {}
        return await run(*args, skipping=skipping, settings=usual | (settings or {}), **options)

    return start
