"""Work stealing, which lets one long job use idle cores.

The job's worker takes items from the front of a deque and idle workers steal from the back, so an
idle worker that starts slowly delays nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any

from vaiven.environment import count_usable_cores
from vaiven.tasks import BackgroundTasks
from vaiven.workers.child import call_service, is_worker_process
from vaiven.workers.scheduler import Scheduler

_CORE_COUNT = count_usable_cores()


def parallel_map[T](function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Map a picklable `function` over `items`. Outside a worker, this runs sequentially."""
    is_parallel = len(items) > 1 and is_worker_process() and call_service("share", function, items)
    for index, item in enumerate(items):
        stolen_result = call_service("take", index) if is_parallel else None
        yield stolen_result[0] if stolen_result else function(item)


class WorkStealer:
    """Coordinates work stealing for one job, in the parent process."""

    def __init__(
        self,
        run_job: Callable[..., Coroutine[Any, Any, Any]],
        scheduler: Scheduler,
        tasks: BackgroundTasks,
    ) -> None:
        self._run_job, self._scheduler, self._tasks = run_job, scheduler, tasks
        self._pending: deque[tuple[int, Any]] = deque()
        self._stolen_tasks: dict[int, asyncio.Task[Any]] = {}

    def share_items(self, function: Callable[[Any], Any], items: Sequence[Any]) -> bool:
        # A nested file is extracted while its container's items are still pending.
        if self._pending or self._stolen_tasks:
            return False
        idle_count = min(self._scheduler.count_idle_slots(_CORE_COUNT), len(items) - 1)
        if idle_count <= 0:
            return False
        self._pending = deque(enumerate(items))
        for _ in range(idle_count):
            self._tasks.start(self._steal_items(function, self._pending))
        return True

    async def claim_item(self, index: int) -> tuple[Any] | None:
        """Return the result of a stolen item, or None if the caller must process the item."""
        if index in self._stolen_tasks:
            return (await self._stolen_tasks.pop(index),)
        self._pending.popleft()
        return None

    def cancel(self) -> None:
        self._pending.clear()
        for task in self._stolen_tasks.values():
            task.cancel()

    async def _steal_items(
        self, function: Callable[[Any], Any], pending: deque[tuple[int, Any]]
    ) -> None:
        await self._run_job(callable, function)  # Unpickling imports the function's module.
        while pending and self._scheduler.count_idle_slots(_CORE_COUNT) > 0:
            index, item = pending.pop()
            task = self._tasks.start(self._run_job(function, item))
            self._stolen_tasks[index] = task
            await asyncio.wait([task])
