"""Group commit for SQLite: commit on the event loop, and resolve once a thread has synced the WAL.

A short transaction takes less time than waking a thread, where each statement would also contend
with the streams for the GIL. Only the disk is slow. One sync covers all earlier commits, and is the
same call that `synchronous=FULL` would make.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

logger = logging.getLogger(__name__)
type _PendingCommits = list[tuple[asyncio.Future[Any], Any]]

_COMMITS_PER_CHECKPOINT = 100


class SqliteWriter:
    def __init__(
        self, database_path: Path, checkpoint: Callable[[], object], error_class: type[Exception]
    ) -> None:
        """`checkpoint` checkpoints the WAL. `error_class` is raised if the disk fails."""
        self._wal_path = Path(f"{database_path.resolve()}-wal")
        self._has_disk_failed = False
        self._wal_file: BinaryIO | None = None
        self._checkpoint = checkpoint
        self._error_class = error_class
        self._disk_executor = ThreadPoolExecutor(1, "database")
        self._unsynced: _PendingCommits = []
        self._syncing: _PendingCommits = []
        self._deferred: list[Callable[[], None]] | None = None
        """Callbacks deferred while a long transaction is running."""
        self._commit_count = 0

    def commit_on_loop[T](self, transaction: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._run_or_defer(partial(self._run_transaction, transaction, future))
        return future

    def commit_on_thread[T](self, transaction: Callable[[], T]) -> asyncio.Future[T]:
        """Run `transaction` on the disk thread, whose connection syncs on commit."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._run_or_defer(partial(self._start_long_transaction, transaction, future))
        return future

    async def wait_for_sync(self) -> None:
        """Wait until all commits so far are on disk."""
        self._check_disk()
        if pending_commits := self._unsynced or self._syncing:
            pending_commits.append(
                (sync_future := asyncio.get_running_loop().create_future(), None)
            )
            await sync_future

    def close(self) -> None:
        self._disk_executor.shutdown()
        if self._wal_file:
            self._wal_file.close()

    def _run_or_defer(self, callback: Callable[[], None]) -> None:
        if self._deferred is None:
            callback()
        else:
            self._deferred.append(callback)

    def _run_transaction[T](self, transaction: Callable[[], T], future: asyncio.Future[T]) -> None:
        if future.cancelled():
            return
        try:
            self._check_disk()
            self._unsynced.append((future, transaction()))
        except Exception as error:
            future.set_exception(error)
            return
        if not self._syncing:
            self._start_sync()
        self._commit_count += 1
        if self._commit_count % _COMMITS_PER_CHECKPOINT == 0:
            # `Database.run` logs a failure, and the next checkpoint covers the same pages.
            self.commit_on_thread(self._checkpoint).add_done_callback(
                lambda completed_future: completed_future.exception()
            )

    def _start_sync(self) -> None:
        self._syncing, self._unsynced = self._unsynced, []
        sync_future = asyncio.get_running_loop().run_in_executor(
            self._disk_executor, self._sync_wal
        )
        sync_future.add_done_callback(self._finish_sync)
        time.sleep(0)  # Release the GIL, so the thread starts before the loop is idle.

    def _sync_wal(self) -> None:
        try:
            # SQLite keeps the same WAL file while any connection is open.
            self._wal_file = self._wal_file or self._wal_path.open("rb+", buffering=0)
            getattr(os, "fdatasync", os.fsync)(self._wal_file.fileno())
        except OSError as error:
            # A later sync could succeed although these pages are lost, so the failure is permanent.
            self._has_disk_failed = True
            logger.critical("The disk failed. Nothing more is stored until a restart: %s", error)
        self._check_disk()

    def _check_disk(self) -> None:
        if self._has_disk_failed:
            raise self._error_class

    def _finish_sync(self, completed_future: asyncio.Future[None]) -> None:
        synced_commits, self._syncing = self._syncing, []
        for future, result in synced_commits:
            _resolve_future(future, result, completed_future.exception())
        if self._unsynced:
            self._start_sync()

    def _start_long_transaction[T](
        self, transaction: Callable[[], T], future: asyncio.Future[T]
    ) -> None:
        def resume_deferred(completed_future: asyncio.Future[T]) -> None:
            _resolve_future(
                future,
                None if completed_future.exception() else completed_future.result(),
                completed_future.exception(),
            )
            deferred, self._deferred = self._deferred or [], None
            for callback in deferred:
                self._run_or_defer(callback)

        self._deferred = []
        thread_future = asyncio.get_running_loop().run_in_executor(self._disk_executor, transaction)
        thread_future.add_done_callback(resume_deferred)


def _resolve_future(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
