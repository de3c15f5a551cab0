"""Verifying a bearer token."""

from typing import Any

import jwt
from pydantic import ValidationError

from ..protocol.errors import WakefulError
from ..protocol.prompts import Sender
from .callers import Caller
from .issuer import Issuer, KeySet
from .problems import Refusal
from .roles import roles_in
from .settings import GatewaySettings

_LEEWAY_SECONDS = 10
_TOKEN_CHARS = 32_000


def _unauthorized(message: str) -> Refusal:
    return Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


class Verifier:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self.issuer = Issuer(settings.jwt_issuer) if settings.oidc_client_id and settings.jwt_issuer else None
        self._published = KeySet(source) if (source := settings.jwks_url or self.issuer) else None
        self._keys = _prepared(settings)

    async def caller(self, authorization: str) -> Caller:
        if not self._settings.authenticates:
            return Caller(roles=("operator", "approver"))
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            raise _unauthorized("Send a token, as `Authorization: Bearer TOKEN`.")
        if len(token) > _TOKEN_CHARS:
            raise _unauthorized(f"The token is over {_TOKEN_CHARS} characters. Have it hold fewer claims.")
        try:
            claims = await self._claims(token.strip())
        except (jwt.PyJWTError, RecursionError) as error:
            raise _unauthorized(f"The token was refused. {str(error).rstrip('.')}.") from None
        if (id := name_in(claims["sub"])) is None:
            raise _unauthorized("The token was refused. Its sub must be one line of 1 to 200 characters.")
        email = None if claims.get("email_verified") in (False, "false") else name_in(claims.get("email"))
        expires = float(claims["exp"]) + _LEEWAY_SECONDS
        return Caller(id, name_in(claims.get("name")), email, expires, roles_in(claims, self._settings))

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg", "")) not in self._settings.jwt_algorithms:
            raise jwt.InvalidAlgorithmError("Its algorithm is not allowed")
        key = await self._published.key(header.get("kid")) if self._published else self._keys.get(algorithm)
        if key is None:
            raise jwt.InvalidAlgorithmError("Its algorithm does not fit the key")
        return jwt.decode(
            token,
            key,
            algorithms=self._settings.jwt_algorithms,
            issuer=self._settings.jwt_issuer,
            audience=[each for each in (self._settings.jwt_audience, self._settings.oidc_client_id) if each],
            leeway=_LEEWAY_SECONDS,
            options={"require": ["exp", "iss", "aud", "sub"]},
        )


def _prepared(settings: GatewaySettings) -> dict[str, Any]:
    """The one configured key, for each algorithm that it fits."""
    if settings.jwt_key is None:
        return {}
    # An environment file often holds a PEM's line breaks as the two characters \n.
    text = settings.jwt_key.get_secret_value()
    text = text.replace("\\n", "\n").strip() if "-----BEGIN" in text else text
    keys: dict[str, Any] = {}
    for name in settings.jwt_algorithms:
        algorithm = jwt.get_algorithm_by_name(name)
        try:
            key = algorithm.prepare_key(text)
        except (jwt.PyJWTError, ValueError, TypeError):
            continue
        if not algorithm.check_key_length(key) and "PRIVATE KEY" not in text:
            keys[name] = key
    if not keys:
        raise WakefulError(
            f"WAKEFUL_JWT_KEY is not a key for {' or '.join(settings.jwt_algorithms)}. Give a public key "
            "in PEM form, or a secret of at least 32 bytes with WAKEFUL_JWT_ALGORITHMS=HS256."
        )
    return keys


def name_in(claim: object) -> str | None:
    try:
        return Sender.model_validate({"name": claim}).name
    except ValidationError:
        return None
