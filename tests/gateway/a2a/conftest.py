import pytest

from tests.support.a2a import Receiver, Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def h(run, shop):
    return await run(shop.agent, model=shop.script)


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("WAKEFUL_A2A_PUSH_NETWORKS", "127.0.0.1/32")
    with Receiver() as running:
        yield running
