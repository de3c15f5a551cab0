"""What a chat's state can ask its workflow to do."""

from dataclasses import dataclass

from ...protocol.store_ops import StoreRequest
from ...protocol.work import Call, CallRequest, DeliveryRequest, HooksRequest, SealRequest, StepRequest
from .parts.outbox import Command


@dataclass(frozen=True)
class RunCall:
    request: CallRequest
    call: Call


@dataclass(frozen=True)
class SendCommands:
    commands: list[Command]


@dataclass(frozen=True)
class Deliver:
    request: DeliveryRequest
    without_end: bool
    """If not, it fails after some attempts, which is how the chat learns that a hook keeps failing."""


@dataclass(frozen=True)
class Watch:
    ids: list[str]


class CancelActivities:
    pass


class Finish:
    pass


Activity = StepRequest | RunCall | SealRequest | HooksRequest | Deliver | Watch
Work = Activity | StoreRequest | SendCommands | CancelActivities
Action = Work | Finish
