"""An agent's bounds on what its chats can spend."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_steps: int = 50
    """In one turn. A chat's own `max_steps` goes before it, as do its `max_self_wakes` and `max_tokens`."""
    max_self_wakes: int | None = 25
    max_tokens: int | None = None
    max_depth: int = 3
    """How many levels of delegation there may be below the root chat."""
    max_fan_out: int = 20
    """Delegations of one chat at once."""
    max_delegations: int = 200
    """In a whole tree, from one prompt or alarm of its root to the next."""
    model_attempts: int = 8
    hook_timeout: float = 30

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name in ("max_self_wakes", "max_depth") else 1e-3
            if value is None and name in ("max_self_wakes", "max_tokens"):
                continue
            if not isinstance(value, int | float) or value < least:
                raise ValueError(f"{name} must be a number {'above 0' if least else 'from 0 up'}.")
        if self.model_attempts > 30:
            raise ValueError("model_attempts is at most 30. To outlast a long outage, use `resume`.")
