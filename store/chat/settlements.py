"""What each approval and question asked, and then how it was settled. Events say so too, but are pruned."""

from sqlalchemy import Connection, select

from ...protocol.events import EVENT, ApprovalRequested, Event, QuestionAsked, Settlement
from ...protocol.status import Approval, Question, id_of
from ..sql.tables import events, settlements
from ..sql.upserts import Upsert
from .transaction import ChatTransaction, event_of

_PUT = Upsert(settlements, replace=True)
_EVENTS_SEARCHED = 1_000


def save(tx: ChatTransaction, event: ApprovalRequested | QuestionAsked | Settlement, cursor: int) -> None:
    """It replaces the last of its id, which some models use again for another call."""
    body = event.model_copy(update={"cursor": cursor, "at": tx.now}).wire()
    about = event if isinstance(event, Settlement) else _asked_in(event)
    _PUT(tx.connection, {"chat_id": tx.row.id, "id": id_of(about), "body": body})


def read(connection: Connection, chat_id: str, id: str) -> Settlement | None:
    return event if isinstance(event := latest(connection, chat_id, id), Settlement) else None


def waiting(connection: Connection, chat_id: str, id: str) -> Approval | Question | None:
    """It may also be one that was never settled, because its turn was aborted."""
    event = latest(connection, chat_id, id)
    return _asked_in(event) if isinstance(event, ApprovalRequested | QuestionAsked) else None


def _asked_in(event: ApprovalRequested | QuestionAsked) -> Approval | Question:
    return event.approval if event.type == "approval_requested" else event.question


def saved(connection: Connection, chat_id: str, id: str) -> Event | None:
    body = connection.scalar(select(settlements.c.body).filter_by(chat_id=chat_id, id=id))
    return EVENT.validate_python(body) if body else None


def latest(connection: Connection, chat_id: str, id: str) -> Event | None:
    if event := saved(connection, chat_id, id):
        return event
    # 0.1.0 kept approvals only as events.
    approvals = select(events).where(
        events.c.chat_id == chat_id, events.c.type.in_(["approval_requested", "approval_decided"])
    )
    for row in connection.execute(approvals.order_by(events.c.cursor.desc()).limit(_EVENTS_SEARCHED)).all():
        if row.body.get("approval", row.body)["call_id"] == id:
            return event_of(row, row.body)
    return None
