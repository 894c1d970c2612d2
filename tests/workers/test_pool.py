import asyncio
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
import uvloop

from tests.support.requirements import ROOT
from tests.workers import jobs
from vaiven.core.errors import Refused, ServiceError
from vaiven.workers import WorkerPool


@pytest.fixture
async def pool():
    pool = WorkerPool(2, memory_mb=200, niceness=0)
    yield pool
    await pool.close()


async def wait_for_exit(pid):
    async with asyncio.timeout(60):
        try:
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.02)
        except psutil.NoSuchProcess:
            pass
    return True


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_large_values_are_unaffected_by_worker_stdout(run):
    async def main():
        pool = WorkerPool(1, memory_mb=500, niceness=0)
        try:
            return await pool.run(jobs.echo_with_output, "ñ" * 9_000_000, timeout_seconds=60)
        finally:
            await pool.close()

    assert run(main()) == "ñ" * 9_000_000


async def test_a_worker_stays_warm_through_errors_and_group_signals(pool):
    pid = await pool.run(os.getpid, timeout_seconds=60)
    with pytest.raises(Refused, match="cut short"):
        await pool.run(jobs.raise_refused, timeout_seconds=60)
    os.kill(pid, signal.SIGINT)
    os.kill(pid, signal.SIGTERM)
    assert await pool.run(os.getpid, timeout_seconds=60) == pid != os.getpid()


async def test_services_run_in_order_and_do_not_count_toward_the_timeout(pool):
    async def double(number):
        await asyncio.sleep(2.2)
        return number * 2

    steps = []
    services = {"progress": steps.append, "double": double, "fail": jobs.raise_refused}
    assert await pool.run(jobs.call_services, timeout_seconds=2, services=services) == (
        42,
        "damaged_file",
    )
    assert steps == [0, 1, 2]


@pytest.mark.parametrize(
    ("function", "timeout_seconds", "expected_message"),
    [
        (jobs.block_forever, 0.2, "0.2 seconds"),
        (jobs.exhaust_memory, 60, "200 MB"),
        (os.abort, 60, "crashed"),
    ],
)
async def test_a_failing_call_does_not_affect_other_calls(
    pool, function, timeout_seconds, expected_message
):
    failed_result, valid_result = await asyncio.gather(
        pool.run(function, timeout_seconds=timeout_seconds),
        pool.run(jobs.echo_with_output, 1, timeout_seconds=60),
        return_exceptions=True,
    )
    assert isinstance(failed_result, Refused) and expected_message in failed_result.message
    assert valid_result == await pool.run(jobs.echo_with_output, 1, timeout_seconds=60) == 1


async def test_cancelling_kills_the_worker(pool):
    started = asyncio.get_running_loop().create_future()
    services = {"started": started.set_result}
    task = asyncio.create_task(pool.run(jobs.block_forever, timeout_seconds=600, services=services))
    pid = await started
    task.cancel()
    assert await wait_for_exit(pid)


async def test_a_killed_worker_leaves_no_files_and_no_blocked_pipe(pool):
    directories = []

    async def handle_started(directory, _):
        directories.append(Path(directory))
        assert directories[0].is_dir()
        await asyncio.sleep(0.5)
        raise LookupError

    with pytest.raises(LookupError):
        await pool.run(jobs.flood_pipe, timeout_seconds=60, services={"started": handle_started})
    await pool.close()
    assert not directories[0].exists()


async def test_an_idle_worker_exits():
    pool = WorkerPool(1, memory_mb=200, niceness=0, idle_seconds=0.05)
    assert await wait_for_exit(await pool.run(os.getpid, timeout_seconds=60))
    assert await pool.run(abs, -1, timeout_seconds=60) == 1
    await pool.close()


async def test_a_busy_worker_dies_with_its_parent():
    script = (
        "import asyncio; from tests.workers import jobs; from vaiven.workers import WorkerPool;"
        "asyncio.run(WorkerPool(1, memory_mb=200, niceness=0)"
        ".run(jobs.block_forever, timeout_seconds=600, services={'started': print}))"
    )
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-uc", script, cwd=ROOT, stdout=asyncio.subprocess.PIPE
    )
    pid = int(await parent.stdout.readline())
    parent.kill()
    await parent.wait()
    assert await wait_for_exit(pid)


async def test_a_long_job_shares_its_parts_with_a_spare_worker(pool, monkeypatch):
    monkeypatch.setattr("vaiven.workers.work_stealing._CORE_COUNT", 2)
    results = await pool.run(jobs.divide_in_parallel, range(1, 41), timeout_seconds=60)
    assert [value for value, _ in results] == [100 // number for number in range(1, 41)]
    assert len({process for _, process in results}) == 2
    with pytest.raises(ZeroDivisionError):
        await pool.run(jobs.divide_in_parallel, [1, 2, 3, 4, 0], timeout_seconds=60)
    assert len(await pool.run(jobs.divide_in_parallel, [1, 2], timeout_seconds=60)) == 2


async def test_an_external_kill_is_retried_once_and_is_then_a_retryable_error(pool):
    killed_pids = []

    def kill_worker(pid):
        killed_pids.append(pid)
        os.kill(pid, signal.SIGKILL)

    with pytest.raises(ServiceError) as raised:
        await pool.run(jobs.block_forever, timeout_seconds=60, services={"started": kill_worker})
    assert (len(set(killed_pids)), raised.value.retryable) == (2, True)
