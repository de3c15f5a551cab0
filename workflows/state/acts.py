"""Recording who sent a signal that the chat took."""

from typing import Any, cast

from ...protocol import limits
from ...protocol.acts import Actor, Signature
from ...protocol.events import Acted
from ...protocol.wire import Json, check_signal_width, clip, scrub_parsed
from .chat import ChatState

# What each act is about. Never a prompt's or a reminder's content, which a gate has yet to see.
_DETAILS = {
    "abort": ("prompt_id", "reason"),
    "cancel_alarm": ("id",),
    "dismiss": ("kind", "id"),
    "hand_off": ("agent",),
    "remind": ("key",),
    "rewind": ("turn",),
    "set_alarm": ("id",),
    "steer": ("id", "ids"),
    "withdraw": ("id",),
}


def unsigned(chat: ChatState, args: list[Any]) -> tuple[list[Any], Actor | None]:
    """A signal's own argument, and who sent it if a second one says so."""
    match args:
        case [value, {"by": _}] if chat.rules >= 2:
            check_signal_width(signature := scrub_parsed(args[1]))
            return [value], Signature.model_validate(signature).by
        case _:
            return args, None


def record(chat: ChatState, signal: str, value: Any, by: Actor) -> None:
    """`value` is the signal's argument, which has been found valid."""
    if signal == "configure":
        words = list(value)
    elif isinstance(value, dict):
        words = [cast(Json, value).get(field) for field in _DETAILS.get(signal, ())]
    else:
        words = [value] if signal in _DETAILS else []
    flat = [each for word in words for each in (cast(list[Any], word) if isinstance(word, list) else [word])]
    detail = ", ".join(str(word) for word in flat if word is not None)
    chat.outbox.emit(Acted(act=signal, by=by, detail=clip(detail, limits.PREVIEW_CHARS) or None))


def record_prompt(chat: ChatState, signal: str, id: str, by: Actor) -> None:
    chat.outbox.emit(Acted(act=signal, by=by, detail=id, prompt_id=id))
