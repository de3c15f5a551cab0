"""pytest fixtures, which installing Wakeful makes available to every test."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .harnesses import Harness

if find_spec("pytest_asyncio"):
    from pytest_asyncio import fixture
else:
    from pytest import fixture  # noqa: PT013


@fixture
async def start_harness() -> AsyncGenerator[Callable[..., Awaitable["Harness"]]]:
    """`h = await start_harness(agent, model=...)` is `harness`, closed when the test ends."""
    from .harnesses import harness

    async with AsyncExitStack() as stack:

        async def start(*args: Any, **options: Any) -> "Harness":
            return await stack.enter_async_context(harness(*args, **options))

        yield start
