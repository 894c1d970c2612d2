"""One server's database, blob store and event bus."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Connection, delete, insert

from vaiven import metrics
from vaiven.core.errors import SettingsError, StorageUnavailable
from vaiven.core.records import ConversationRecord, generate_id
from vaiven.core.settings.server import StorageSettings
from vaiven.retry import run_with_retries
from vaiven.store import conversations, keys, schema, tables
from vaiven.store.blobs import BlobStore, LocalBlobStore
from vaiven.store.bus import Bus, ResyncRequired, TransactionCommitted
from vaiven.store.database import Database
from vaiven.store.transaction import ConversationTransaction
from vaiven.tasks import await_shielded, log_failure

_MIN_FREE_BYTES = 16 * 2**20
_PROBE_CHARACTERS = 2**18


def open_database(settings: StorageSettings, data_directory: Path) -> Database:
    """Open and migrate the database. Safe to call while a server is running."""
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(
            f"cannot use the data directory {data_directory}: {error.strerror}"
        ) from error
    with _require_cluster_extra():
        database = Database(settings, data_directory)
    schema.prepare_schema(database)
    return database


def open_blob_store(
    settings: StorageSettings, data_directory: Path, scratch_directory: Path
) -> BlobStore:
    if settings.files is None:
        return LocalBlobStore(data_directory / "files")
    with _require_cluster_extra():
        from vaiven.store.s3 import S3BlobStore
    return S3BlobStore(settings, scratch_directory)


def _open_bus(settings: StorageSettings, database: Database, node: str) -> Bus:
    if settings.events is None:
        return Bus()
    with _require_cluster_extra():
        from vaiven.store.redis_bus import RedisBus
    return RedisBus(settings, database.run(keys.get_or_create_secret, "cluster"), node)


@contextmanager
def _require_cluster_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SettingsError(
            f"storage: {error.name} is missing; install the `cluster` extra"
        ) from error


class Store:
    def __init__(
        self, settings: StorageSettings, data_directory: Path, clock: Callable[[], float]
    ) -> None:
        """Open the storage. Blocks while the database migrates."""
        self.node = generate_id()
        self.clock = clock
        self.database = open_database(settings, data_directory)
        self._lock = FileLock(data_directory / "server.lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            self.database.close()
            raise SettingsError(
                f"another Vaivén is using the data directory {data_directory}: stop it, or choose "
                "another"
            ) from None
        self.scratch_directory = data_directory / "scratch"
        shutil.rmtree(self.scratch_directory, ignore_errors=True)
        self.scratch_directory.mkdir()
        try:
            self.blobs = open_blob_store(settings, data_directory, self.scratch_directory)
            self.bus = _open_bus(settings, self.database, self.node)
        except SettingsError:
            self.close()
            raise
        self.on_commit: Callable[[ConversationRecord], None] = lambda record: None

    async def run_transaction[T](
        self,
        conversation_id: str,
        edit: Callable[[ConversationTransaction], T],
        new_record: ConversationRecord | None = None,
    ) -> T:
        """Run `edit` in a transaction. `on_commit` fires at once; subscribers wait for the sync.

        `new_record` is inserted in the same transaction, if the conversation is new.
        """
        future = self.database.write(
            self._execute_transaction,
            conversation_id,
            edit,
            new_record,
            on_commit=self._notify_commit,
        )
        # Use a callback, so that the commit is published even if the caller is cancelled.
        future.add_done_callback(self._publish_commit)
        result: T = (await await_shielded(future))[0]
        return result

    async def delete_conversation(self, conversation_id: str) -> None:
        """Delete the conversation. Raise `StorageUnavailable` only if nothing was deleted."""
        await self.database.run_deletion(conversations.delete_conversation, conversation_id)
        self.bus.publish(conversation_id, ResyncRequired())
        try:
            await self.delete_blobs(conversation_id)
        except (OSError, StorageUnavailable) as error:
            log_failure(f"The next sweep will delete the files of {conversation_id}", error)

    async def delete_blobs(self, conversation_id: str) -> None:
        """Complete the deletion of a conversation whose rows are already deleted."""
        await self.blobs.delete_blobs(conversation_id)
        await self.database.write(conversations.complete_deletion, conversation_id)

    async def check_writable(self) -> None:
        """Raise `StorageUnavailable` if a message or an upload could not be stored now."""
        if shutil.disk_usage(self.scratch_directory).free < _MIN_FREE_BYTES:
            raise StorageUnavailable
        if self.database.has_failed:
            await self.database.write(_write_probe_row)
            self.database.has_failed = False
        await self.database.read(keys.get_active_key_agent, "")
        await self.database.wait_until_durable()

    def close(self) -> None:
        self.database.close()
        self._lock.release()

    def _execute_transaction[T](
        self,
        connection: Connection,
        conversation_id: str,
        edit: Callable[[ConversationTransaction], T],
        new_record: ConversationRecord | None,
    ) -> tuple[T, ConversationTransaction | None]:
        if new_record:
            conversations.insert_conversation(connection, new_record)
        transaction = ConversationTransaction(
            connection,
            new_record or conversations.lock_conversation(connection, conversation_id),
            self.clock(),
        )
        result = edit(transaction)
        return result, transaction if transaction.save_changes(self.node) else None

    def _notify_commit(self, outcome: tuple[Any, ConversationTransaction | None]) -> None:
        if transaction := outcome[1]:
            self.on_commit(transaction.record)

    def _publish_commit(
        self, future: asyncio.Future[tuple[Any, ConversationTransaction | None]]
    ) -> None:
        if future.cancelled() or future.exception() or not (transaction := future.result()[1]):
            return
        record = transaction.record
        metrics.count_events(record.agent, transaction.events, transaction.original.state.opened)
        item = TransactionCommitted(
            record.version, record.last_event, record.node, transaction.events
        )
        self.bus.publish(record.id, item)


def _write_probe_row(connection: Connection) -> None:
    """Write a row as large as a long message: a small one may fit in a page's free space."""
    name = generate_id()
    connection.execute(insert(tables.secrets).values(name=name, value="0" * _PROBE_CHARACTERS))
    connection.execute(delete(tables.secrets).filter_by(name=name))


async def retry_on_storage_error[T](operation: Callable[[], Awaitable[T]]) -> T:
    """Retry `operation` after each `StorageUnavailable`, for work that no client will resend."""
    return await run_with_retries(operation, StorageUnavailable, lambda error, _: error.retry_after)
