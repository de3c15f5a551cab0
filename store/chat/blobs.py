"""JSON values whose id is a hash of their chat and content, so that writing one twice changes nothing."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, select

from ..sql.tables import blobs
from ..sql.upserts import Upsert

_PUT = Upsert(blobs, replace=False)
_OWN = select(blobs.c.body).where(blobs.c.id == bindparam("blob"), blobs.c.chat_id == bindparam("chat"))


@dataclass(frozen=True)
class Blob:
    id: str
    chat_id: str
    body: Any
    size: int

    @classmethod
    def of(cls, chat_id: str, body: Any) -> Self:
        encoded = to_json([chat_id, body])
        return cls(sha256(encoded).hexdigest()[:32], chat_id, body, len(encoded))

    def put(self, connection: Connection) -> str:
        _PUT(connection, {"id": self.id, "chat_id": self.chat_id, "body": self.body})
        return self.id


def get(connection: Connection, chat_id: str, id: str) -> Any:
    """Raises KeyError if there is none, or if it is not the given chat's."""
    row = connection.execute(_OWN, {"blob": id, "chat": chat_id}).first()
    if row is None:
        raise KeyError(id)
    return row.body
