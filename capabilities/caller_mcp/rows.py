"""Reading and writing a caller's MCP servers and logins. The owner "" stands for chats with no caller."""

import time

from sqlalchemy import Connection, delete, select, update

from ...protocol.wire import Wire
from ...store.sql.upserts import Upsert
from .tables import mcp_logins, mcp_servers

_ADD_SERVER = Upsert(mcp_servers, replace=False)
_ADD_LOGIN = Upsert(mcp_logins, replace=False)


class Saved(Wire):
    name: str
    url: str
    bearer: str | None = None
    enabled: bool = True


def servers(connection: Connection, owner: str) -> dict[str, Saved]:
    """In the order of their names."""
    found = map(Saved.model_validate, connection.scalars(select(mcp_servers.c.body).filter_by(owner=owner)))
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}


def add(connection: Connection, owner: str, server: Saved) -> bool:
    """False if the name is taken."""
    return bool(_ADD_SERVER(connection, {"owner": owner, "name": server.name, "body": server.wire()}))


def change(connection: Connection, owner: str, server: Saved) -> None:
    connection.execute(
        update(mcp_servers).filter_by(owner=owner, name=server.name).values(body=server.wire())
    )


def remove(connection: Connection, owner: str, name: str) -> None:
    connection.execute(delete(mcp_servers).filter_by(owner=owner, name=name))


def login(connection: Connection, key: str) -> str | None:
    is_live = mcp_logins.c.expires_at.is_(None) | (mcp_logins.c.expires_at > time.time())
    return connection.scalar(select(mcp_logins.c.value).filter_by(key=key).where(is_live))


def swap_login(
    connection: Connection, owner: str, key: str, expected: str | None, value: str | None, seconds: int | None
) -> bool:
    """Only if it still has the expected value. So of two workers that refresh a token, one wins."""
    now = time.time()
    connection.execute(delete(mcp_logins).where(mcp_logins.c.expires_at <= now))
    new = {"digest": value, "value": value, "expires_at": None if seconds is None else now + seconds}
    if expected is None:
        return bool(_ADD_LOGIN(connection, {"key": key, "owner": owner} | new))
    statement = delete(mcp_logins) if value is None else update(mcp_logins).values(new)
    return bool(connection.execute(statement.filter_by(key=key, digest=expected)).rowcount)
