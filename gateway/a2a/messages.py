"""Taking a message in. Every step can be repeated, so a request that was cut off is simply sent again."""

import time

from a2a.types import Message
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from sqlalchemy import Connection

from ...protocol.controls import Decision
from ...store import a2a_tasks, events
from ...store.a2a_tasks import TaskRow
from ..callers import Caller
from .progress import Progress
from .reading import decisions_in, for_history, prompt_of
from .settings import A2aSettings
from .tasks import Tasks
from .webhooks import key_of

CONTINUOUS_CONTEXT = "a2a"


async def begin_task(tasks: Tasks, settings: A2aSettings, caller: Caller, message: Message) -> TaskRow:
    owner = caller.owner or ""
    continuous = settings.default_context == "continuous"
    context = message.context_id or (CONTINUOUS_CONTEXT if continuous else key_of(message.message_id))
    id = key_of(owner, context, message.message_id)
    chat = caller.chat(tasks.wakeful, context, **({"agent": settings.agent} if settings.agent else {}))
    prompt = prompt_of(message, id, caller.sender)
    kept = {"message": for_history(message, id, context)}

    def index(connection: Connection) -> TaskRow:
        cursor = events.latest_cursor(connection, chat.id)
        row = a2a_tasks.add(connection, TaskRow(id, chat.id, owner, context, cursor, updated_at=time.time()))
        a2a_tasks.add_message(connection, row, "", kept)
        return row

    store = await tasks.store_of(chat.id)
    row = await store.database.write(index)
    if row.run is None:
        await chat.send(prompt)
        row.run = run = await tasks.life_of(chat.id)
        await store.database.write(lambda connection: a2a_tasks.mark_sent(connection, id, run))
    return row


async def decide(tasks: Tasks, caller: Caller, message: Message, task: Progress) -> set[str]:
    """Returns the calls that were decided. A repeated "yes" means the same call, not the next."""
    row, store, key = task.row, await tasks.store(), key_of(message.message_id)
    if message.context_id not in ("", row.context):
        raise InvalidParamsError("message.contextId is not that of the task. Leave it out.")
    if (kept := await store.read(lambda c: a2a_tasks.message(c, row.id, key))) is None:
        if task.final:
            raise UnsupportedOperationError("This task has ended. Send the message with no taskId.")
        new = {
            "decisions": [each.wire() for each in decisions_in(message, list(task.approvals), caller.id)],
            "message": for_history(message, row.id, row.context),
        }
        kept = await store.database.write(lambda c: a2a_tasks.add_message(c, row, key, new))
    decisions = [Decision.model_validate(each) for each in kept["decisions"]]
    chat = tasks.wakeful.chat(row.chat_id)
    for each in decisions:
        if not task.final and each.call_id in task.approvals:
            await chat.decide(
                each.call_id, each.approve, reason=each.reason, arguments=each.arguments, by=each.by
            )
    return {each.call_id for each in decisions}
