"""The token budget of a chat and its delegations."""

from sqlalchemy import Connection

from ..protocol.prompts import Failure
from ..store.transaction import ChatRow, read_row


def over_budget(connection: Connection, row: ChatRow | None, unsaved: int = 0) -> Failure | None:
    """Why no more may be spent, if this chat's budget or its root's is gone."""
    root = read_row(connection, row.root) if row and row.root != row.id else None
    for each in (row, root):
        if each and each.max_tokens and each.tree_tokens + unsaved >= each.max_tokens:
            message = (
                f'Chat "{each.id}" and its delegations have used {each.tree_tokens + unsaved} tokens, of a '
                f"max_tokens of {each.max_tokens}. Raise it with `configure`, then `resume`."
            )
            return Failure(kind="max_tokens", message=message)
    return None
