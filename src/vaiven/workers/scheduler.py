"""Assigns a pool's slots fairly among owners, and keeps short jobs from waiting for long ones.

A job is short until it reaches a checkpoint or has run for `SLICE_SECONDS`. Long jobs may hold all
slots but one, and two for each owner. A long job gives up its slot at a checkpoint when a waiting
job has had less than half its run time, so the number of restarts is logarithmic in its length.
A long job that exceeds a limit and reaches no checkpoint is killed when another needs its slot.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

SLICE_SECONDS = 2.0
_MAX_LONG_JOBS_PER_OWNER = 2


@dataclass(eq=False)
class ScheduledJob:
    owner: Hashable
    is_long: bool = False
    is_preempted: bool = False
    previous_seconds: float = 0
    """The run time of its earlier slices."""
    started_at: float | None = None
    kill: Callable[[], object] | None = None
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Scheduler:
    def __init__(self, slot_count: int) -> None:
        self._slot_count = slot_count
        self._waiting: list[ScheduledJob] = []
        self._running: list[ScheduledJob] = []

    def count_idle_slots(self, max_slots: int) -> int:
        return min(max_slots, self._slot_count) - len(self._waiting) - len(self._running)

    async def acquire_slot(self, job: ScheduledJob) -> None:
        """Wait for a slot. Always call `release_slot` afterwards, also if this is cancelled."""
        job.is_preempted, job.granted = False, asyncio.Event()
        self._waiting.append(job)
        self._dispatch_jobs()
        await job.granted.wait()

    def release_slot(self, job: ScheduledJob) -> None:
        (self._running if job.granted.is_set() else self._waiting).remove(job)
        self._dispatch_jobs()

    @contextmanager
    def run_slice(self, job: ScheduledJob, kill: Callable[[], object]) -> Iterator[None]:
        """Count the block as run time. `kill` must end the block."""
        loop = asyncio.get_running_loop()
        job.started_at, job.kill = loop.time(), kill
        timer = loop.call_later(SLICE_SECONDS, self._mark_long, job)
        try:
            yield
        finally:
            timer.cancel()
            job.previous_seconds = _get_run_seconds(job)
            job.started_at = job.kill = None

    def should_yield(self, job: ScheduledJob) -> bool:
        """Call at a checkpoint. If true, `job` must end its slice and acquire a slot again."""
        job.is_long = True
        other_jobs = [other for other in self._running if other is not job]
        job.is_preempted |= self._exceeds_limits(job) or any(
            self._has_priority(waiter, job) and self._may_run(waiter, other_jobs)
            for waiter in self._waiting
        )
        return job.is_preempted

    def _mark_long(self, job: ScheduledJob) -> None:
        job.is_long = True
        self._dispatch_jobs()

    def _dispatch_jobs(self) -> None:
        while eligible := [job for job in self._waiting if self._may_run(job, self._running)]:
            owner_seconds = {
                owner: self._sum_run_seconds(owner)
                for owner in {candidate.owner for candidate in eligible}
            }
            job = min(
                eligible,
                key=lambda candidate: (
                    candidate.is_long,
                    owner_seconds[candidate.owner],
                    candidate.previous_seconds,
                ),
            )
            self._waiting.remove(job)
            self._running.append(job)
            job.granted.set()
        if not self._waiting or any(job.is_preempted for job in self._running):
            return
        for job in reversed(self._running):  # The newest loses the least work.
            other_jobs = [other for other in self._running if other is not job]
            blocks_waiter = any(self._may_run(waiter, other_jobs) for waiter in self._waiting)
            if job.kill and blocks_waiter and self._exceeds_limits(job):
                job.is_preempted = True
                job.kill()
                return

    def _may_run(self, job: ScheduledJob, running: list[ScheduledJob]) -> bool:
        if len(running) >= self._slot_count:
            return False
        owners = [other.owner for other in running if other.is_long]
        has_long_slot = len(owners) < max(1, self._slot_count - 1)
        is_within_share = owners.count(job.owner) < _MAX_LONG_JOBS_PER_OWNER
        return not job.is_long or (has_long_slot and is_within_share)

    def _exceeds_limits(self, job: ScheduledJob) -> bool:
        return not self._may_run(job, self._running[: self._running.index(job)])

    def _has_priority(self, waiter: ScheduledJob, job: ScheduledJob) -> bool:
        if waiter.owner == job.owner:
            waiter_seconds, job_seconds = _get_run_seconds(waiter), _get_run_seconds(job)
        else:
            waiter_seconds, job_seconds = map(self._sum_run_seconds, (waiter.owner, job.owner))
        return 2 * waiter_seconds + SLICE_SECONDS < job_seconds

    def _sum_run_seconds(self, owner: Hashable) -> float:
        jobs = (*self._running, *self._waiting)
        return sum(_get_run_seconds(job) for job in jobs if job.owner == owner)


def _get_run_seconds(job: ScheduledJob) -> float:
    if job.started_at is None:
        return job.previous_seconds
    return job.previous_seconds + asyncio.get_running_loop().time() - job.started_at
