"""What the sender of a decision or an answer is told."""

from typing import Literal, Self

from .controls import Answer, Decision
from .events import Settlement
from .wire import Wire


class Receipt(Wire):
    """What became of a decision or an answer."""

    kind: Literal["taken", "too_late", "unknown_id", "pending"]
    """Whether it counted.

    It was `taken`, or `too_late` because the matter was already settled. `unknown_id` means that the chat has
    no such approval or question, and `pending` that it was sent, but no worker has yet said.
    """
    message: str
    """What happened, in a sentence for a person."""
    stands: Settlement | None = None
    """The `approval_decided` or `question_ended` event that settled the matter, if one has."""

    @classmethod
    def of(cls, sent: Decision | Answer, stands: Settlement | None) -> Self:
        if stands is not None and isinstance(sent, Answer) == (stands.type == "question_ended"):
            if stands.digest == sent.digest:
                return cls(kind="taken", message=f"Taken: {_told(stands)}", stands=stands)
            return cls(
                kind="too_late", message=f"Too late, so nothing changed: {_told(stands)}", stands=stands
            )
        if isinstance(sent, Answer):
            why = f'this chat has no question "{sent.id}". Its status lists those that wait.'
        else:
            why = f'no call "{sent.call_id}" awaits approval or was decided. Its turn may have ended.'
        return cls(kind="unknown_id", message=f"Nothing changed: {why}")


def _told(stands: Settlement) -> str:
    by = f" by {stands.by}" if stands.by else ""
    if stands.type == "approval_decided":
        verdict = "denied" if not stands.approve else "edited and approved" if stands.edited else "approved"
        what, detail = f"{stands.tool} was {verdict}{by}", stands.reason
    else:
        outcome = "expired" if stands.outcome == "expired" else f"was {stands.outcome}"
        what, detail = f"the question {outcome}{by}", stands.answer
    return f'{what} ("{detail}").' if detail else f"{what}."
