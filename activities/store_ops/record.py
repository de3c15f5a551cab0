"""Writing down the workflow's pending events, and how turns end."""

from hashlib import sha256

from pydantic_core import to_json

from ...protocol.events import Acted, PromptDropped, PromptQueued, Settlement, TurnEnded
from ...protocol.prompts import Reply
from ...protocol.transcript import Turn
from ...protocol.work import PendingEvent
from ...store.chat import acts, deliveries, outcomes, settlements
from ...store.chat.transaction import ChatTransaction
from ...store.events import event_log
from ..runtime.registry import LoadedAgent


def record_turn(
    tx: ChatTransaction,
    loaded: LoadedAgent | None,
    turn: Turn,
    key: str | None = None,
    *,
    settings: str | None = None,
    lead: str | None = None,
) -> None:
    outcomes.go_back_to(tx, turn.number - 1)
    outcomes.save_replies(tx, [turn.reply(id) for id in turn.prompt_ids], turn.number)
    outcomes.save_turn(tx, turn, settings, lead)
    ended = TurnEnded(
        turn=turn.number,
        cause=turn.cause,
        prompt_ids=turn.prompt_ids,
        reply=turn.reply().bounded(),
        branch=tx.row.branch,
    )
    cursor = tx.emit(ended, key)
    if loaded is not None and (queues := loaded.queues_for("on_reply")):
        deliveries.add(tx, cursor, queues, {"turn": turn.wire()}, loaded.agent.name)


def record_dropped(tx: ChatTransaction, replies: list[Reply], turns: int) -> None:
    outcomes.save_replies(tx, replies, turns)
    for reply in replies:
        tx.emit(PromptDropped(reply=reply))


def leaves_deliveries(loaded: LoadedAgent | None, pending: list[PendingEvent]) -> bool:
    kinds = {each.event.type for each in pending}
    return loaded is not None and bool(
        ("turn_ended" in kinds and loaded.queues_for("on_reply"))
        or ("approval_requested" in kinds and loaded.queues_for("on_approval"))
    )


def record_pending(
    tx: ChatTransaction, loaded: LoadedAgent | None, pending: list[PendingEvent], turns: int, also: list[str]
) -> dict[str, Reply]:
    """Returns the replies that the events' prompts, and those in `also`, had before."""
    events = [each.event for each in pending]
    queued = [each.prompt_id for each in events if isinstance(each, PromptQueued | Acted) and each.prompt_id]
    dropped = [each.reply.prompt_id for each in events if each.type == "prompt_dropped"]
    earlier = outcomes.replies(tx.connection, tx.row.id, [*{*queued, *dropped, *also}], turns)
    keyed = {sha256(to_json([tx.row.life, each])).hexdigest()[:24]: each.event for each in pending}
    known = event_log.known_keys(tx, list(keyed)) if keyed else set[str]()
    settled = set(earlier)
    # A gate may redact a prompt, and has not seen it yet.
    gated = loaded is None or any(skill.gate for skill in loaded.skills.values())
    for key, event in keyed.items():
        if key in known or (isinstance(event, PromptQueued | Acted) and event.prompt_id in earlier):
            continue
        if event.type == "prompt_queued":
            tx.emit(event.model_copy(update={"preview": ""}) if gated else event, key)
        elif event.type == "prompt_dropped":
            if event.reply.prompt_id not in settled:
                settled.add(event.reply.prompt_id)
                outcomes.save_replies(tx, [event.reply], turns)
                tx.emit(event, key)
        elif event.type == "turn_ended":
            record_turn(tx, loaded, _turn_without_store(tx, event, key), key)
        elif isinstance(event, Settlement):
            # A digest would confirm a guess at what the gate takes out.
            hidden = {"answer": None, "digest": None} if gated and event.type == "question_ended" else {}
            settlements.save(tx, event, cursor := tx.emit(event.model_copy(update=hidden), key))
            acts.save(tx, event, cursor)
        elif event.type == "acted":
            acts.save(tx, event, tx.emit(event, key))
        else:
            cursor = tx.emit(event, key)
            if event.type == "approval_requested" or event.type == "question_asked":
                settlements.save(tx, event, cursor)
            if event.type == "approval_requested" and loaded is not None:
                deliveries.add(
                    tx, cursor, loaded.queues_for("on_approval"), {"approval": event.approval.wire()}
                )
    return earlier


def _turn_without_store(tx: ChatTransaction, ended: TurnEnded, key: str) -> Turn:
    # With the store down, the turn could not learn that an id had run before. That id keeps its outcome.
    repeated = outcomes.replies(tx.connection, tx.row.id, ended.prompt_ids, ended.turn - 1)
    return Turn(
        chat_id=tx.row.id,
        number=ended.turn,
        key=key,
        cause=ended.cause,
        prompt_ids=[id for id in ended.prompt_ids if id not in repeated],
        outcome="failed",
        error=ended.reply.error,
    )
