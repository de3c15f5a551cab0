"""A client whose updates fail at once when Temporal refuses them.

The SDK takes "ten updates are in flight" for a rate limit: it asks again for some 15 s, and logs warnings.
It has no setting for a single call, and `ask` has a better way to go on.
"""

from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

from temporalio.client import Client


def without_update_retries(client: Client) -> Client:
    service = copy(client.service_client)
    calls = service.workflow_service = copy(service.workflow_service)
    calls.execute_multi_operation = _once(calls.execute_multi_operation)
    calls.update_workflow_execution = _once(calls.update_workflow_execution)
    config = client.config(active_config=True)
    config["service_client"], config["plugins"] = service, []
    return Client(**config)


def _once(call: Callable[..., Awaitable[Any]]) -> Any:
    async def once(request: Any, **options: Any) -> Any:
        return await call(request, **options | {"retry": False})

    return once
