"""Putting a chat back as an earlier turn left it."""

from datetime import timedelta

from ...protocol.store_ops import Rewind
from ...store.chat import entries, outcomes, skill_state
from ...store.chat.transaction import ChatTransaction
from ..runtime.runtime import Runtime


def rewind(runtime: Runtime, tx: ChatTransaction, op: Rewind, turns: int) -> str | None:
    """Returns the new head."""
    connection, chat_id = tx.connection, tx.row.id
    if op.state:
        if op.turn < turns:
            _check_undoable(runtime, tx, op.turn + 1)
        skill_state.go_back_to(connection, chat_id, op.turn, turns, tx.now)
    tx.row.head = outcomes.head_after(connection, chat_id, op.turn)
    tx.row.branch = None
    tx.row.folder = outcomes.folder_after(connection, chat_id, op.turn)
    return tx.row.head


def _check_undoable(runtime: Runtime, tx: ChatTransaction, first: int) -> None:
    days = min(skill_state.UNDOABLE_SECONDS / 86_400, runtime.settings.keep_events_days or float("inf"))
    own = entries.of_turn(
        tx.connection, outcomes.head_after(tx.connection, tx.row.id, first), tx.row.id, first
    )
    is_old = bool(own and own[0].at and own[0].at < tx.now - timedelta(days=days))
    if is_old or outcomes.is_of_first_release(tx.connection, tx.row.id, first):
        raise ValueError(
            f"Changes to skill state are kept for {days:g} days, and those of turn {first} are not among "
            "them. Rewind without `state`, or to a later turn."
        )
