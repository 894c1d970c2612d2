"""Runs one task per key (a chat or conversation id) that has pending work in the database."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from vaiven.core.errors import StorageUnavailable
from vaiven.tasks import BackgroundTasks, log_failure

_RETRY_DELAY_SECONDS = 5


async def wait_for_wakeup(wakeup: asyncio.Event, timeout_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await wakeup.wait()
    wakeup.clear()


class KeyedTaskRunner:
    def __init__(
        self,
        list_pending_keys: Callable[[], Awaitable[list[str]]],
        process_key: Callable[[str], Awaitable[None]],
    ) -> None:
        """`list_pending_keys` returns the keys with work; `process_key` does all of one key's."""
        self.wakeup = asyncio.Event()
        self._list_pending_keys = list_pending_keys
        self._process_key = process_key
        self._active_keys: set[str] = set()

    async def run(self, poll_interval_seconds: float) -> None:
        tasks = BackgroundTasks()
        try:
            while True:
                with suppress(StorageUnavailable):
                    for key in set(await self._list_pending_keys()) - self._active_keys:
                        self._active_keys.add(key)
                        tasks.start(self._drain_key(key))
                await wait_for_wakeup(self.wakeup, poll_interval_seconds)
        finally:
            await tasks.cancel()

    async def _drain_key(self, key: str) -> None:
        try:
            await self._process_key(key)
        except Exception as error:
            log_failure("A channel task failed, and will be retried", error)
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
        self._active_keys.discard(key)
        self.wakeup.set()  # Work may have arrived since `process_key` last queried.
