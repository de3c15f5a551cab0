"""The branches of a chat's transcript, numbered from 1 in the order in which they began.

They follow from the order of its entries: one that does not go on from the tip of a branch begins a new one.
"""

from sqlalchemy import Connection, select

from ...protocol import limits
from ...protocol.transcript import Branch, Entry
from ...protocol.wire import clip
from ..sql.tables import entries as table
from . import entries, outcomes
from .transaction import ChatRow

MOST_LISTED = 200


def _ends(connection: Connection, chat_id: str) -> list[tuple[str | None, str]]:
    """For each branch, the entry that it grew from, and its tip."""
    own, before = table.c, table.alias().c
    previous = select(before.id).where(before.chat_id == own.chat_id, before.position == own.position - 1)
    rows = select(own.parent, previous.scalar_subquery().label("previous")).where(own.chat_id == chat_id)
    jumps = rows.where(own.parent.is_(None) | own.parent.is_distinct_from(previous.scalar_subquery()))
    found = connection.execute(jumps.order_by(own.position)).all()
    last = connection.scalar(
        select(own.id).where(own.chat_id == chat_id).order_by(own.position.desc()).limit(1)
    )
    ends: list[tuple[str | None, str]] = []
    by_tip: dict[str | None, int] = {}
    # Each run of entries ends where the next begins.
    for jump, tip in zip(found, [*(each.previous for each in found[1:]), last or ""], strict=False):
        if (index := by_tip.pop(jump.parent, len(ends))) == len(ends):
            ends.append((jump.parent, tip))
        ends[index], by_tip[tip] = (ends[index][0], tip), index
    return ends


def after(connection: Connection, chat_id: str, head: str | None) -> int:
    """The branch that an entry below this head would be on."""
    tips = [tip for _, tip in _ends(connection, chat_id)]
    return (tips.index(head) if head in tips else len(tips)) + 1


def listed(connection: Connection, row: ChatRow) -> list[Branch]:
    """The latest. One that a Temporal reset has left is not among them, since no rewind can reach it."""

    def entry(id: str) -> Entry:
        return entries.packed_path(connection, id, 1)[0]

    found: list[Branch] = []
    for number, (root, tip) in [*enumerate(_ends(connection, row.id), 1)][-MOST_LISTED:]:
        last, origin = entry(tip), entry(root) if root else None
        if tip == row.head or tip == outcomes.head_after(connection, row.id, last.turn):
            ended = outcomes.turn(connection, row.id, last.turn)
            found.append(
                Branch(
                    number=number,
                    after_turn=origin.turn if origin and origin.chat_id == row.id else 0,
                    last_turn=last.turn,
                    at=last.at,
                    preview=clip(ended.text, limits.PREVIEW_CHARS) if ended else "",
                    is_current=tip == row.head,
                )
            )
    return found
