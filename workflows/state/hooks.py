"""Starting the activities that run an author's hooks, and taking their results."""

from datetime import datetime

from ...protocol.events import Warned
from ...protocol.prompts import Failure
from ...protocol.work import Delivered, DeliveryRequest, HooksRequest, HooksResult
from . import effects
from .actions import Deliver
from .chat import ChatState
from .parts.hooks import HookBatch, QueueApart

_AT_ONCE = 100


def start(chat: ChatState, now: datetime) -> HooksRequest:
    hooks = chat.hooks
    if hooks.batch is None:
        hooks.batch, hooks.due = (
            HookBatch(key=chat.next_key(), triggers=hooks.due[:_AT_ONCE]),
            hooks.due[_AT_ONCE:],
        )
    hooks.batch.started = True
    return HooksRequest(
        chat=chat.ref(now),
        number=hooks.batch.key.number,
        begun_in=hooks.batch.key.begun_in,
        head=chat.head,
        turns=chat.turns,
        triggers=hooks.batch.triggers,
    )


def ended(chat: ChatState, result: HooksResult | Failure, now: datetime) -> None:
    if isinstance(result, Failure):
        chat.outbox.emit(Warned(message=(message := f"Hooks did not run. {result.message}")))
        chat.needs.lost_input = message if chat.rules >= 2 else None
    else:
        effects.apply(chat, result.effects, now)
        chat.count(result.usage, result.chat_usage)
    chat.hooks.batch, chat.progressed = None, True


def deliver(chat: ChatState, now: datetime) -> Deliver:
    """One activity works on all queues, until a hook fails or is slow. That queue then gets its own."""
    delivery, request = chat.delivery, DeliveryRequest(**dict(chat.ref(now)))
    if (queue := delivery.to_start_apart) is not None:
        request.only, delivery.apart[queue].running = queue, True
        return Deliver(request, without_end=delivery.apart[queue].failure is not None)
    delivery.due, delivery.running = False, True
    request.but = list(delivery.apart) if chat.rules >= 2 else None
    return Deliver(request, without_end=chat.rules < 2 or delivery.failure is not None)


def delivery_ended(chat: ChatState, request: DeliveryRequest, result: Delivered) -> None:
    delivery, failure = chat.delivery, result.failure
    if request.only is None:
        delivery.due, delivery.running, delivery.failure = delivery.due or failure is not None, False, failure
        delivery.apart |= {queue: QueueApart() for queue in result.apart}
    elif failure is not None:
        delivery.apart[request.only] = QueueApart(failure=failure)
    else:
        delivery.apart.pop(request.only, None)
        delivery.due = True  # Something may have joined the queue just as the activity ended.
