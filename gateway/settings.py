"""The gateway's environment variables."""

from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    HttpUrl,
    SecretStr,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_settings import NoDecode, SettingsConfigDict

from ..client.settings import EnvSettings, Listed

CallerField = Literal[
    "agent",
    "model",
    "instructions",
    "skills",
    "context",
    "metadata",
    "idle_timeout",
    "max_self_wakes",
    "max_self_wakes_per_day",
    "max_steps",
    "max_tokens",
    "max_cost_per_day",
    "tz",
]
Algorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA",
    "HS256", "HS384", "HS512",
]  # fmt: skip


def _web_address(value: str) -> str:
    if not value.strip().startswith(("http://", "https://")):
        raise ValueError("must begin with http:// or https://")
    try:
        HttpUrl(value.strip())
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
    return value.strip()


Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Url = Annotated[str, AfterValidator(_web_address)]
BaseUrl = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]


class GatewaySettings(EnvSettings):
    model_config = SettingsConfigDict(env_prefix="WAKEFUL_", env_ignore_empty=True)

    jwks_url: Url | None = None
    jwt_key: SecretStr | None = None
    """A public key in PEM form, or the shared secret of an HS algorithm."""
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_algorithms: Annotated[list[Algorithm], NoDecode, Listed] = Field(
        default=["RS256", "ES256"], min_length=1
    )
    oidc_client_id: Word | None = None
    """With it, the console signs people in with the provider that `jwt_issuer` names."""
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: Annotated[list[Word], NoDecode, Listed] = ["profile", "email"]
    roles_claim: Word | None = None
    """The claim that lists a caller's roles, such as `realm_access.roles`. Without it, nobody has any."""
    operator_role: Word = "operator"
    approver_role: Word = "approver"

    caller_fields: Annotated[list[CallerField] | None, NoDecode, Listed] = None
    handoff_agents: Annotated[list[Word] | None, NoDecode, Listed] = None
    allowed_origins: Annotated[list[BaseUrl], NoDecode, Listed] = []
    """Web pages on other origins that may call the gateway."""

    max_body_bytes: int = Field(default=32_000_000, ge=1)
    requests_per_minute: int = Field(default=1_200, ge=1)
    max_streams: int = Field(default=200, ge=1)
    """Event streams that one caller may hold open."""
    backend_timeout: float = Field(default=5, gt=0)
    """Seconds that a request waits for Temporal, a worker or the store."""
    send_timeout: float = Field(default=30, gt=0)
    """Seconds after which a client that takes no more bytes, or sends no more of its body, is dropped."""

    public_url: BaseUrl | None = None
    temporal_ui_url: BaseUrl | None = None

    @property
    def verifies_tokens(self) -> bool:
        return bool(self.jwks_url or self.jwt_key or self.oidc_client_id)

    @property
    def authenticates(self) -> bool:
        return self.verifies_tokens

    @property
    def has_roles(self) -> bool:
        return self.roles_claim is not None

    @property
    def worker_timeout(self) -> float:
        """A caller should hear that no worker runs before the request's own time is up."""
        return self.backend_timeout / 3

    @property
    def may_set(self) -> list[str]:
        """The start fields and settings that a caller may give. With no authentication, it is the author."""
        if self.caller_fields is not None:
            return list(self.caller_fields)
        return [] if self.authenticates else list(get_args(CallerField))

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.oidc_client_id is None:
            if self.model_fields_set & {"oidc_client_secret", "oidc_scopes"}:
                raise ValueError("Set WAKEFUL_OIDC_CLIENT_ID too, to the console's id at the provider")
        elif not (self.jwt_issuer or "").startswith(("http://", "https://")):
            raise ValueError(
                "Set WAKEFUL_JWT_ISSUER to the provider's address, for the console to sign in at"
            )
        elif self.jwt_key:
            raise ValueError(
                "Leave out WAKEFUL_JWT_KEY: a provider's tokens are verified by the keys that it publishes"
            )
        return self

    @model_validator(mode="after")
    def _verifies_fully_or_not_at_all(self) -> Self:
        if self.jwks_url and self.jwt_key:
            raise ValueError("Set WAKEFUL_JWKS_URL or WAKEFUL_JWT_KEY, not both")
        if self.verifies_tokens and not (self.jwt_issuer and (self.jwt_audience or self.oidc_client_id)):
            raise ValueError(
                "Set WAKEFUL_JWT_ISSUER and WAKEFUL_JWT_AUDIENCE too: every token must name both"
            )
        if not self.verifies_tokens and (self.jwt_issuer or self.jwt_audience or self.roles_claim):
            raise ValueError("Set WAKEFUL_JWKS_URL or WAKEFUL_JWT_KEY too, or no token can be verified")
        if self.roles_claim is None and self.model_fields_set & {"operator_role", "approver_role"}:
            raise ValueError("Set WAKEFUL_ROLES_CLAIM too, to the claim in which tokens list their roles")
        shared = {name.startswith("HS") for name in self.jwt_algorithms}
        if True in shared and (False in shared or self.jwks_url or self.oidc_client_id):
            raise ValueError("WAKEFUL_JWT_ALGORITHMS: HS algorithms go alone, and with WAKEFUL_JWT_KEY")
        return self


class HostedSettings(GatewaySettings):
    """For a gateway whose callers are signed in by the application around it."""

    @property
    def authenticates(self) -> bool:
        return True

    @property
    def has_roles(self) -> bool:
        return True
