"""Worker processes, which run parsers and models under a timeout and a memory limit."""

from vaiven.workers.checkpoints import Preempted, run_step
from vaiven.workers.child import call_service, create_temp_directory, notify_service
from vaiven.workers.pool import WorkerPool

__all__ = [
    "Preempted",
    "WorkerPool",
    "call_service",
    "create_temp_directory",
    "notify_service",
    "run_step",
]
