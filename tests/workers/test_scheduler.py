"""Fair sharing of a pool. A job's steps last until the test ends them."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.server import wait_until
from tests.workers import jobs
from vaiven.workers import WorkerPool, scheduler

pytestmark = pytest.mark.slow


@pytest.fixture
async def pool(monkeypatch):
    monkeypatch.setattr(scheduler, "SLICE_SECONDS", 0.1)
    pool = WorkerPool(4, memory_mb=200, niceness=0)
    yield pool
    await pool.close()


@asynccontextmanager
async def run_in_background(coroutines):
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@pytest.mark.parametrize("owners", ["aaaaaa", "abcdef"])
async def test_a_short_job_does_not_wait_for_jobs_that_never_end(pool, owners):
    pids = []
    options = {"timeout_seconds": 600, "services": {"started": pids.append}}
    async with run_in_background(
        pool.run(jobs.block_forever, owner=owner, **options) for owner in owners
    ):
        await wait_until(lambda: len(pids) >= 4)
        async with asyncio.timeout(60):
            assert await pool.run(abs, -1, timeout_seconds=60, owner="a") == 1


async def test_one_owner_leaves_a_slot_for_the_long_job_of_another(pool):
    pids = []
    options = {"timeout_seconds": 600, "services": {"started": pids.append}, "owner": "a"}
    async with run_in_background(pool.run(jobs.block_forever, **options) for _ in range(4)):
        await wait_until(lambda: len(pids) == 4)
        async with asyncio.timeout(60):
            steps = await pool.run(jobs.run_steps, 3, timeout_seconds=60, services={"step": abs})
    assert steps == [0, 1, 2]


async def test_long_jobs_rotate_between_steps_and_repeat_none(pool):
    completed_steps, step_seconds = {owner: [] for owner in "abc"}, 0.1

    def run_long_job(owner):
        async def run_step(index):
            await asyncio.sleep(step_seconds)
            completed_steps[owner].append(index)
            return index

        return pool.run(
            jobs.run_steps, 600, timeout_seconds=60, services={"step": run_step}, owner=owner
        )

    async with run_in_background(map(run_long_job, "abc")) as tasks:
        await wait_until(lambda: all(len(steps) > 10 for steps in completed_steps.values()))
        assert await pool.run(jobs.run_steps, 2, timeout_seconds=60, services={"step": abs}) == [
            0,
            1,
        ]
        assert not any(task.done() for task in tasks)
        step_seconds = 0
        assert await asyncio.gather(*tasks) == list(completed_steps.values())
    assert completed_steps["a"] == list(range(600))
