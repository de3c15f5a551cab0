"""What callers send. None of it can say who sends it: that comes from the token."""

from typing import Any, cast

from pydantic import Field, StrictBool, StrictInt, StrictStr, model_validator

from ..client.bounds import bounded, check_room
from ..protocol.alarms import SetAlarm
from ..protocol.content import Content
from ..protocol.controls import Abort, AnswerText, Dismiss, Remind
from ..protocol.filters import BulkFilter
from ..protocol.fleet import BulkAction
from ..protocol.start import Configure, Count, ForkFrom
from ..protocol.wire import Json, Name, ShortText, Typed


class _Body(Typed):
    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        check_room(fields := bounded(cast(Json, value)))
        return fields


class PromptBody(_Body):
    content: Content
    properties: Json = Field(default_factory=dict[str, Any])
    output_schema: Json | None = None


class SteerBody(_Body):
    """A new prompt, or the `prompt_id` of a queued one."""

    content: Content | None = None
    properties: Json = Field(default_factory=dict[str, Any])
    prompt_id: Name | None = None

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> "SteerBody":
        if (self.content is None) == (self.prompt_id is None):
            raise ValueError("give either content or prompt_id")
        return self


class ConfigureBody(_Body, Configure):
    pass


class StartFieldsBody(ConfigureBody):
    agent: Name | None = None


class StartBody(StartFieldsBody):
    id: Name | None = None
    prompt: Content | None = None
    fork_from: ForkFrom | None = None


class RemindBody(_Body, Remind):
    pass


class WithdrawBody(_Body):
    prompt_id: Name


class AbortBody(_Body, Abort):
    pass


class SetAlarmBody(_Body, SetAlarm):
    pass


class CancelAlarmBody(_Body):
    id: Name


class DecideBody(_Body):
    call_id: Name
    approve: StrictBool
    reason: ShortText | None = None
    arguments: Json | None = None


class AnswerBody(_Body):
    id: Name
    content: AnswerText


class DismissBody(_Body, Dismiss):
    pass


class HandOffBody(_Body):
    agent: Name


class SteerQueuedBody(_Body):
    prompt_ids: list[Name]


class SwitchBranchBody(_Body):
    number: Count


class RewindBody(_Body):
    turn: Count
    state: StrictBool = False
    """Also put the chat's own memory and skill state back."""


class BulkBody(_Body):
    action: BulkAction
    filter: BulkFilter
    """Give `{}` for every chat."""
    text: str | None = None
    """What `notify` sends."""
    at_most: Count | None = None
    """Refuse if more chats than this meet the filter."""
    dry_run: StrictBool = False


class EraseBody(_Body):
    caller: StrictStr | StrictInt
    dry_run: StrictBool = False
