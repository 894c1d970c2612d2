"""Worker pools that keep a model loaded, and model downloads."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Notice
from vaiven.environment import count_usable_cores
from vaiven.tasks import await_shielded
from vaiven.workers import WorkerPool

_MAX_THREADS = 4
_DOWNLOAD_TIMEOUT_SECONDS = 6 * 3600
_MAX_MEMORY_MB = 16_000
"""Only guards against a leak: the operator chooses the model, and its input is bounded."""


def get_thread_count() -> int:
    """Return the thread count for each model process."""
    return min(_MAX_THREADS, count_usable_cores())


class ModelWorkerPool:
    """A pool in which cancellation does not kill the worker, so its model stays loaded.

    The function can poll `call_service("abandoned")` to detect that its caller was cancelled.
    """

    def __init__(self, niceness: int, failure_notice: Notice) -> None:
        self.thread_count = get_thread_count()
        size = min(4, count_usable_cores() // self.thread_count)
        self._pool = WorkerPool(
            size, memory_mb=_MAX_MEMORY_MB, niceness=niceness, idle_seconds=None
        )
        self._semaphore = asyncio.Semaphore(size)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure_notice = failure_notice

    async def run[T](self, function: Callable[..., T], *args: Any, timeout_seconds: float) -> T:
        cancelled = asyncio.Event()
        await self._semaphore.acquire()
        services = {"abandoned": cancelled.is_set}
        job = self._pool.run(function, *args, timeout_seconds=timeout_seconds, services=services)
        task = asyncio.create_task(_convert_errors(job, self._failure_notice))
        self._tasks.add(task)
        task.add_done_callback(self._release_slot)
        try:
            return await await_shielded(task)
        finally:
            cancelled.set()

    def _release_slot(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._semaphore.release()

    async def close(self) -> None:
        await self._pool.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class ModelDownload[T]:
    """Downloads a model once for all callers, in a temporary process so its memory is freed."""

    def __init__(self, label: str, function: Callable[..., T], *args: Any) -> None:
        self._label = label
        self._job_args = function, *args
        self._task: asyncio.Task[T] | None = None
        self._progress: tuple[int, int] | None = None

    async def wait_for_result(self) -> T:
        if self._task is None or (self._task.done() and self._task.exception()):
            self._task = asyncio.create_task(self._run_download())
        return await await_shielded(self._task)

    def get_status_notice(self) -> Notice | None:
        if self._progress is None:
            return None
        done, total = (round(size / 2**20) for size in self._progress)
        return Notice("model_downloading", f"Downloading the {self._label}: {done} of {total} MB.")

    async def close(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])

    async def _run_download(self) -> T:
        pool = WorkerPool(1, memory_mb=_MAX_MEMORY_MB, niceness=5)
        failure_notice = Notice("model_unavailable", f"The {self._label} could not be prepared.")
        job = pool.run(
            *self._job_args,
            timeout_seconds=_DOWNLOAD_TIMEOUT_SECONDS,
            services={"progress": self._record_progress},
        )
        try:
            return await _convert_errors(job, failure_notice)
        finally:
            self._progress = None
            await pool.close()

    def _record_progress(self, done: int, total: int) -> None:
        if total >= 2**20:
            self._progress = done, total


async def _convert_errors[T](job: Awaitable[T], failure_notice: Notice) -> T:
    """Await `job`, converting errors to `ServiceError`: the user's input is not at fault."""
    try:
        return await job
    except ServiceError:
        raise
    except Exception as error:
        detail = f"{type(error).__name__}: {error}"
        retryable = isinstance(error, Refused)
        raise ServiceError(
            failure_notice.code, failure_notice.message, detail, retryable
        ) from error
