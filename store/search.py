"""Full-text search of transcripts."""

from sqlalchemy import Connection

from ..protocol.transcript import Entry


def find(
    connection: Connection, query: str, *, chat_id: str, before_turn: int, owner: str | None, limit: int
) -> list[Entry]:
    raise NotImplementedError
