"""The schema. Whatever a user, model or tool wrote is in a `Content` column; the rest is ids and counts."""

from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class Content(TypeDecorator[Any]):
    """JSON kept as text, since PostgreSQL's jsonb refuses NUL and reorders keys, which breaks caching."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


metadata = MetaData()

store = Table("store", metadata, Column("id", Text, primary_key=True))

chats = Table(
    "chats",
    metadata,
    Column("id", Text, primary_key=True),
    Column("life", Text, nullable=False),
    Column("opened", Content),
    Column("agent", Text),
    Column("owner", Text),
    Column("parent", Text),
    Column("root", Text, nullable=False),
    Column("settings", Text, nullable=False),
    Column("head", Text),
    Column("turns", BigInteger, nullable=False),
    Column("usage", Content),
    Column("state", Text, nullable=False),
    Column("state_at", Double, nullable=False),
    Column("cursor", BigInteger, nullable=False),
    Column("pruned", BigInteger, nullable=False),
    Column("max_tokens", BigInteger),
    Column("tree_tokens", BigInteger, nullable=False),
    Column("delegations", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("chats_by_owner", "owner", "created_at"),
    Index("chats_by_age", "created_at"),
    Index("chats_by_root", "root"),
)

entries = Table(
    "entries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Text, nullable=False),
    Column("parent", Text),
    Column("kind", Text, nullable=False),
    Column("body", Content, nullable=False),
    Index("entries_by_chat", "chat_id"),
)

turns = Table(
    "turns",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("head", Text),
    Column("body", Content),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("prompt_id", Text, primary_key=True),
    Column("turn", BigInteger, nullable=False),
    Column("reply", Content, nullable=False),
)

work = Table(
    "work",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("starts", Integer, nullable=False),
    Column("progress", Content),
    Column("result", Content),
    Column("content", Content),
)

blobs = Table(
    "blobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Text, nullable=False),
    Column("body", Content),
    Index("blobs_by_chat", "chat_id"),
)

events = Table(
    "events",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("key", Text),
    Column("type", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("body", Content, nullable=False),
    Index("events_by_key", "chat_id", "key", unique=True),
)

backlog = Table(
    "backlog",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("prompt_id", Text, nullable=False),
    Column("body", Content, nullable=False),
    Index("backlog_by_prompt", "chat_id", "prompt_id"),
)

notices = Table(
    "notices",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("body", Content, nullable=False),
)

skill_state = Table(
    "skill_state",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("skill", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Content),
)
