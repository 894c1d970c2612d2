"""The code that runs in a worker process."""

import contextlib
import ctypes
import gc
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from vaiven.workers.protocol import (
    LENGTH_PREFIX,
    TEMP_DIRECTORY_PREFIX,
    encode_error_frame,
    encode_frame,
)

_PR_SET_PDEATHSIG = 1


class _ParentConnection:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._reader = os.fdopen(read_fd, "rb")
        self._writer = os.fdopen(write_fd, "wb")
        self.lock = threading.RLock()

    def send_frame(self, data: bytes) -> None:
        with self.lock:
            try:
                self._writer.write(data)
                self._writer.flush()
            except OSError:
                os._exit(0)

    def receive_frame(self) -> bytes:
        header = self._reader.read(LENGTH_PREFIX.size)
        if len(header) < LENGTH_PREFIX.size:
            os._exit(0)
        return self._reader.read(LENGTH_PREFIX.unpack(header)[0])


_parent: _ParentConnection | None = None


def is_worker_process() -> bool:
    return _parent is not None


def call_service(name: str, *args: Any) -> Any:
    """Call the service `name` in the parent process. Return its result or raise its error."""
    if _parent is None:
        raise RuntimeError(f"The service {name!r} can be called only from a worker process.")
    with _parent.lock:
        _parent.send_frame(encode_frame("ask", name, args))
        kind, value = pickle.loads(_parent.receive_frame())
    if kind == "error":
        raise value
    return value


def notify_service(name: str, *args: Any) -> None:
    """Call the service `name` without waiting. Do nothing if it is not registered."""
    if _parent is not None:
        _parent.send_frame(encode_frame("tell", name, args))


def create_temp_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a temporary directory that the parent removes if this worker is killed."""
    return tempfile.TemporaryDirectory(prefix=TEMP_DIRECTORY_PREFIX.format(os.getpid()))


def serve_requests(read_fd: int, write_fd: int, parent_pid: int) -> None:
    global _parent
    _parent = _ParentConnection(read_fd, write_fd)
    _exit_with_parent(parent_pid)
    # Parsers allocate millions of acyclic objects, which the default threshold rescans often.
    gc.set_threshold(100_000)
    _parent.send_frame(encode_frame("result", None))
    while True:
        _parent.send_frame(_handle_request(_parent.receive_frame()))


def _handle_request(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return encode_frame("result", function(*args))
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        return encode_error_frame(error)


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent dies, even if this worker is busy and cannot see its pipe close."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # Make the OOM killer choose a worker before the server.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    else:
        threading.Thread(target=_watch_parent, args=(parent_pid,), daemon=True).start()


def _watch_parent(parent_pid: int) -> None:
    import psutil

    while psutil.pid_exists(parent_pid):
        time.sleep(1)
    os._exit(0)
