"""How each prompt and each turn ended."""

from sqlalchemy import Connection, bindparam, delete, select, update

from ...protocol.prompts import Reply
from ...protocol.transcript import Turn
from ..sql.prepared import Prepared
from ..sql.tables import chats, entries, outcomes, turns
from ..sql.upserts import Upsert
from . import folders
from .transaction import ChatTransaction

_PUT_OUTCOME = Upsert(outcomes, replace=True)
_PUT_TURN = Upsert(turns, replace=True)
_AS_OF = select(outcomes.c.reply).where(
    outcomes.c.chat_id == bindparam("chat"), outcomes.c.turn <= bindparam("turns")
)
_REPLY = Prepared(_AS_OF.where(outcomes.c.prompt_id == bindparam("id")))
_REPLIES = _AS_OF.where(outcomes.c.prompt_id.in_(bindparam("ids", expanding=True)))
_TURN = (
    select(turns.c.number, turns.c.head, turns.c.body, turns.c.folder)
    .where(turns.c.chat_id == bindparam("chat"), turns.c.number <= bindparam("number"))
    .order_by(turns.c.number.desc())
    .limit(1)
)
_SET_FOLDER = Prepared(
    update(turns).where(
        turns.c.chat_id == bindparam("chat"),
        turns.c.number == bindparam("last"),
        turns.c.head == bindparam("at_head"),
    )
)


def replies(connection: Connection, chat_id: str, ids: list[str], turns: int = 2**62) -> dict[str, Reply]:
    """The saved replies of the first `turns` turns. Any later ones were undone by a reset."""
    if not ids:
        return {}
    if len(ids) == 1:
        found = _REPLY.row(connection, {"chat": chat_id, "id": ids[0], "turns": turns}) or []
    else:
        found = connection.scalars(_REPLIES, {"chat": chat_id, "ids": ids, "turns": turns})
    return {reply.prompt_id: reply for reply in map(Reply.model_validate, found)}


def turns_at(connection: Connection, chat_id: str, prompt_id: str) -> int | None:
    """How many turns the chat had had when a prompt got its outcome, if it has one."""
    return connection.scalar(select(outcomes.c.turn).filter_by(chat_id=chat_id, prompt_id=prompt_id))


def turn_of(connection: Connection, chat_id: str, prompt_id: str) -> Turn | None:
    """The turn that answered a prompt. One that was dropped has none."""
    number = turns_at(connection, chat_id, prompt_id)
    found = None if number is None else turn(connection, chat_id, number)
    return found if found and prompt_id in found.prompt_ids else None


def save_replies(tx: ChatTransaction, new: list[Reply], turn: int) -> None:
    rows = [{"chat_id": tx.row.id, "prompt_id": r.prompt_id, "turn": turn, "reply": r.wire()} for r in new]
    if rows:
        _PUT_OUTCOME(tx.connection, rows)


def save_turn(tx: ChatTransaction, turn: Turn, settings: str | None = None, lead: str | None = None) -> None:
    """`settings` are those that the turn ran under, which may have been changed since it began."""
    row = {"chat_id": tx.row.id, "number": turn.number, "head": tx.row.head, "body": turn.wire()}
    counted = {"at": tx.now.timestamp(), "agent": tx.row.agent, "failed": turn.outcome == "failed"}
    left = {"settings": settings or tx.row.settings, "lead": lead, "folder": tx.row.folder}
    _PUT_TURN(tx.connection, row | counted | left)
    tx.row.turns = turn.number


def go_back_to(tx: ChatTransaction, number: int) -> None:
    """Forget the replies of later turns, which a reset has undone. Their prompts may run in a new order."""
    if tx.row.turns <= number:
        return
    undone = select(turns.c.body).where(turns.c.chat_id == tx.row.id, turns.c.number > number)
    for each in map(Turn.model_validate, tx.connection.scalars(undone).all()):
        theirs = outcomes.c.prompt_id.in_(each.prompt_ids) & (outcomes.c.turn == each.number)
        tx.connection.execute(delete(outcomes).where(outcomes.c.chat_id == tx.row.id, theirs))
    tx.row.turns = number


def save_origin(tx: ChatTransaction, folder: str | None = None) -> None:
    """Turn 0 is where a fork began. Raises LookupError if its source is deleted at that very moment."""
    if tx.row.head is not None:
        writer = select(entries.c.chat_id).where(entries.c.id == tx.row.head).scalar_subquery()
        # A deletion either waits for this lock and then sees the fork, or has taken the row away.
        shared = select(chats.c.id).where(chats.c.id == writer).with_for_update(read=True)
        if (source := tx.connection.scalar(shared)) is None:
            tx.row.head = None
            raise LookupError("fork_from: that chat has just been deleted")
        tx.connection.execute(update(chats).where(chats.c.id == tx.row.id).values(source=source))
    tx.row.folder = folders.copy(tx.connection, tx.row.id, folder)
    origin = {"chat_id": tx.row.id, "number": 0, "head": tx.row.head, "body": None, "folder": tx.row.folder}
    _PUT_TURN(tx.connection, origin)


def head_after(connection: Connection, chat_id: str, number: int) -> str | None:
    row = connection.execute(_TURN, {"chat": chat_id, "number": number}).first()
    return row.head if row else None


def set_folder(tx: ChatTransaction, folder: str | None) -> None:
    """A change between turns, by a hook or a job, counts as the last turn's."""
    tx.row.folder = folder
    _SET_FOLDER.write(
        tx.connection, {"chat": tx.row.id, "last": tx.row.turns, "at_head": tx.row.head, "folder": folder}
    )


def folder_after(connection: Connection, chat_id: str, number: int) -> str | None:
    row = connection.execute(_TURN, {"chat": chat_id, "number": number}).first()
    return row.folder if row else None


def folder_at(connection: Connection, chat_id: str, head: str | None) -> str | None:
    """As the last turn that ended at this entry left it."""
    ended = select(turns.c.folder).where(turns.c.chat_id == chat_id, turns.c.head == head)
    return connection.scalar(ended.order_by(turns.c.number.desc()).limit(1))


def is_of_first_release(connection: Connection, chat_id: str, number: int) -> bool:
    """Whether 0.1.0 ran the turn, which kept no record of its changes to skill state."""
    this = (turns.c.chat_id == chat_id) & (turns.c.number == number)
    return connection.scalar(select(turns.c.number).where(this, turns.c.at.is_(None))) is not None


def turn(connection: Connection, chat_id: str, number: int) -> Turn | None:
    row = connection.execute(_TURN, {"chat": chat_id, "number": number}).first()
    return Turn.model_validate(row.body) if row and row.number == number and row.body else None
