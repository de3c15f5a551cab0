"""Requests to the model from outside the transcript: `ctx.model`, and summaries."""

import asyncio
from dataclasses import replace

from ..models.interface import Model, ModelError, ModelRequest, ModelResponse
from .roster import Served
from .runtime import Runtime

_ATTEMPTS = 3
_LONGEST_DELAY = 10
_OF_THE_REQUEST = ("invalid_request", "context_overflow")


async def side_request(runtime: Runtime, served: Served, request: ModelRequest) -> ModelResponse:
    """Retried here, because Temporal could only retry the whole tool or hook that asks."""
    try:
        return await _retried(runtime, served.model, request)
    except ModelError as error:
        if served.fallback is None or error.kind in _OF_THE_REQUEST:
            raise
    return await _retried(runtime, served.fallback, replace(request, model=None))


async def _retried(runtime: Runtime, model: Model, request: ModelRequest) -> ModelResponse:
    for attempt in range(1, _ATTEMPTS):
        try:
            return await _once(runtime, model, request)
        except ModelError as error:
            if not error.retryable:
                raise
            delay = error.retry_after or runtime.settings.retry_delay * attempt
            await asyncio.sleep(min(delay, _LONGEST_DELAY))
    return await _once(runtime, model, request)


async def _once(runtime: Runtime, model: Model, request: ModelRequest) -> ModelResponse:
    try:
        async with runtime.model_slots:
            return await model.respond(request, lambda _kind, _text: None)
    except ModelError:
        raise
    except Exception as error:
        message = f"The model failed. {runtime.mask.error(error)}"
        raise ModelError("model_error", message, retryable=True) from error
