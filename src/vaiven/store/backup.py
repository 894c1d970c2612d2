"""Backup and restore. A backup is a regular data directory, whatever the source storage."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time

from filelock import FileLock, Timeout
from sqlalchemy import Connection, MetaData, delete, select

from vaiven.core.errors import SettingsError
from vaiven.core.records import FileRecord, KeyRecord, generate_id
from vaiven.core.settings.server import StorageSettings
from vaiven.store import files, keys, tables
from vaiven.store.blobs import BlobStore, LocalBlobStore
from vaiven.store.database import DATABASE_FILE, Database, upsert
from vaiven.store.store import Store, open_blob_store, open_database

_LOCAL_STORAGE = StorageSettings()
_EXCLUDED_TABLES = ("alembic_version", "leases", "counters")
_BATCH_SIZE = 500
_INCOMPLETE_SUFFIX = ".vaiven-incomplete"
_LOCK_FILE = "backup.lock"


@dataclass(frozen=True, slots=True)
class RestoreResult:
    missing_files: list[str]
    active_keys: list[KeyRecord]
    """Valid again, even those that were revoked after the backup was taken."""


async def create_backup(settings: StorageSettings, data_directory: Path, target: Path) -> list[str]:
    """Snapshot the live storage into `target`, and return the keys of missing files."""
    if target.exists():
        raise SettingsError(f"{target} already exists; name a new directory for the backup")
    if not (settings.database or (data_directory / DATABASE_FILE).exists()):
        raise SettingsError(
            f"there is nothing to back up in {data_directory}; name the directory with --data"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_backups(target.parent)
    with _create_staging_directory(target) as scratch_directory:
        partial_directory, missing_keys = scratch_directory / "data", []
        with (
            closing(open_database(settings, data_directory)) as source,
            closing(open_database(_LOCAL_STORAGE, partial_directory)) as target_database,
        ):
            _copy_rows(source, target_database)  # In this thread, so that a signal interrupts it.
            blobs = open_blob_store(settings, data_directory, scratch_directory)
            for file in await _copy_files(
                target_database,
                blobs,
                LocalBlobStore(partial_directory / "files"),
                scratch_directory,
            ):
                # A file deleted after the snapshot is not reported as missing.
                if source.run(files.find_files, file.conversation, [file.id]):
                    missing_keys.append(file.key)
        partial_directory.rename(target)
    return missing_keys


async def restore_backup(
    backup_directory: Path, settings: StorageSettings, data_directory: Path
) -> RestoreResult:
    """Restore `backup` into storage that has no conversations."""
    if not (backup_directory / DATABASE_FILE).is_file():
        raise SettingsError(
            f"{backup_directory} is not a backup or a data directory: it has no {DATABASE_FILE}"
        )
    with closing(Store(settings, data_directory, time)) as store:
        if store.database.run(
            lambda connection: connection.scalar(select(tables.conversations.c.id).limit(1))
        ):
            raise SettingsError("this storage already has conversations; restore into an empty one")
        # Migrate a copy, so that a backup with an older schema is not modified.
        for database_file in backup_directory.glob(f"{DATABASE_FILE}*"):
            shutil.copyfile(database_file, store.scratch_directory / database_file.name)
        with closing(open_database(_LOCAL_STORAGE, store.scratch_directory)) as source:
            missing_files = await _copy_files(
                source,
                LocalBlobStore(backup_directory / "files"),
                store.blobs,
                store.scratch_directory,
            )
            await asyncio.to_thread(_copy_rows, source, store.database)
            restored_ids = {key.id for key in source.run(keys.list_keys)}
            active_keys = [
                key
                for key in store.database.run(keys.list_keys)
                if key.id in restored_ids and key.revoked_at is None
            ]
        shutil.rmtree(store.scratch_directory)
    return RestoreResult([file.key for file in missing_files], active_keys)


@contextmanager
def _create_staging_directory(target: Path) -> Iterator[Path]:
    """Create a visible directory: SIGKILL or a power failure leaves users' data in it."""
    directory = target.with_name(target.name + _INCOMPLETE_SUFFIX)
    try:
        directory.mkdir(mode=0o700)
    except FileExistsError:
        raise SettingsError(f"another backup to {target} is running in {directory}") from None
    try:
        with FileLock(directory / _LOCK_FILE):
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _remove_abandoned_backups(parent: Path) -> None:
    for directory in parent.glob(f"*{_INCOMPLETE_SUFFIX}/"):
        # A running backup holds the lock. Another user's directory may be inaccessible.
        with suppress(Timeout, OSError):
            with FileLock(directory / _LOCK_FILE, blocking=False):
                pass
            shutil.rmtree(directory)


def _copy_rows(source: Database, target: Database) -> None:
    """Copy all rows atomically. Tables are reflected, so values are not decoded."""

    def copy_tables(target_connection: Connection, source_connection: Connection) -> None:
        source.begin_long_transaction(source_connection, snapshot=True)
        target.begin_long_transaction(target_connection)
        source_metadata, target_metadata = MetaData(), MetaData()
        source_metadata.reflect(source_connection)
        target_metadata.reflect(target_connection)
        # Keep the backup's tokens and URLs valid.
        target_connection.execute(delete(tables.secrets))
        for replaced_table in (tables.agents, tables.token_generations):
            target_connection.execute(delete(replaced_table))
        for table in source_metadata.sorted_tables:
            if table.name in target_metadata.tables and table.name not in _EXCLUDED_TABLES:
                rows = source_connection.execute(
                    select(table).execution_options(yield_per=_BATCH_SIZE)
                )
                # A row that `target` already has is kept, so a key that it revoked stays revoked.
                query = upsert(target_connection, target_metadata.tables[table.name])
                for batch in rows.mappings().partitions():
                    target_connection.execute(
                        query.on_conflict_do_nothing(), list(map(dict, batch))
                    )

    source.run(lambda source_connection: target.run(copy_tables, source_connection))


async def _copy_files(
    database: Database, source: BlobStore, target: BlobStore, scratch_directory: Path
) -> list[FileRecord]:
    missing_files, last_key = [], ""
    while batch := database.run(files.list_files_after, last_key, _BATCH_SIZE):
        for file in batch:
            try:
                for key in [
                    file.key,
                    *([file.get_text_key(file.reading.reader)] if file.reading else []),
                ]:
                    temporary_path = scratch_directory / generate_id()
                    await asyncio.to_thread(
                        shutil.copyfile, await source.get_path(key), temporary_path
                    )
                    await target.put_blob(key, temporary_path)
            except FileNotFoundError:
                missing_files.append(file)
        await asyncio.gather(source.evict_cache(0), target.evict_cache(0))
        last_key = batch[-1].key
    return missing_files
