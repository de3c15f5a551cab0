"""Fences for runs, attention, the ledger, acts, bulk actions, indexes of chats, a turn's past, files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_ledger()
    _add_bulk_actions()
    op.add_column("chats", sa.Column("run", sa.Text(), nullable=True))
    op.add_column("chats", sa.Column("run_at", sa.Double(), nullable=True))
    op.add_column("work", sa.Column("places", sa.JSON(), nullable=True))
    op.add_column("chats", sa.Column("branch", sa.Integer(), nullable=True))
    op.add_column("work", sa.Column("edit", sa.Text(), nullable=True))
    op.add_column("a2a_tasks", sa.Column("turn", sa.BigInteger(), nullable=True))
    op.create_table("ahead", sa.Column("chat_id", sa.Text(), primary_key=True))
    op.create_table(
        "settlements",
        sa.Column("chat_id", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "acts",
        sa.Column("chat_id", sa.Text(), primary_key=True),
        sa.Column("cursor", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double[float](), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    _add_attention()
    _add_finding()
    _add_caller_mcp()
    op.add_column("turns", sa.Column("settings", sa.Text(), nullable=True))
    op.add_column("turns", sa.Column("lead", sa.Text(), nullable=True))
    op.create_table(
        "skill_changes",
        sa.Column("owner", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double[float](), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("skill", sa.Text(), nullable=False),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("turn", sa.BigInteger(), nullable=False),
    )
    _add_files()


def _add_files() -> None:
    op.add_column("chats", sa.Column("folder", sa.Text(), nullable=True))
    op.add_column("turns", sa.Column("folder", sa.Text(), nullable=True))
    op.create_table(
        "file_parts",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "file_holds",
        sa.Column("chat_id", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("readable", sa.Boolean(), nullable=False),
    )
    op.create_index("file_holds_by_file", "file_holds", ["id"])
    op.create_table(
        "folders",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("chat_id", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("room", sa.Integer(), nullable=False),
        sa.Column("changes", sa.Text(), nullable=False),
    )
    op.create_index("folders_by_chat", "folders", ["chat_id"])


def _add_attention() -> None:
    op.add_column("chats", sa.Column("attention", sa.Text(), nullable=True))
    for name in ("wakes_at", "longest_call", "stuck_at"):
        op.add_column("chats", sa.Column(name, sa.Double(), nullable=True))
    op.create_index("chats_by_stuck_at", "chats", ["stuck_at"])
    op.add_column("notices", sa.Column("hook", sa.Text(), nullable=True))
    op.create_table(
        "attention",
        sa.Column("chat_id", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("since", sa.Double[float](), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("on_parent", sa.Boolean(), nullable=False),
    )
    op.create_index("attention_by_kind", "attention", ["kind", "on_parent", "since"])
    op.create_index("attention_by_age", "attention", ["since"])


def _add_finding() -> None:
    op.add_column("chats", sa.Column("needs", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("chats", sa.Column("catalogued", sa.BigInteger(), nullable=False, server_default="-1"))
    op.add_column("chats", sa.Column("caller", sa.Text(), nullable=True))
    for name, columns, condition in (
        ("chats_by_activity", ["updated_at"], None),
        ("chats_by_owner_activity", ["owner", "updated_at"], None),
        ("chats_by_state", ["state", "created_at"], "parent IS NULL"),
        ("chats_by_state_activity", ["state", "updated_at"], "parent IS NULL"),
        ("chats_by_agent", ["agent", "created_at"], "parent IS NULL"),
        ("chats_by_agent_activity", ["agent", "updated_at"], "parent IS NULL"),
        ("chats_in_need", ["created_at", "needs"], "needs > 0"),
        ("chats_in_need_activity", ["updated_at", "needs"], "needs > 0"),
        ("chats_by_wake", ["wakes_at"], "wakes_at IS NOT NULL"),
        ("chats_to_catalog", ["updated_at"], "catalogued < appended"),
    ):
        where = None if condition is None else sa.text(condition)
        op.create_index(name, "chats", columns, sqlite_where=where, postgresql_where=where)
    op.add_column("deleted", sa.Column("created_at", sa.Double(), nullable=True))
    op.add_column("deleted", sa.Column("owner", sa.Text(), nullable=True))
    op.add_column("deleted", sa.Column("run", sa.Text(), nullable=True))
    op.add_column("turns", sa.Column("at", sa.Double(), nullable=True))
    op.add_column("turns", sa.Column("agent", sa.Text(), nullable=True))
    op.add_column("turns", sa.Column("failed", sa.Boolean(), nullable=True))
    op.create_index("turns_by_time", "turns", ["at", "agent", "failed"])


def _add_caller_mcp() -> None:
    op.create_table(
        "mcp_servers",
        sa.Column("owner", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "mcp_logins",
        sa.Column("key", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("owner", "digest", "value")),
        sa.Column("expires_at", sa.Double[float](), nullable=True),
    )
    op.create_index("mcp_logins_by_owner", "mcp_logins", ["owner"])
    op.create_index("mcp_logins_by_expiry", "mcp_logins", ["expires_at"])


def _add_bulk_actions() -> None:
    op.create_table(
        "bulk_actions",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("total", "done", "dropped")),
        sa.Column("created_at", sa.Double[float](), nullable=False),
    )
    op.create_table(
        "bulk_chats",
        sa.Column("bulk_id", sa.Text(), primary_key=True),
        sa.Column("chat_id", sa.Text(), primary_key=True),
        sa.Column("error", sa.Text(), nullable=True),
    )
    op.create_index("bulk_chats_by_chat", "bulk_chats", ["chat_id"])


def _add_ledger() -> None:
    op.create_table(
        "ledger",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double[float](), nullable=False),
        sa.Column("chat", sa.Text(), nullable=True),
        sa.Column("root", sa.Text(), nullable=True),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("caller", sa.Text(), nullable=True),
        sa.Column("turn", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cache_read_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cache_write_tokens", sa.BigInteger(), nullable=False),
        sa.Column("nanodollars", sa.BigInteger(), nullable=True),
    )
    op.create_index("ledger_by_root", "ledger", ["root", "at"])
    op.create_index("ledger_by_owner", "ledger", ["owner", "at"])
    op.create_index("ledger_by_time", "ledger", ["at"])
