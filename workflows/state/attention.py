"""Working out why a chat needs a person, and what `retry` and `dismiss` do about it."""

from datetime import datetime

from ...protocol import limits
from ...protocol.controls import Dismiss
from ...protocol.events import Controlled
from ...protocol.status import NEWER_INPUT, SETTLED_BY_A_PERSON
from ...protocol.wire import clip
from . import budget, view
from .chat import ChatState
from .parts.attention import Reasons


def refresh(chat: ChatState, now: datetime) -> None:
    reasons = {} if view.is_closed(chat, now) else _reasons(chat)
    chat.needs.show({key: clip(text, limits.ATTENTION_CHARS) for key, text in reasons.items()}, now)


def _reasons(chat: ChatState) -> Reasons:
    reasons: Reasons = {}
    # A delegation's failure is reported to its parent as it ends.
    if (failed := chat.needs.failed_turn) and not _is_ending(chat):
        reasons[("budget", "tokens") if failed.out_of_tokens else ("failed", "turn")] = failed.message
    if chat.needs.lost_input and not _is_ending(chat):
        reasons["failed", "input"] = chat.needs.lost_input
    for approval in view.approvals(chat)[: limits.APPROVALS_SHOWN]:
        newer = NEWER_INPUT if approval.newer_inputs else ""
        reasons["approval", approval.call_id] = f'A call of "{approval.tool}" awaits approval.{newer}'
    for question in [each for each in view.questions(chat) if not each.quiet][: limits.QUESTIONS_SHOWN]:
        reasons["question", question.id] = question.question
    if message := budget.complaint(chat):
        reasons["budget", "wakes"] = message
    if chat.turn and chat.turn.hold:
        reasons["budget", "cost"] = chat.turn.hold.message
    if message := chat.delivery.complaint:
        reasons["delivery", "hooks"] = message
    if (outage := chat.store_queue.outage) and outage.is_long:
        # Not the error itself, which names the database to whoever can read the chat.
        reasons["stuck", "store"] = "The chat cannot use its store. The worker's log says why."
    return reasons


def _is_ending(chat: ChatState) -> bool:
    return bool(chat.closing) or (chat.parent is not None and not (chat.jobs.running or chat.alarms.armed))


def keeps_open(chat: ChatState) -> bool:
    """Whether an idle timeout would close the chat on undone work that nobody knows of."""
    needs = chat.needs
    alarms_wait = chat.alarms.dropped and budget.KEY not in needs.dismissed
    return bool(alarms_wait or needs.lost_input or (needs.failed_turn and needs.failed_turn.unattended))


def retry(chat: ChatState, now: datetime) -> None:
    """Take up at once all that failed or was held. Input that the model never got has to be sent again."""
    needs, retries = chat.needs, chat.retries
    chat.outbox.emit(Controlled(signal="retry"))
    if needs.failed_turn and (work := needs.failed_turn.work) and not retries.work:
        retries.work, work.due = work, now
    retries.forget_failures()
    retries.hurry()
    needs.failed_turn, needs.dismissed = None, []
    chat.jobs.start_no_turn = False
    chat.store_queue.try_again()
    budget.grant_more(chat, now)


def dismiss(chat: ChatState, which: Dismiss, now: datetime) -> None:
    refresh(chat, now)
    needs = chat.needs
    chat.outbox.emit(Controlled(signal="dismiss", detail=which.kind))
    for key, each in needs.shown.items():
        if not which.covers(each) or each.kind in SETTLED_BY_A_PERSON:
            continue
        if each.id in ("turn", "tokens"):
            needs.failed_turn = None
        elif each.id == "input":
            needs.lost_input = None
        else:
            needs.dismissed.append(key)
