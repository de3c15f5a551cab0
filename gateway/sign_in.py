"""The console's sign-in with OpenID Connect: the code flow, with PKCE.

The page holds the state and the verifier. The gateway makes the exchange, so that the provider need not
allow cross-origin requests, and a client secret stays on the server. The ID token is then the page's bearer
token, and the gateway keeps nothing.
"""

from typing import Annotated
from urllib.parse import quote_plus

import httpx2
import jwt
from fastapi import APIRouter, FastAPI
from pydantic import BaseModel, ConfigDict, Field

from ..protocol.wire import clip
from .issuer import Issuer, fetched
from .problems import Problem, Refusal, unavailable
from .settings import GatewaySettings
from .tokens import Verifier

Given = Annotated[str, Field(min_length=1, pattern=r"^[ -~]+$")]


class Provider(BaseModel):
    authorization_endpoint: str
    end_session_endpoint: str | None
    client_id: str
    scope: str


class SignIn(BaseModel):
    """`provider` is null on a gateway with no `WAKEFUL_OIDC_CLIENT_ID`."""

    provider: Provider | None
    by_application: bool = False
    """The application that the gateway is mounted in signs people in."""


class Code(BaseModel):
    model_config = ConfigDict(extra="forbid")

    code: Given
    verifier: Given
    nonce: Given
    redirect_uri: Given


class Renewal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    refresh_token: Given


class Tokens(BaseModel):
    token: str
    refresh_token: str | None


class _Granted(BaseModel):
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None
    error_description: str | None = None


def mount(app: FastAPI, settings: GatewaySettings, verifier: Verifier, *, by_application: bool) -> None:
    router = APIRouter(tags=["sign-in"], responses={"4XX": {"model": Problem}, 503: {"model": Problem}})
    issuer, client_id = None if by_application else verifier.issuer, settings.oidc_client_id

    @router.get("/sign-in")
    async def provider() -> SignIn:
        """Where the console sends a person to sign in, and out."""
        if not (issuer and client_id):
            return SignIn(provider=None, by_application=by_application)
        found = await issuer.endpoints()
        return SignIn(
            provider=Provider(
                authorization_endpoint=found.authorization_endpoint,
                end_session_endpoint=found.end_session_endpoint,
                client_id=client_id,
                scope=" ".join(dict.fromkeys(["openid", *settings.oidc_scopes])),
            )
        )

    @router.post("/sign-in")
    async def sign_in(body: Code | Renewal) -> Tokens:
        """Exchange the provider's code, or a refresh token, for a bearer token."""
        if not (issuer and client_id):
            raise Refusal(404, "not_found", "This gateway has no provider. Set WAKEFUL_OIDC_CLIENT_ID.")
        granted = await _exchange(issuer, settings, body)
        if granted.id_token is None:
            why = granted.error_description or granted.error or "it gave no ID token"
            raise Refusal(401, "unauthorized", f"The provider refused the sign-in: {clip(why, 300)}")
        await verifier.caller(f"Bearer {granted.id_token}")
        claims = jwt.decode(granted.id_token, options={"verify_signature": False})
        if isinstance(body, Code) and claims.get("nonce") != body.nonce:
            raise Refusal(401, "unauthorized", "The provider's token is for another sign-in. Sign in again.")
        return Tokens(token=granted.id_token, refresh_token=granted.refresh_token)

    app.include_router(router)


async def _exchange(issuer: Issuer, settings: GatewaySettings, grant: Code | Renewal) -> _Granted:
    form = {"grant_type": "refresh_token"} | grant.model_dump()
    if isinstance(grant, Code):
        form = {
            "grant_type": "authorization_code",
            "code": grant.code,
            "code_verifier": grant.verifier,
            "redirect_uri": grant.redirect_uri,
        }
    found, client_id, auth = await issuer.endpoints(), settings.oidc_client_id or "", None
    form["client_id"] = client_id
    if secret := settings.oidc_client_secret:
        if "client_secret_basic" in found.token_endpoint_auth_methods_supported:
            # RFC 6749, 2.3.1: both parts are form-encoded first.
            auth = (quote_plus(client_id), quote_plus(secret.get_secret_value()))
        else:
            form["client_secret"] = secret.get_secret_value()
    try:
        response = await fetched("POST", found.token_endpoint, data=form, auth=auth)
        if response.is_server_error:
            response.raise_for_status()
        return _Granted.model_validate_json(response.content)
    except (httpx2.HTTPError, TimeoutError, ValueError):
        raise unavailable("no_provider", "The identity provider does not answer. Try again.") from None
