"""Wakeful's environment variables. Temporal and Anthropic read their own."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, IPvAnyNetwork, SecretStr, ValidationError, field_validator
from pydantic_core import from_json
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ..protocol.costs import Price
from ..protocol.errors import WakefulError
from ..store.sql.keys import Keys


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Listed = BeforeValidator(_split)


class EnvSettings(BaseSettings):
    @classmethod
    def load(cls, **given: object) -> Self:
        """The environment's settings, under those of `given` that are not None."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})  # pyright: ignore[reportArgumentType]
        except ValidationError as error:
            problems = (
                (f"WAKEFUL_{str(each['loc'][0]).upper()}: " if each["loc"] else "")
                + each["msg"].removeprefix("Value error, ")
                for each in error.errors()
            )
            raise WakefulError("; ".join(problems) + ".") from None


class Settings(EnvSettings):
    model_config = SettingsConfigDict(env_prefix="WAKEFUL_", env_ignore_empty=True, allow_inf_nan=False)

    db: str = Field(default="sqlite:///.wakeful/store.db", repr=False)
    task_queue: str = "wakeful"
    model: str = "claude-sonnet-5"
    prices: Annotated[dict[str, Price], NoDecode] = {}

    deployment_name: str | None = None
    build_id: str | None = None

    encryption_keys: SecretStr | None = None

    caller_mcp_hosts: Annotated[list[str], NoDecode, Listed] = []
    caller_mcp_networks: Annotated[list[IPvAnyNetwork], NoDecode, Listed] = []

    traces: bool = False
    tag_requests: bool = False
    metrics: str | None = None
    keep_events_days: float | None = Field(default=None, gt=0)
    keep_closed_chats_days: float | None = Field(default=None, gt=0)
    prune_interval: float = Field(default=3_600, ge=1, le=365 * 86_400)

    fairness_keys: bool = False
    max_tools: int = Field(default=200, ge=1)
    max_model_requests: int = Field(default=200, ge=1)
    # With less, the SDK has no room to keep a run while its local activity works.
    cached_chats: int = Field(default=500, ge=2)
    cache_megabytes: float = Field(default=64, gt=0)
    drain_seconds: float = Field(default=30, ge=0)
    heartbeat_timeout: float = Field(default=10, ge=0)
    rollover_events: int = Field(default=1_000, ge=1, le=20_000)
    rest_rollover_events: int = Field(default=125, ge=1, le=20_000)
    retry_delay: float = Field(default=1, gt=0)
    watch_interval: float = Field(default=300, gt=0)
    abort_grace: float = Field(default=10, ge=0)

    @field_validator("deployment_name", "build_id")
    @classmethod
    def _trimmed(cls, value: str | None) -> str | None:
        """A value from a file often ends in a line break, and would name another version."""
        return (value and value.strip()) or None

    @field_validator("prices", mode="before")
    @classmethod
    def _priced(cls, value: Any) -> dict[str, Price]:
        try:
            parsed = from_json(value.removeprefix("\ufeff")) if isinstance(value, str) else value
            return {id: Price.model_validate(price) for id, price in parsed.items()}
        except (AttributeError, ValueError):
            example = '{"ollama:qwen3": {"input": 0.1, "output": 0.4}}'
            raise ValueError(
                f"give JSON such as {example}: dollars for a million tokens, from 0 up, with "
                "cache_read and cache_write if they differ"
            ) from None

    def keyring(self) -> Keys | None:
        return Keys.parse(self.encryption_keys.get_secret_value()) if self.encryption_keys else None
