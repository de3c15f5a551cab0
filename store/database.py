"""Connections and transactions, on threads so that the event loop never waits for the database."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from .errors import StoreError

T = TypeVar("T")

_READERS = 4
_POSTGRESQL_WRITERS = 8


class Database:
    def __init__(self, url: str, *, create: bool) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = self.url.set(query={}).render_as_string(hide_password=True)
        self.engine = _sqlite(self.url, create) if self.is_sqlite else _postgresql(self.url)
        # SQLite takes one writer at a time, and its own waiting is a sleep that wastes milliseconds.
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _POSTGRESQL_WRITERS, "wakeful-write")
        self._readers = ThreadPoolExecutor(_READERS, "wakeful-read")

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, query, False)

    async def write(self, change: Callable[[Connection], T]) -> T:
        """Run `change` in one transaction. Once begun it runs to its end, even if the caller is cancelled."""
        return await asyncio.get_running_loop().run_in_executor(self._writers, self._run, change, True)

    async def close(self) -> None:
        def wait_and_dispose() -> None:
            self._writers.shutdown()
            self._readers.shutdown()
            self.engine.dispose()

        await asyncio.to_thread(wait_and_dispose)

    def _run(self, work: Callable[[Connection], T], writes: bool) -> T:
        try:
            with self.engine.connect() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = work(connection)
                connection.commit()
                return result
        except DBAPIError as error:
            if not isinstance(error, OperationalError | InterfaceError) and error.statement is not None:
                raise
            cause = " ".join(str(error.orig).split())
            raise StoreError(f"The store at {self.name} failed: {cause}. Check WAKEFUL_DB.") from None


def _parse(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise StoreError("WAKEFUL_DB is not a URL. Give sqlite:///path or postgresql://host/name.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreError(
            "WAKEFUL_DB must be a SQLite file (sqlite:///path) or PostgreSQL (postgresql://...)."
        )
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
    arguments = {"timeout": 20, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, pool_size=_READERS + 1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def _configure(connection: Any, _record: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        connection.execute("PRAGMA journal_mode=WAL")
        # A call's "started" must survive a power cut, or the call could run twice.
        connection.execute("PRAGMA synchronous=FULL")

    return engine


def _postgresql(url: URL) -> Engine:
    try:
        return create_engine(
            url,
            connect_args={"connect_timeout": 5},
            pool_size=_READERS + _POSTGRESQL_WRITERS,
            hide_parameters=True,
        )
    except ImportError:
        raise StoreError("PostgreSQL needs Wakeful's `postgres` extra. Install it.") from None
