"""Writing down what the workflow has noted, and how turns end."""

from hashlib import sha256

from pydantic_core import to_json

from ..protocol.events import PromptDropped, TurnEnded
from ..protocol.prompts import Reply
from ..protocol.transcript import Turn
from ..protocol.work import Note
from ..store import events, notices, outcomes
from ..store.transaction import ChatTransaction
from .roster import Served


def record_turn(tx: ChatTransaction, served: Served | None, turn: Turn, key: str | None = None) -> None:
    outcomes.save_replies(tx, [turn.reply(id) for id in turn.prompt_ids], turn.number)
    outcomes.save_turn(tx, turn)
    ended = TurnEnded(
        turn=turn.number, cause=turn.cause, prompt_ids=turn.prompt_ids, reply=turn.reply().bounded()
    )
    cursor = tx.emit(ended, key)
    if served is not None and served.agent.on_reply is not None:
        notices.add(tx, cursor, {"turn": turn.wire()})


def record_dropped(tx: ChatTransaction, replies: list[Reply], turns: int) -> None:
    outcomes.save_replies(tx, replies, turns)
    for reply in replies:
        tx.emit(PromptDropped(reply=reply))


def leaves_notices(served: Served | None, notes: list[Note]) -> bool:
    kinds = {note.event.type for note in notes}
    return served is not None and bool(
        (served.agent.on_reply and "turn_ended" in kinds)
        or (served.agent.on_approval and "approval_requested" in kinds)
    )


def record_notes(
    tx: ChatTransaction, served: Served | None, notes: list[Note], turns: int, also: list[str]
) -> dict[str, Reply]:
    """Returns the replies that the noted prompts, and those in `also`, had before."""
    queued = [note.event.prompt_id for note in notes if note.event.type == "prompt_queued"]
    dropped = [note.event.reply.prompt_id for note in notes if note.event.type == "prompt_dropped"]
    earlier = outcomes.replies(tx.connection, tx.row.id, [*{*queued, *dropped, *also}], turns)
    keyed = {sha256(to_json([tx.row.life, note])).hexdigest()[:24]: note.event for note in notes}
    known = events.known_keys(tx, list(keyed)) if keyed else set[str]()
    settled = set(earlier)
    # A gate may redact a prompt, and has not seen it yet.
    gated = served is None or any(skill.gate for skill in served.skills.values())
    for key, event in keyed.items():
        if key in known:
            continue
        if event.type == "prompt_queued":
            if event.prompt_id not in earlier:
                tx.emit(event.model_copy(update={"preview": ""}) if gated else event, key)
        elif event.type == "prompt_dropped":
            if event.reply.prompt_id not in settled:
                settled.add(event.reply.prompt_id)
                outcomes.save_replies(tx, [event.reply], turns)
                tx.emit(event, key)
        elif event.type == "turn_ended":
            record_turn(tx, served, _turn_without_store(tx, event, key), key)
        else:
            cursor = tx.emit(event, key)
            if event.type == "approval_requested" and served is not None and served.agent.on_approval:
                notices.add(tx, cursor, {"approval": event.approval.wire()})
    return earlier


def _turn_without_store(tx: ChatTransaction, ended: TurnEnded, key: str) -> Turn:
    return Turn(
        chat_id=tx.row.id,
        number=ended.turn,
        key=key,
        cause=ended.cause,
        prompt_ids=ended.prompt_ids,
        outcome="failed",
        error=ended.reply.error,
    )
