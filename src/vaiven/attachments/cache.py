"""An async cache that deduplicates concurrent computations."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass

from vaiven.tasks import await_shielded

_MAX_ENTRIES = 64
_TTL_SECONDS = 600


@dataclass(slots=True)
class _Entry[T]:
    future: asyncio.Future[T]
    waiter_count: int = 0
    expiry_timer: asyncio.TimerHandle | None = None


class AsyncCache[T]:
    """Caches the latest results. Exceptions are neither cached nor logged."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[T]] = {}
        """Least recently used first."""

    async def get_or_compute(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        """The computation is cancelled with its last waiter."""
        entry = self._entries.pop(key, None) or _Entry(asyncio.ensure_future(compute()))
        self._entries[key] = entry
        if len(self._entries) > _MAX_ENTRIES:
            self._evict_entry(next(iter(self._entries)))
        entry.waiter_count += 1
        try:
            result = await await_shielded(entry.future)
            if not entry.expiry_timer and self._entries.get(key) is entry:
                loop = asyncio.get_running_loop()
                entry.expiry_timer = loop.call_later(_TTL_SECONDS, self._evict_entry, key)
            return result
        finally:
            entry.waiter_count -= 1
            if not (entry.waiter_count or entry.expiry_timer):
                entry.future.cancel()
                if self._entries.get(key) is entry:
                    self._evict_entry(key)

    async def close(self) -> None:
        futures = [self._evict_entry(key).future for key in list(self._entries)]
        for future in futures:
            future.cancel()
        await asyncio.gather(*futures, return_exceptions=True)

    def _evict_entry(self, key: Hashable) -> _Entry[T]:
        entry = self._entries.pop(key)
        if entry.expiry_timer:
            entry.expiry_timer.cancel()
        return entry
