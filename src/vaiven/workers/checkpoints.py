"""Lets a long job be preempted between its steps, and restarted without repeating them."""

from collections.abc import Callable
from typing import Any

from vaiven.workers.child import call_service, is_worker_process, notify_service

_is_inside_step = False


class Preempted(BaseException):
    """Unwinds a job that must release its worker. The pool reruns the job later."""


def run_step[T](step: Callable[[], T]) -> T:
    """Return `step()`, or its result from an earlier slice of this job.

    A job must reach the same steps in the same order each time. A nested step is a plain call.
    """
    global _is_inside_step
    if _is_inside_step or not is_worker_process():
        return step()
    stored: tuple[T] | None = call_service("begin_step")
    if stored:
        return stored[0]
    _is_inside_step = True
    try:
        if call_service("should_yield"):
            raise Preempted
        result = step()
    finally:
        _is_inside_step = False
    notify_service("end_step", result)
    return result


class StepResults:
    """Stores one job's step results in the parent process."""

    def __init__(self) -> None:
        self._results: dict[int, tuple[Any]] = {}
        self._index = 0

    def start_slice(self) -> None:
        self._index = 0

    def begin_step(self) -> tuple[Any] | None:
        self._index += 1
        return self._results.get(self._index)

    def end_step(self, result: Any) -> None:
        self._results[self._index] = (result,)
