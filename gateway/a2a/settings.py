"""The environment variables of the gateway's A2A side."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, IPvAnyNetwork, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from ...client.screening import Screen
from ...client.settings import Listed
from ...protocol.errors import WakefulError


class CardSkill(BaseModel, extra="forbid"):
    name: str = Field(min_length=1)
    description: str = Field(min_length=1)
    tags: list[str] = []
    examples: list[str] = []


class A2aSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WAKEFUL_A2A_", env_ignore_empty=True)

    agent: str | None = None
    """The agent that answers. By default, the worker's default."""
    name: str | None = None
    description: str = "An agent that keeps a conversation going for as long as you need it."
    version: str = "1.0.0"
    skills: list[CardSkill] = []

    default_context: Literal["continuous", "new"] = "continuous"
    """Where a message with no context id goes: the caller's one chat, or a chat of its own."""
    keep_days: float = Field(default=30, gt=0, le=36_500)

    push_hosts: Annotated[list[str], NoDecode, Listed] = []
    """If any are given, the only hosts that are called. `*` is a wildcard."""
    push_networks: Annotated[list[IPvAnyNetwork], NoDecode, Listed] = []
    """Private networks that may be called all the same, over plain HTTP too."""
    signing_key: SecretStr | None = None
    """A P-256 private key in PEM form. By default, one is made and kept in the store."""

    @property
    def screen(self) -> Screen:
        return Screen(self.push_hosts, self.push_networks, "WAKEFUL_A2A_PUSH_")

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except SettingsError:
            raise WakefulError(
                'WAKEFUL_A2A_SKILLS must be JSON, such as [{"name": "Stock", "description": "..."}].'
            ) from None
        except ValidationError as error:
            problems = (
                f"WAKEFUL_A2A_{'.'.join(map(str, each['loc'])).upper()}: {each['msg']}"
                for each in error.errors()
            )
            raise WakefulError("; ".join(problems) + ".") from None
