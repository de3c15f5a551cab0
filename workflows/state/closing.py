"""The last things that a closed chat does, before its workflow returns."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.jobs import DELIVERY_WORKFLOW, JOB_ENDED, JobReport
from ...protocol.wire import clip
from . import jobs, view
from .actions import Finish, SendCommands
from .chat import ChatState
from .parts.outbox import Send, StartChild

DELIVERY_GRACE = timedelta(seconds=2)


def finish(chat: ChatState, now: datetime) -> SendCommands | Finish | None:
    delivery, outbox = chat.delivery, chat.outbox
    if not view.is_closed(chat, now):
        delivery.hand_over_at = None
        return None
    if not chat.store_queue.is_up and not chat.store_queue.is_hopeless:
        return None
    if delivery.is_under_way:
        delivery.hand_over_at = delivery.hand_over_at or now + DELIVERY_GRACE
        if now < delivery.hand_over_at:
            return None
    if delivery.is_under_way or delivery.due:
        # A hook that keeps failing must neither hold the chat open nor be given up on.
        delivery.running, delivery.due, delivery.apart = False, False, {}
        id = f"wakeful-delivery-{chat.life}-{chat.next_key().number}"
        outbox.commands.append(
            StartChild(to=id, workflow=DELIVERY_WORKFLOW, input=chat.ref(now).wire(), summary=chat.id)
        )
    if chat.parent and not chat.parent.has_report:
        chat.parent.has_report = True
        outbox.commands.append(Send(to=chat.parent.id, signal=JOB_ENDED, args=[report(chat).wire()]))
    if outbox.can_send:
        return jobs.send_commands(chat, now)
    return None if outbox.sending else Finish()


def report(chat: ChatState) -> JobReport:
    """How a delegation ended: as its last turn did."""
    reply = chat.replies.last or (chat.parent and chat.parent.task_reply)
    if chat.store_queue.opening is not None:
        return JobReport(id=chat.id, outcome="failed", preview=chat.rejected[-1].reason)
    if chat.closing == "closed" or reply is None:
        return JobReport(
            id=chat.id, outcome="cancelled", preview="The delegation was closed before it ended."
        )
    if reply.outcome != "completed":
        why = reply.error.message if reply.error else reply.text
        return JobReport(id=chat.id, outcome="failed", preview=clip(f"{reply.outcome}: {why}", 1_000))
    preview = clip(reply.text, limits.PREVIEW_CHARS)
    return JobReport(id=chat.id, outcome="completed", preview=preview, result=str(chat.turns))
