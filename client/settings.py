"""Wakeful's environment variables. Temporal and Anthropic read their own."""

from typing import Self

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..protocol.errors import WakefulError
from ..store.keys import Keys


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WAKEFUL_", env_ignore_empty=True, allow_inf_nan=False)

    db: str = Field(default="sqlite:///.wakeful/store.db", repr=False)
    task_queue: str = "wakeful"
    model: str = "claude-sonnet-5"

    encryption_keys: SecretStr | None = None

    traces: bool = False
    metrics: str | None = None
    keep_events_days: float | None = Field(default=None, gt=0)
    keep_closed_chats_days: float | None = Field(default=None, gt=0)
    prune_interval: float = Field(default=3_600, ge=1, le=365 * 86_400)

    max_tools: int = Field(default=200, ge=1)
    max_model_requests: int = Field(default=200, ge=1)
    # With less, the SDK has no room to keep a run while its local activity works.
    cached_chats: int = Field(default=500, ge=2)
    cache_megabytes: float = Field(default=64, gt=0)
    drain_seconds: float = Field(default=30, ge=0)
    heartbeat_timeout: float = Field(default=10, ge=0)
    rollover_events: int = Field(default=1_000, ge=1, le=20_000)
    retry_delay: float = Field(default=1, gt=0)
    watch_interval: float = Field(default=20, gt=0)
    abort_grace: float = Field(default=10, ge=0)

    def keyring(self) -> Keys | None:
        return Keys.parse(self.encryption_keys.get_secret_value()) if self.encryption_keys else None

    @classmethod
    def load(cls, **given: object) -> Self:
        """The environment's settings, under those of `given` that are not None."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})  # pyright: ignore[reportArgumentType]
        except ValidationError as error:
            problems = (f"WAKEFUL_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            raise WakefulError("; ".join(problems) + ".") from None
