import asyncio
import gc

import pytest

from vaiven.tasks import await_shielded


async def test_shielded_work_outlives_its_waiter_and_keeps_its_failure_out_of_the_log(caplog):
    release, ended = asyncio.Event(), asyncio.Event()

    async def fail_after_release():
        await release.wait()
        ended.set()
        raise ValueError("my card number is 4111")

    waiter = asyncio.create_task(await_shielded(fail_after_release()))
    await asyncio.sleep(0)
    waiter.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiter
    release.set()
    await ended.wait()
    del waiter
    await asyncio.sleep(0)
    gc.collect()
    assert caplog.text == ""
