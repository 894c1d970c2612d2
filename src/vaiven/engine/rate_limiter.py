"""Enforces quotas and the limits on open event streams."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress

from vaiven.core.errors import Refused, StorageUnavailable
from vaiven.core.quotas import Quota
from vaiven.engine.services import Services
from vaiven.store.quotas import charge_quotas, refund_quotas


class RateLimiter:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._open_stream_counts = Counter[str]()

    @asynccontextmanager
    async def reserve_quotas(self, quotas: Sequence[Quota]) -> AsyncIterator[None]:
        """Charge `quotas`, and refund the refundable ones if the block raises."""
        database, now = self._services.store.database, self._services.store.clock()
        if quotas:
            await database.write(charge_quotas, quotas, now)
        try:
            yield
        except Exception:
            if refundable := [quota for quota in quotas if quota.refundable]:
                with suppress(StorageUnavailable):
                    await database.write(refund_quotas, refundable, now)
            raise

    def check_stream_capacity(self) -> None:
        max_streams = self._services.registry.settings.limits.event_streams
        if self._services.store.bus.subscriber_count >= max_streams:
            raise Refused("overloaded", "The server has too many open streams.", retry_after=5)

    def reserve_stream_slot(self, limits: Mapping[str, int]) -> AbstractContextManager[None]:
        """Check `limits` now. The returned context counts one open stream under each key."""
        if any(self._open_stream_counts[key] >= limit for key, limit in limits.items()):
            raise Refused("rate_limited", "You have too many open streams.", retry_after=5)
        return self._count_stream(limits.keys())

    @contextmanager
    def _count_stream(self, keys: Collection[str]) -> Iterator[None]:
        self._open_stream_counts.update(keys)
        try:
            yield
        finally:
            for key in keys:
                self._open_stream_counts[key] -= 1
                if not self._open_stream_counts[key]:
                    del self._open_stream_counts[key]
