"""Runs the `wakeful` command in this process."""

import asyncio

import pytest
from typer.testing import CliRunner

from wakeful.cli.app import build_app


@pytest.fixture
def wakeful(dev_server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", dev_server.address)

    async def invoke(*arguments, **environment):
        return await asyncio.to_thread(
            CliRunner().invoke, build_app(), arguments, env=environment, catch_exceptions=False
        )

    return invoke
