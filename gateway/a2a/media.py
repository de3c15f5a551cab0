"""The media types of requests and responses, which the SDK's routes neither check nor negotiate."""

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import ContentTypeNotSupportedError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

_JSON = "application/json"


def negotiating(route: Route, *, rpc: bool) -> Route:
    """Clients differ on which of A2A's two JSON types they expect, so each gets the one that it used."""

    async def endpoint(request: Request) -> Response:
        sent = request.headers.get("content-type", _JSON).partition(";")[0].strip().lower()
        if sent not in (_JSON, A2A_JSON_MEDIA_TYPE) and await request.body():
            error = ContentTypeNotSupportedError(f"Send Content-Type: {_JSON}.")
            if rpc:
                return JSONResponse(build_error_response(None, error))
            return JSONResponse({"error": build_rest_error_payload(error)["error"] | {"code": 415}}, 415)
        response: Response = await route.endpoint(request)
        asked = A2A_JSON_MEDIA_TYPE in f"{sent} {request.headers.get('accept')}"
        if response.media_type == A2A_JSON_MEDIA_TYPE and not asked:
            response.headers["content-type"] = _JSON
        return response

    return Route(route.path, endpoint, methods=route.methods)
