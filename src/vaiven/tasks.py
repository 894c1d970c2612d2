"""Background tasks that are protected from garbage collection and whose failures are logged."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Coroutine
from typing import Any

from vaiven.core.errors import Refused, ServiceError, StaleAttemptError

logger = logging.getLogger(__name__)


def log_failure(message: str, error: BaseException) -> None:
    """Log `error` without an unexpected exception's message, which may quote a user's text."""
    if isinstance(error, ServiceError):
        logger.warning("%s: %s", message, error)
    elif isinstance(error, Refused):
        logger.warning("%s: %s", message, error.code)
    else:
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("%s: %s\n%s", message, type(error).__name__, frames)


async def await_shielded[T](awaitable: Awaitable[T]) -> T:
    """Await `awaitable` without propagating cancellation to it.

    `asyncio.shield` would log a later exception's message, which may quote a user's text.
    """
    future = asyncio.ensure_future(awaitable)
    if not future.done():
        future.add_done_callback(retrieve_exception)
        await asyncio.wait([future])
    return future.result()


def retrieve_exception(future: asyncio.Future[Any]) -> None:
    """Retrieve the exception of `future`, so that asyncio does not log it as never retrieved."""
    if not future.cancelled():
        future.exception()


class BackgroundTasks:
    def __init__(self, logs_failures: bool = True) -> None:
        """Turn `logs_failures` off if a failure matters only to whoever awaits the task."""
        self._logs_failures = logs_failures
        self._running: set[asyncio.Task[Any]] = set()

    def start[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(coroutine)
        self._running.add(task)
        task.add_done_callback(self._handle_task_done)
        return task

    async def drain(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` for all tasks, including those started meanwhile."""
        deadline = asyncio.get_running_loop().time() + timeout_seconds
        while self._running and (remaining := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(self._running, timeout=remaining)

    async def cancel(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _handle_task_done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if self._logs_failures and error and not isinstance(error, StaleAttemptError):
            log_failure("A background task failed", error)
