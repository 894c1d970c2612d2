"""The retry loop. Each caller supplies only its policy."""

import asyncio
from collections.abc import Awaitable, Callable


async def run_with_retries[T, E: Exception](
    operation: Callable[[], Awaitable[T]],
    error_type: type[E] | tuple[type[E], ...],
    get_delay: Callable[[E, int], float | None],
) -> T:
    """Retry `operation` after `get_delay(error, failure_count)` seconds, or raise if it is None."""
    failure_count = 0
    while True:
        try:
            return await operation()
        except error_type as error:
            failure_count += 1
            if (delay := get_delay(error, failure_count)) is None:
                raise
        await asyncio.sleep(delay)
