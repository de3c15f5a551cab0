"""The schema. Whatever a user, model or tool wrote is in a `Content` column; the rest is ids and counts."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text
from sqlalchemy.dialects.postgresql import TSVECTOR

from .columns import Content, Hashed, Name

REMAINS = "remains"
"""The `state` of a row of `chats` that only holds what the forks of a deleted chat inherited."""

metadata = MetaData()

store = Table(
    "store", metadata, Column("id", Text, primary_key=True), Column("hash_key", Content, nullable=False)
)

chats = Table(
    "chats",
    metadata,
    Column("id", Name, primary_key=True),
    Column("life", Text, nullable=False),
    Column("opened", Content),
    Column("agent", Name),
    Column("owner", Hashed),
    Column("parent", Name),
    Column("source", Name),  # Whose entry a fork began at.
    Column("root", Name, nullable=False),
    Column("settings", Content, nullable=False),
    Column("head", Text),
    Column("turns", BigInteger, nullable=False),
    Column("usage", Content),
    Column("state", Text, nullable=False),
    Column("state_at", Double[float](), nullable=False),
    Column("cursor", BigInteger, nullable=False),
    Column("first_cursor", BigInteger, nullable=False),  # Above 0 if a chat of this id was deleted.
    Column("pruned", BigInteger, nullable=False),
    Column("appended", BigInteger, nullable=False),  # How many entries it has written,
    Column("indexed", BigInteger, nullable=False),  # and how many of them search has seen.
    Column("index_era", Text, nullable=False),
    Column("max_tokens", BigInteger),
    Column("tree_tokens", BigInteger, nullable=False),
    Column("delegations", Integer, nullable=False),
    Column("created_at", Double[float](), nullable=False),
    Column("updated_at", Double[float](), nullable=False),
    Index("chats_by_owner", "owner", "created_at"),
    Index("chats_by_age", "created_at"),
    Index("chats_by_root", "root"),
    Index("chats_by_source", "source"),
)

deleted = Table(
    "deleted", metadata, Column("id", Hashed, primary_key=True), Column("cursor", BigInteger, nullable=False)
)

entries = Table(
    "entries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("parent", Text),
    Column("position", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("body", Content, nullable=False),
    Index("entries_by_chat", "chat_id", "position"),
)

# On SQLite, triggers mirror `terms` in the FTS5 table `search_fts`.
search_index = Table(
    "search_index",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("entry", Text, nullable=False),
    Column("turn", BigInteger, nullable=False),
    Column("size", Integer, nullable=False),
    Column("terms", Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
    Index("search_by_chat", "chat_id"),
    Index("search_by_term", "terms", postgresql_using="gin").ddl_if(dialect="postgresql"),
)

turns = Table(
    "turns",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("head", Text),
    Column("body", Content),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("prompt_id", Name, primary_key=True),
    Column("turn", BigInteger, nullable=False),
    Column("reply", Content, nullable=False),
)

work = Table(
    "work",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("starts", Integer, nullable=False),
    Column(
        "step_at", Double[float]()
    ),  # When a step ended. Its row then serves only a retry, and can be pruned.
    Column("progress", Content),
    Column("result", Content),
    Column("content", Content),
)

blobs = Table(
    "blobs",
    metadata,
    Column("id", Hashed, primary_key=True),
    Column("chat_id", Name, primary_key=True),
    Column("body", Content),
    Index("blobs_by_chat", "chat_id"),
)

events = Table(
    "events",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("key", Hashed),
    Column("type", Text, nullable=False),
    Column("at", Double[float](), nullable=False),
    Column("body", Content, nullable=False),
    Index("events_by_key", "chat_id", "key", unique=True),
)

backlog = Table(
    "backlog",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("prompt_id", Name, nullable=False),
    Column("body", Content, nullable=False),
    Index("backlog_by_prompt", "chat_id", "prompt_id"),
)

notices = Table(
    "notices",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("body", Content, nullable=False),
)

skill_state = Table(
    "skill_state",
    metadata,
    Column("owner", Hashed, primary_key=True),
    Column("skill", Text, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("value", Content),
)

a2a_tasks = Table(
    "a2a_tasks",
    metadata,
    Column("id", Name, primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("owner", Name, nullable=False),
    Column("context", Content, nullable=False),
    Column("cursor", BigInteger, nullable=False),
    Column("run", Text),
    Column("state", Text, nullable=False),
    Column("updated_at", Double[float](), nullable=False),
    Index("a2a_tasks_by_owner", "owner", "updated_at"),
    Index("a2a_tasks_by_chat", "chat_id"),
)

a2a_messages = Table(
    "a2a_messages",
    metadata,
    Column("task_id", Name, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("at", Double[float](), nullable=False),
    Column("body", Content, nullable=False),
    Index("a2a_messages_by_chat", "chat_id"),
)

a2a_webhooks = Table(
    "a2a_webhooks",
    metadata,
    Column("task_id", Name, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("delivery", Text, nullable=False),
    Column("pushed", Text, nullable=False),
    Column("body", Content, nullable=False),
    Index("a2a_webhooks_by_chat", "chat_id"),
)

a2a_keys = Table(
    "a2a_keys", metadata, Column("id", Name, primary_key=True), Column("body", Content, nullable=False)
)
