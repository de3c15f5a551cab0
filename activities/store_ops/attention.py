"""Keeping a chat's attention in the store, and telling of each change: a log line, a metric and the hook."""

from collections.abc import Callable
from functools import partial

from ...protocol.events import AttentionChanged
from ...protocol.status import Attention
from ...protocol.store_ops import Open, StoreRequest
from ...store.chat import attention, deliveries, silence
from ...store.chat.transaction import ChatTransaction
from ...store.sql.database import after_commit
from ..attempts import log
from ..runtime.runtime import Runtime


def keep(runtime: Runtime, tx: ChatTransaction, request: StoreRequest) -> bool:
    """Keep the workflow's list. True if a delivery waits that the workflow may not know of."""
    if request.attention is None:
        return False
    _tell(runtime, tx, attention.replace(tx, request.attention))
    if tx.row.attention is None:
        return False
    # A chat that is started again takes over what its last life could not deliver.
    if isinstance(request.operation, Open):
        return bool(deliveries.waiting(tx.connection, tx.row.id))
    # The store is asked, since an operation that is repeated changes nothing, and its first result was lost.
    queues = _queues(runtime, tx)
    return bool(queues and deliveries.first(tx.connection, tx.row.id, queues))


def edit(runtime: Runtime, tx: ChatTransaction, change: Callable[[list[Attention]], list[Attention]]) -> None:
    _tell(runtime, tx, attention.edit(tx, change))


def end_silence(runtime: Runtime, tx: ChatTransaction) -> None:
    """A chat that takes a step is no longer stuck, if a worker had found it so."""
    if tx.row.attention == attention.EDITED:
        edit(runtime, tx, lambda items: [item for item in items if not silence.is_about(item)])


def _queues(runtime: Runtime, tx: ChatTransaction) -> list[str]:
    loaded = runtime.registry.agents.get(tx.row.agent or "")
    return loaded.queues_for("on_attention") if loaded else []


def _tell(runtime: Runtime, tx: ChatTransaction, changes: attention.Changes) -> None:
    for cursor, event in changes:
        if event.type == "attention_raised":
            deliveries.add(tx, cursor, _queues(runtime, tx), {"attention": event.attention.wire()})
        after_commit(tx.connection, partial(_report, runtime, tx.row.id, tx.row.agent or "", event))


def _report(runtime: Runtime, chat_id: str, agent: str, event: AttentionChanged) -> None:
    """With no message, which is content: a question's text, say."""
    item, change = event.attention, event.type.removeprefix("attention_")
    write = log.warning if change == "raised" else log.info
    write(f"attention {change}", chat=chat_id, agent=agent, kind=item.kind, id=item.id)
    runtime.count_attention({"agent": agent, "kind": item.kind, "change": change})
