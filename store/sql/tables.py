"""The schema. Whatever a user, model or tool wrote is `Content` or `Bytes`; the rest is ids and counts."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, text
from sqlalchemy.dialects.postgresql import TSVECTOR

from .columns import Bytes, Content, Hashed, Name

REMAINS = "remains"
"""The `state` of a row of `chats` that only holds what the forks of a deleted chat inherited."""

metadata = MetaData()


def _partial(name: str, *columns: str, where: str) -> Index:
    """A query uses it only if it has this condition, with no parameter in it."""
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


store = Table(
    "store", metadata, Column("id", Text, primary_key=True), Column("hash_key", Content, nullable=False)
)

chats = Table(
    "chats",
    metadata,
    Column("id", Name, primary_key=True),
    Column("life", Text, nullable=False),  # Changes each time that the chat is started again.
    Column("run", Text),  # The newest run of its workflow that has written,
    Column("run_at", Double[float]()),  # and when that run was last known to be alive.
    Column("opened", Content),
    Column("agent", Name),
    Column("owner", Hashed),
    Column("caller", Content),  # Its `id` and `name`. Null if 0.1.0 opened the chat.
    Column("parent", Name),
    Column("source", Name),  # For a fork, the chat that wrote the entry at which it began.
    Column("root", Name, nullable=False),
    Column("settings", Content, nullable=False),
    Column("head", Text),
    Column("branch", Integer),  # That of its head. Null from a rewind until the next turn.
    Column("folder", Text),  # Its row of `folders`. Null for an empty one.
    Column("turns", BigInteger, nullable=False),
    Column("usage", Content),
    Column("state", Text, nullable=False),
    Column("state_at", Double[float](), nullable=False),
    Column("attention", Text),  # A digest of its rows of `attention`. Null if it has never had any.
    Column("needs", Integer, nullable=False, server_default="0"),  # A bit for each kind among those rows.
    Column("wakes_at", Double[float]()),  # When time alone next begins a turn.
    Column("longest_call", Double[float]()),  # The longest timeout of its last step's calls, if known.
    Column("stuck_at", Double[float]()),  # When it counts as stuck, unless it writes again.
    Column("cursor", BigInteger, nullable=False),
    Column("first_cursor", BigInteger, nullable=False),  # Above 0 if a chat of this id was deleted.
    Column("pruned", BigInteger, nullable=False),  # Events up to this cursor are gone.
    Column("appended", BigInteger, nullable=False),  # How many entries it has written,
    Column("indexed", BigInteger, nullable=False),  # and how many of them search has seen.
    Column("index_era", Text, nullable=False),  # Changes when its search index is cleared.
    Column("catalogued", BigInteger, nullable=False, server_default="-1"),  # As `indexed`. At -1, not its id.
    Column("max_tokens", BigInteger),
    Column("tree_tokens", BigInteger, nullable=False),
    Column("delegations", Integer, nullable=False),
    Column("created_at", Double[float](), nullable=False),
    Column("updated_at", Double[float](), nullable=False),
    Index("chats_by_owner", "owner", "created_at"),
    Index("chats_by_age", "created_at"),
    Index("chats_by_root", "root"),
    Index("chats_by_source", "source"),
    Index("chats_by_stuck_at", "stuck_at"),
    Index("chats_by_activity", "updated_at"),
    Index("chats_by_owner_activity", "owner", "updated_at"),
    _partial("chats_by_state", "state", "created_at", where="parent IS NULL"),
    _partial("chats_by_state_activity", "state", "updated_at", where="parent IS NULL"),
    _partial("chats_by_agent", "agent", "created_at", where="parent IS NULL"),
    _partial("chats_by_agent_activity", "agent", "updated_at", where="parent IS NULL"),
    _partial("chats_in_need", "created_at", "needs", where="needs > 0"),
    _partial("chats_in_need_activity", "updated_at", "needs", where="needs > 0"),
    _partial("chats_by_wake", "wakes_at", where="wakes_at IS NOT NULL"),
    _partial("chats_to_catalog", "updated_at", where="catalogued < appended"),
)

attention = Table(
    "attention",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("since", Double[float](), nullable=False),
    Column("body", Content, nullable=False),
    Column("on_parent", Boolean, nullable=False),  # The chat's parent shows it too.
    Index("attention_by_kind", "kind", "on_parent", "since"),
    Index("attention_by_age", "since"),
)

deleted = Table(
    "deleted",
    metadata,
    Column("id", Hashed, primary_key=True),
    Column("cursor", BigInteger, nullable=False),
    Column("created_at", Double[float]()),  # So that a listing can page on from it.
    Column("owner", Text),  # As `chats` stored it. By this and its last run, an erasure finds its histories.
    Column("run", Text),
)

# The chats that a worker has found to be ahead of this store.
ahead = Table("ahead", metadata, Column("chat_id", Name, primary_key=True))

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
    Column("at", Double[float]()),  # When it ended. These five are null if 0.1.0 ran it.
    Column("settings", Content),
    Column("lead", Text),  # The entry of the prompt that began it.
    Column("agent", Name),
    Column("failed", Boolean),
    Column("folder", Text),  # The chat's, as the turn left it.
    Index("turns_by_time", "at", "agent", "failed"),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("prompt_id", Name, primary_key=True),
    Column("turn", BigInteger, nullable=False),
    Column("reply", Content, nullable=False),
)

settlements = Table(
    "settlements",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("id", Name, primary_key=True),  # Of an approval's call, or of a question.
    Column("body", Content, nullable=False),  # The event that asked for it, and then the one that settled it.
)

acts = Table(
    "acts",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),  # Of the event that told of it.
    Column("at", Double[float](), nullable=False),
    Column("body", Content, nullable=False),
)

work = Table(
    "work",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("run", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("starts", Integer, nullable=False),
    Column("step_at", Double[float]()),  # When a step ended. Only a retry needs its row after that.
    Column("progress", Content),
    Column("result", Content),
    Column("content", Content),
    Column("edit", Text),  # The blob of the arguments that an approver gave the call.
    Column("places", JSON(none_as_null=True)),  # Where in the transcript the content has gone.
)

blobs = Table(
    "blobs",
    metadata,
    Column("id", Hashed, primary_key=True),
    Column("chat_id", Name, primary_key=True),
    Column("body", Content),
    Index("blobs_by_chat", "chat_id"),
)

# A file's bytes, by their SHA-256, once for all the chats that hold it.
file_parts = Table(
    "file_parts",
    metadata,
    Column("id", Hashed, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", Bytes, nullable=False),
)

file_holds = Table(
    "file_holds",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("id", Hashed, primary_key=True),
    # False while the file is only in a prompt that no gate has let in.
    Column("readable", Boolean, nullable=False),
    Index("file_holds_by_file", "id"),
)

# Each version of a chat's folder, as its changes to its parent. One with no parent lists the whole folder.
folders = Table(
    "folders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Name, nullable=False),
    Column("parent", Text),
    Column("room", Integer, nullable=False),  # How many changes may follow before a version is whole again.
    Column("changes", Content, nullable=False),
    Index("folders_by_chat", "chat_id"),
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

deliveries = Table(
    "notices",
    metadata,
    Column("chat_id", Name, primary_key=True),
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("hook", Text),  # Null if 0.1.0 wrote the row.
    Column("body", Content, nullable=False),
)

# It has no `chat_id`, since its rows outlive their chat. They then lose `chat` and `root`.
ledger = Table(
    "ledger",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double[float](), nullable=False),
    Column("chat", Name),
    Column("root", Name),
    Column("agent", Name, nullable=False),
    Column("owner", Hashed),
    Column("caller", Content),
    Column("turn", BigInteger, nullable=False),
    Column("model", Name, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("answered", Boolean, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cache_read_tokens", BigInteger, nullable=False),
    Column("cache_write_tokens", BigInteger, nullable=False),
    Column("nanodollars", BigInteger),  # Null if the price is not known.
    Index("ledger_by_root", "root", "at"),
    Index("ledger_by_owner", "owner", "at"),
    Index("ledger_by_time", "at"),
)

skill_state = Table(
    "skill_state",
    metadata,
    Column("owner", Hashed, primary_key=True),
    Column("skill", Text, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("value", Content),
)

# What each recent change to `skill_state` replaced: old values by key, with null for a key that was new.
skill_changes = Table(
    "skill_changes",
    metadata,
    Column("owner", Hashed, primary_key=True),
    Column("at", Double[float](), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("skill", Text, nullable=False),
    Column("before", Content, nullable=False),
    Column("turn", BigInteger, nullable=False),  # Of the chat that made the change.
)
