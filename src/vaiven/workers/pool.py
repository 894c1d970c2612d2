"""A pool of worker processes that start on demand and are reused."""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from vaiven.tasks import BackgroundTasks
from vaiven.workers.checkpoints import StepResults
from vaiven.workers.process import Services, Worker, WorkerKilledError
from vaiven.workers.protocol import encode_frame
from vaiven.workers.scheduler import ScheduledJob, Scheduler
from vaiven.workers.work_stealing import WorkStealer

_EXIT_TIMEOUT_SECONDS = 30


class WorkerPool:
    """Runs functions in at most `size` processes. A failed call does not affect the others."""

    def __init__(
        self, size: int, *, memory_mb: int, niceness: int = 19, idle_seconds: float | None = 300
    ) -> None:
        self._memory_mb = memory_mb
        self._niceness = niceness
        self._idle_seconds = idle_seconds
        self._scheduler = Scheduler(size)
        self._workers: set[Worker] = set()
        self._idle_workers: dict[Worker, asyncio.TimerHandle | None] = {}
        self._exit_tasks = BackgroundTasks()
        self._stolen_tasks = BackgroundTasks(logs_failures=False)
        self._is_closed = False

    async def run[T](
        self,
        function: Callable[..., T],
        *args: Any,
        timeout_seconds: float,
        services: Services | None = None,
        owner: Hashable = None,
    ) -> T:
        """Call the module-level `function` in a worker, from which it may call `services`.

        Raise the function's exception, or `Refused`: `file_too_complex` over `timeout_seconds` or
        the memory limit, `read_failed` after a crash. Time in the queue and in services is not
        counted. Cancellation kills the worker. Jobs with the same `owner` get one fair share of the
        pool. `function` must be safe to rerun after preemption or an external kill.
        """
        request, steps = encode_frame(function, args), StepResults()
        job = ScheduledJob(object() if owner is None else owner)
        services = {
            "begin_step": steps.begin_step,
            "end_step": steps.end_step,
            "should_yield": partial(self._scheduler.should_yield, job),
            **(services or {}),
        }
        was_killed = False
        while True:
            steps.start_slice()
            try:
                result: T = await self._run_slice(job, request, timeout_seconds, services)
                return result
            except Exception as error:
                if job.is_preempted:
                    continue
                if was_killed or not isinstance(error, WorkerKilledError):
                    raise
                was_killed = True

    async def _run_slice(
        self, job: ScheduledJob, request: bytes, timeout_seconds: float, services: Services
    ) -> Any:
        run_job = partial(self.run, timeout_seconds=timeout_seconds)
        stealer = WorkStealer(run_job, self._scheduler, self._stolen_tasks)
        services = {"share": stealer.share_items, "take": stealer.claim_item, **services}
        try:
            await self._scheduler.acquire_slot(job)
            worker = self._pop_idle_worker() or await self._start_worker()
            try:
                with self._scheduler.run_slice(job, worker.kill):
                    return await worker.call(request, timeout_seconds, services)
            finally:
                self._release_worker(worker)
        finally:
            self._scheduler.release_slot(job)
            stealer.cancel()

    async def close(self) -> None:
        self._is_closed = True
        await self._stolen_tasks.cancel()
        for worker in list(self._workers):
            self._stop_worker(worker)
        await self._exit_tasks.drain(_EXIT_TIMEOUT_SECONDS)

    def _pop_idle_worker(self) -> Worker | None:
        # LIFO: the last used worker has the warmest caches, and the others can expire.
        while self._idle_workers:
            worker, idle_timer = self._idle_workers.popitem()
            if idle_timer:
                idle_timer.cancel()
            if worker.is_alive:
                return worker
            self._stop_worker(worker)
        return None

    async def _start_worker(self) -> Worker:
        if self._is_closed:
            raise RuntimeError("The worker pool is closed.")
        worker = await Worker.start(self._memory_mb, self._niceness)
        self._workers.add(worker)
        try:
            await worker.wait_until_ready()
        except BaseException:
            self._stop_worker(worker)
            raise
        return worker

    def _release_worker(self, worker: Worker) -> None:
        if self._is_closed or not worker.is_alive:
            self._stop_worker(worker)
        elif self._idle_seconds is None:
            self._idle_workers[worker] = None
        else:
            loop = asyncio.get_running_loop()
            self._idle_workers[worker] = loop.call_later(
                self._idle_seconds, self._stop_worker, worker
            )

    def _stop_worker(self, worker: Worker) -> None:
        if idle_timer := self._idle_workers.pop(worker, None):
            idle_timer.cancel()
        if worker in self._workers:
            self._workers.remove(worker)
            worker.kill()
            self._exit_tasks.start(worker.wait_for_exit())
