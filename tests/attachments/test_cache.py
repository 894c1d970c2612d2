import asyncio

import pytest

from vaiven.attachments.cache import AsyncCache


async def test_an_error_reaches_remaining_waiters_and_is_neither_logged_nor_cached(caplog):
    cache, release, calls = AsyncCache(), asyncio.Event(), []

    async def compute_value():
        calls.append(1)
        await release.wait()
        if len(calls) == 1:
            raise ValueError("my card number is 4111")
        return "heard"

    cancelled_task, waiting_task = (
        asyncio.create_task(cache.get_or_compute("note", compute_value)) for _ in range(2)
    )
    await asyncio.sleep(0)
    cancelled_task.cancel()
    await asyncio.wait([cancelled_task])
    release.set()
    with pytest.raises(ValueError, match="4111"):
        await waiting_task
    assert [await cache.get_or_compute("note", compute_value) for _ in range(2)] == [
        "heard",
        "heard",
    ]
    assert (len(calls), caplog.text) == (2, "")


async def test_the_last_waiter_cancels_the_computation():
    cache, computation = AsyncCache(), asyncio.get_running_loop().create_future()
    waiter = asyncio.create_task(cache.get_or_compute("note", lambda: computation))
    await asyncio.sleep(0)
    waiter.cancel()
    await asyncio.wait([waiter])
    assert computation.cancelled()
    assert await cache.get_or_compute("note", lambda: asyncio.sleep(0, "new")) == "new"


async def test_entries_are_evicted_by_recency_and_by_age(monkeypatch):
    monkeypatch.setattr("vaiven.attachments.cache._MAX_ENTRIES", 2)
    cache, computed_keys = AsyncCache(), []

    async def load_keys(keys):
        for key in keys:
            await cache.get_or_compute(
                key, lambda key=key: asyncio.sleep(0, computed_keys.append(key))
            )
            await asyncio.sleep(0.001)

    await load_keys("abacab")
    monkeypatch.setattr("vaiven.attachments.cache._TTL_SECONDS", 0)
    await load_keys("dd")
    assert "".join(computed_keys) == "abcbdd"
