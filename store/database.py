"""Connections and transactions, on threads so that the event loop never waits for the database."""

import asyncio
import selectors
import sqlite3
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, DisconnectionError, InterfaceError, OperationalError

from .columns import SECRETS, Secrets
from .errors import StoreError
from .keys import Keys

T = TypeVar("T")
# Unlike the default, neither needs a descriptor of its own.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_READERS = 4
_POSTGRESQL_WRITERS = 8
_BUSY_SECONDS = 20
STALL_SECONDS = 5
"""How long a process that has frozen inside a transaction keeps its locks on PostgreSQL."""

# Without these, a server that vanishes with no goodbye would hold a connection for a quarter of an hour.
POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "application_name": "wakeful",
    "client_encoding": "utf8",
}


class Database:
    def __init__(self, url: str, *, create: bool, keys: Keys | None, named: str) -> None:
        self._named = named
        self.url = _parse(url, named)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = self.url.set(query={}).render_as_string(hide_password=True)
        self.engine = _sqlite(self.url, create) if self.is_sqlite else _postgresql(self.url)
        SECRETS[self.engine.dialect] = Secrets(keys)
        self.on_commit: Callable[[dict[str, int]], None] = lambda _cursors: None
        # SQLite takes one writer at a time, and its own waiting is a sleep that wastes milliseconds.
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _POSTGRESQL_WRITERS, "wakeful-write")
        self._readers = ThreadPoolExecutor(_READERS, "wakeful-read")

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run `query` on one snapshot."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, query, None)

    async def write(self, change: Callable[[Connection], T]) -> T:
        """Run `change` in one transaction. Once begun it runs to its end, even if the caller is cancelled."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._writers, self._run, change, loop)

    async def close(self) -> None:
        def wait_and_dispose() -> None:
            self._writers.shutdown()
            self._readers.shutdown()
            self.engine.dispose()

        await asyncio.to_thread(wait_and_dispose)

    def read_now(self, query: Callable[[Connection], T]) -> T:
        """`read`, for a caller that is on a thread already."""
        return self._run(query, None)

    async def compact(self) -> None:
        """Rewrite a SQLite file, whose free pages and log still hold what was overwritten."""

        def vacuum() -> None:
            with self.explaining(), self.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

        if self.is_sqlite:
            await asyncio.get_running_loop().run_in_executor(self._writers, vacuum)

    def _run(self, work: Callable[[Connection], T], writer: asyncio.AbstractEventLoop | None) -> T:
        with self.explaining(), self.engine.connect() as connection:
            if not (self.is_sqlite or writer):
                connection.execution_options(isolation_level="REPEATABLE READ")
            # SQLAlchemy would not commit what it had not seen begin, and does not see prepared statements.
            connection.begin()
            if self.is_sqlite:
                run_on_driver(connection, "BEGIN IMMEDIATE" if writer else "BEGIN", [()])
            cursors = connection.info["cursors"] = dict[str, int]()
            result = work(connection)
            connection.commit()
            if writer and cursors:
                writer.call_soon_threadsafe(self.on_commit, cursors)
            return result

    @contextmanager
    def explaining(self) -> Generator[None]:
        """Turn an outage, unlike a bug of ours, into a `StoreError`."""
        try:
            yield
        except DBAPIError as error:
            outage = isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated
            if not outage and error.statement is not None and not _is_refusal(error.orig):
                raise
            cause = " ".join(str(error.orig).split())
            raise StoreError(f"The store at {self.name} failed: {cause}. Check {self._named}.") from None


def run_on_driver(connection: Connection, text: str, rows: list[Any]) -> Any:
    """The driver's cursor, after a statement that has run once for each row. It fails as `execute` would."""
    driver, dialect = connection.connection, connection.dialect
    try:
        cursor = driver.cursor()
        if len(rows) == 1:
            cursor.execute(text, rows[0])
        else:
            cursor.executemany(text, rows)
        return cursor
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, driver, None):
            connection.invalidate(error)
        raise DBAPIError.instance(
            text, None, error, dialect.loaded_dbapi.Error, connection_invalidated=lost, dialect=dialect
        ) from error


def allow_pauses(connection: Connection) -> None:
    """For a transaction that does slow work between its statements, and holds no chat's lock."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")


def _is_refusal(error: BaseException | None) -> bool:
    """No permission, or a read-only replica: a matter of settings, and no bug."""
    return getattr(error, "sqlstate", None) in ("42501", "25006")


def note_cursor(connection: Connection, chat_id: str, cursor: int) -> None:
    """Have subscribers told, if this transaction commits."""
    connection.info["cursors"][chat_id] = cursor


def _parse(text: str, named: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise StoreError(f"Give {named} as a URL: sqlite:///path or postgresql://host/name.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query=POSTGRESQL_DEFAULTS | dict(url.query))
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreError(f"Give {named} as a SQLite file (sqlite:///path) or PostgreSQL (postgresql://...).")
    return url.set(drivername="sqlite", database=str(Path(url.database or "").expanduser().resolve()))


def _sqlite(url: URL, create: bool) -> Engine:
    path = Path(url.database or "")
    if not create and not path.exists():
        raise StoreError(f"There is no store at {path}. Set WAKEFUL_DB to the one that the workers use.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"The store's folder cannot be made: {error}. Check WAKEFUL_DB.") from None
    # The driver's own BEGIN is switched off: it is never IMMEDIATE, and does not cover reads or DDL.
    arguments = {"timeout": _BUSY_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, pool_size=_READERS + 1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def _configure(connection: Any, _record: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        _switch_to_wal(connection)
        # A call's "started" must survive a power cut, or the call could run twice.
        connection.execute("PRAGMA synchronous=FULL")

    return engine


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite fails one of them without waiting."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgresql(url: URL) -> Engine:
    try:
        engine = create_engine(
            url,
            isolation_level="READ COMMITTED",
            pool_size=_READERS + _POSTGRESQL_WRITERS,
            hide_parameters=True,
        )
    except ImportError:
        raise StoreError("PostgreSQL needs Wakeful's `postgres` extra. Install it.") from None

    @event.listens_for(engine, "connect")
    def _configure(connection: Any, _record: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        connection.execute(f"SET idle_in_transaction_session_timeout = '{STALL_SECONDS}s'")
        connection.commit()

    @event.listens_for(engine, "checkout")
    def _check(connection: Any, _record: Any, _proxy: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        # An idle connection has something to read only if the server has hung up. A ping would cost a trip.
        with _Selector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            if selector.select(0):
                raise DisconnectionError

    return engine
