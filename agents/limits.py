"""An agent's bounds on what its chats can spend."""

from dataclasses import dataclass

from ..protocol.limits import HORIZON


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The bounds on what an agent's chats can spend.

    A chat's own setting of the same name, where there is one, takes the place of the agent's.
    """

    max_steps: int = 50
    """The most steps in one turn. Past it, the turn fails."""
    max_self_wakes: int | None = 25
    """How many times a chat may wake itself between two prompts from a person. None is no limit."""
    max_tokens: int | None = None
    """The most tokens that a chat and its delegations may spend, cached ones too. Past it, turns fail."""
    max_cost_per_day: float | None = None
    """The dollars that a chat and its delegations may spend in a day.

    Past it, the chat waits for the next day.
    """
    max_caller_cost_per_day: float | None = None
    """The dollars that all the chats of one caller may spend in a day.

    Past it, they wait for the next day.
    """
    max_depth: int = 3
    """How many levels of delegation there may be below the root chat."""
    max_fan_out: int = 20
    """How many delegations one chat may have running at once."""
    max_delegations: int = 200
    """How many delegations a tree of chats may start, from one prompt or alarm of its root to the next."""
    model_attempts: int = 8
    """How many times a step tries its request before the turn fails. It is at most 30."""
    hook_timeout: float = 30
    """The seconds that a hook may take."""
    max_self_wakes_per_day: int | None = None
    """A budget of self-wakes that renews at midnight in the chat's zone, in place of `max_self_wakes`."""
    retry_for: float = 86_400
    """For how many seconds work that nobody waits for is tried again, while it fails for a passing cause."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("cost_per_day"):
                if value is not None and not (type(value) in (int, float) and 0 <= value < float("inf")):
                    raise ValueError(f"{name} must be a number of dollars from 0 up, such as 2.50, or None.")
                continue
            least = 0 if name.startswith(("max_self_wakes", "max_depth", "retry_for")) else 1e-3
            if value is None and name.startswith(("max_self_wakes", "max_tokens")):
                continue
            if not isinstance(value, int | float) or value < least:
                raise ValueError(f"{name} must be a number {'above 0' if least else 'from 0 up'}.")
        if not self.retry_for <= HORIZON.total_seconds():
            raise ValueError("retry_for is at most 50 years, in seconds.")
        if self.model_attempts > 30:
            raise ValueError("model_attempts is at most 30. To outlast a long outage, see `retry_for`.")
