import os

import pytest

from tests.support.api import Api


@pytest.fixture
def api():
    with Api() as api:
        yield api


@pytest.fixture
def settings(api, monkeypatch, tmp_path):
    """The stand-in's address and key as the only Anthropic settings."""
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    for name, value in {**api.env, "ANTHROPIC_CONFIG_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    return monkeypatch
