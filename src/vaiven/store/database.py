"""One `read` and `write` interface to SQLite or PostgreSQL.

Queries are synchronous functions of a connection. That is cheaper than SQLAlchemy's asyncio layer,
and a transaction can never stay open across an `await`.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Table, event, make_url, text
from sqlalchemy import Connection as Connection  # Query functions outside `store` take one.
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from vaiven.core.errors import StorageUnavailable
from vaiven.core.settings.server import StorageSettings
from vaiven.environment import read_secret
from vaiven.store.sqlite_writer import SqliteWriter

logger = logging.getLogger(__name__)

DATABASE_FILE = "vaiven.db"

_POSTGRES_THREADS = 8
_MAX_PENDING_QUERIES = 10_000
_BUSY_TIMEOUT_SECONDS = 30
_MIGRATION_LOCK = 0x76616976
# A stalled server must not keep a conversation's row locked past its lease.
_POSTGRES_OPTIONS = "-c idle_in_transaction_session_timeout=3000 -c statement_timeout=30000"


class Database:
    def __init__(self, settings: StorageSettings, data_directory: Path) -> None:
        self.is_shared = settings.database is not None
        self.engine = (
            _create_postgres_engine(settings)
            if self.is_shared
            else _create_sqlite_engine(data_directory / DATABASE_FILE)
        )
        self._driver: Any = self.engine.dialect.loaded_dbapi
        self._query_executor = ThreadPoolExecutor(_POSTGRES_THREADS, "database")
        self._writer, self._writes_on_loop = None, False
        if not self.is_shared:
            checkpoint = partial(self.run, _checkpoint_wal, "PASSIVE")
            self._writer = SqliteWriter(
                data_directory / DATABASE_FILE, checkpoint, StorageUnavailable
            )
        self._scan_executor = ThreadPoolExecutor(2, "database-scan")
        self.pending_count = 0
        self.has_failed = False
        """A query raised `StorageUnavailable`, and no probe has succeeded since."""
        self._thread_local = threading.local()
        self._connections: list[Connection] = []

    def begin_long_transaction(self, connection: Connection, snapshot: bool = False) -> None:
        """Begin a transaction with no timeout: a read snapshot, or else an exclusive lock."""
        if not self.is_shared:
            connection.exec_driver_sql("BEGIN" if snapshot else "BEGIN IMMEDIATE")
            return
        if snapshot:
            connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SET LOCAL statement_timeout = 0"))
        if not snapshot:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))

    def write[T](
        self, query: Callable[..., T], *arguments: Any, on_commit: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        """Run `query(connection, *arguments)` as one short transaction, durable on completion.

        `on_commit` is called once the commit is visible, which may be before it is durable.
        """
        if self.pending_count >= _MAX_PENDING_QUERIES:
            raise StorageUnavailable
        if self._writer:
            future = self._writer.commit_on_loop(
                partial(self._commit_on_loop, query, arguments, on_commit)
            )
        else:
            loop = asyncio.get_running_loop()
            future = loop.run_in_executor(self._query_executor, self.run, query, *arguments)
            if on_commit:
                future.add_done_callback(partial(_call_on_success, on_commit))
        self.pending_count += 1
        future.add_done_callback(self._decrement_pending)
        return future

    async def run_deletion(self, query: Callable[..., object], *arguments: Any) -> None:
        """Run a deletion of any size, then truncate SQLite's WAL, which would retain the rows."""
        if self._writer:
            await self._writer.commit_on_thread(partial(self.run, query, *arguments))
            with suppress(StorageUnavailable):  # Committed already; a sweep retries this.
                await self._writer.commit_on_thread(partial(self.run, _checkpoint_wal, "TRUNCATE"))
        else:
            await self.write(query, *arguments)

    async def wait_until_durable(self) -> None:
        """Wait until all commits are durable, so that a power failure cannot undo a sent event."""
        if self._writer:
            await self._writer.wait_for_sync()

    def _commit_on_loop[T](
        self,
        query: Callable[..., T],
        arguments: tuple[Any, ...],
        on_commit: Callable[[T], None] | None,
    ) -> T:
        if not self._writes_on_loop:
            self.run(_configure_deferred_sync)
            self._writes_on_loop = True
        result = self.run(query, *arguments)
        if on_commit:
            on_commit(result)
        return result

    def _decrement_pending(self, _: object) -> None:
        self.pending_count -= 1

    async def read[T](self, query: Callable[..., T], *arguments: Any) -> T:
        """Run a short, indexed query. On SQLite it runs inline: waking a thread takes longer."""
        return (
            await self.write(query, *arguments) if self.is_shared else self.run(query, *arguments)
        )

    async def scan[T](self, query: Callable[..., T], *arguments: Any) -> T:
        """Run a slow query, such as a search, without blocking the event loop or writes."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._scan_executor, self.run, query, *arguments)

    def run[T](self, query: Callable[..., T], *arguments: Any) -> T:
        try:
            connection = self._get_connection()
            with connection.begin():
                return query(connection, *arguments)
        except (DBAPIError, self._driver.Error) as error:
            cause = getattr(error, "orig", error)  # `PreparedStatement` raises driver errors.
            is_unavailable = isinstance(
                cause, self._driver.OperationalError | self._driver.InterfaceError
            )
            if not (is_unavailable or getattr(error, "connection_invalidated", False)):
                raise
            self.has_failed = True
            logger.error("The database is unavailable: %s", cause)
            raise StorageUnavailable from error

    def _get_connection(self) -> Connection:
        """Return the thread-local connection, which reconnects after a failure."""
        connection: Connection | None = getattr(self._thread_local, "connection", None)
        if connection is None:
            connection = self._thread_local.connection = self.engine.connect()
            self._connections.append(connection)
        return connection

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._query_executor.shutdown()
        self._scan_executor.shutdown()
        for connection in self._connections:
            connection.close()
        self.engine.dispose()


def upsert(connection: Connection, table: Table) -> Any:
    """Build an INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def _create_engine(url: URL, **connect_args: Any) -> sqlalchemy.Engine:
    # Parameters contain users' messages, so they are hidden from errors and logs.
    return sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, hide_parameters=True, connect_args=connect_args
    )


def _create_sqlite_engine(path: Path) -> sqlalchemy.Engine:
    engine = _create_engine(
        URL.create("sqlite", database=str(path)),
        check_same_thread=False,
        timeout=_BUSY_TIMEOUT_SECONDS,
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: object) -> None:
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _call_on_success[T](callback: Callable[[T], None], future: asyncio.Future[T]) -> None:
    if not (future.cancelled() or future.exception()):
        callback(future.result())


def _configure_deferred_sync(connection: Connection) -> None:
    for pragma in ("synchronous=NORMAL", "wal_autocheckpoint=0", "busy_timeout=2000"):
        connection.exec_driver_sql(f"PRAGMA {pragma}").close()


def _checkpoint_wal(connection: Connection, mode: str) -> None:
    """Checkpoint without blocking. The WAL is retained while a backup reads it."""
    try:
        connection.exec_driver_sql("PRAGMA busy_timeout=0")
        connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").all()
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_TIMEOUT_SECONDS * 1000}")


def _create_postgres_engine(settings: StorageSettings) -> sqlalchemy.Engine:
    url = make_url(str(settings.database)).set(drivername="postgresql+psycopg")
    if settings.database_password_env:
        url = url.set(password=read_secret(settings.database_password_env))
    return _create_engine(
        url, options=_POSTGRES_OPTIONS, connect_timeout=3, tcp_user_timeout=10_000
    )
