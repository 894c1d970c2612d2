"""The parent's handle to one worker process."""

import asyncio
import contextlib
import inspect
import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from vaiven.core.errors import Refused, ServiceError
from vaiven.workers.protocol import (
    LENGTH_PREFIX,
    TEMP_DIRECTORY_PREFIX,
    encode_error_frame,
    encode_frame,
)

type Services = Mapping[str, Callable[..., Any]]

_POLL_INTERVAL_SECONDS = 0.05
_START_TIMEOUT_SECONDS = 120
_EXTERNAL_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")

# The pipes are duplicated before any import, so that no library can print into them. A terminal or
# systemd signals every process, but only the parent decides when its workers stop.
_BOOTSTRAP_SCRIPT = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pipes = os.dup(0), os.dup(1)
devnull = os.open(os.devnull, os.O_RDWR)
os.dup2(devnull, 0)
os.dup2(devnull, 1)
_, parent, niceness, *sys.path[:] = sys.argv
if hasattr(os, "nice"):
    os.nice(int(niceness))
from vaiven.workers.child import serve_requests
serve_requests(*pipes, int(parent))
"""


class WorkerKilledError(ServiceError):
    """Another process or the kernel killed the worker, so the input is not at fault."""


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, memory_mb: int) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._requests, self._responses = process.stdin, process.stdout
        self._memory_mb = memory_mb
        self._loop = asyncio.get_running_loop()
        self._timeout_seconds = self._deadline = 0.0
        self._poll_timer: asyncio.TimerHandle | None = None
        self._is_killed = False
        self._service_call: asyncio.Task[None] | None = None
        self._error_message = "The process that worked on it crashed."
        self._error_code = "read_failed"

    @classmethod
    async def start(cls, memory_mb: int, niceness: int) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", _BOOTSTRAP_SCRIPT, str(os.getpid()), str(niceness)),
            *map(str, sys.path),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 22,
        )
        return cls(process, memory_mb)

    @property
    def is_alive(self) -> bool:
        return not self._is_killed and self._process.returncode is None

    async def wait_until_ready(self) -> None:
        await self.call(b"", _START_TIMEOUT_SECONDS, {})

    async def call(self, request: bytes, timeout_seconds: float, services: Services) -> Any:
        self._timeout_seconds, self._deadline = timeout_seconds, self._loop.time() + timeout_seconds
        self._poll_timer = self._loop.call_later(_POLL_INTERVAL_SECONDS, self._enforce_limits)
        try:
            self._send_frame(request)
            while (message := await self._receive_message())[0] in ("ask", "tell"):
                await self._serve_until_killed(services, message)
        except BaseException:
            self.kill()
            raise
        finally:
            self._poll_timer.cancel()
        kind, value = message
        if kind == "error":
            raise value
        return value

    def kill(self) -> None:
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        self._is_killed = True
        if self._service_call:
            self._service_call.cancel()

    async def wait_for_exit(self) -> None:
        self._requests.close()
        # Unread output would keep the pipe open and block `wait`.
        with contextlib.suppress(RuntimeError, ConnectionError):
            await self._responses.read()
        await self._process.wait()
        await asyncio.to_thread(_remove_temp_directories, self._process.pid)

    def _send_frame(self, data: bytes) -> None:
        # A dead worker's pipe is closed; `_receive_message` reports the cause.
        if data and not self._requests.is_closing():
            self._requests.write(data)

    async def _receive_message(self) -> Any:
        try:
            (length,) = LENGTH_PREFIX.unpack(await self._responses.readexactly(LENGTH_PREFIX.size))
            return pickle.loads(await self._responses.readexactly(length))
        except asyncio.IncompleteReadError, ConnectionError:
            exit_code = 0 if self._is_killed else await self._process.wait()
            signal_name = next(
                (member.name for member in signal.Signals if member == -exit_code), None
            )
            if signal_name in _EXTERNAL_SIGNALS:
                message, detail = "Reading was interrupted.", f"a worker received {signal_name}"
                raise WorkerKilledError("read_interrupted", message, detail, True) from None
            raise Refused(self._error_code, self._error_message) from None

    async def _serve_until_killed(self, services: Services, message: tuple[Any, ...]) -> None:
        self._service_call = task = asyncio.create_task(
            self._handle_service_call(services, *message)
        )
        await asyncio.wait([task])
        if task.cancelled():
            raise Refused(self._error_code, self._error_message)
        task.result()

    async def _handle_service_call(
        self, services: Services, kind: str, name: str, args: tuple[Any]
    ) -> None:
        """Call the service `name`, excluding its duration from the worker's timeout."""
        remaining_seconds, self._deadline = self._deadline - self._loop.time(), float("inf")
        if kind == "ask":
            try:
                self._send_frame(
                    encode_frame("result", await _invoke_service(services[name], args))
                )
            except Exception as error:
                self._send_frame(encode_error_frame(error))
        elif name in services:
            await _invoke_service(services[name], args)
        self._deadline = self._loop.time() + remaining_seconds

    def _enforce_limits(self) -> None:
        # Poll RSS instead of setting RLIMIT_AS: onnxruntime reserves far more address space than it
        # uses, and fails under that limit.
        if self._loop.time() > self._deadline:
            self._kill_over_limit(
                f"It took more than {self._timeout_seconds:g} seconds to process."
            )
        elif self._get_rss_mb() > self._memory_mb:
            self._kill_over_limit(
                f"It needs more than {self._memory_mb:,} MB of memory to process."
            )
        else:
            self._poll_timer = self._loop.call_later(_POLL_INTERVAL_SECONDS, self._enforce_limits)

    def _get_rss_mb(self) -> float:
        try:
            return psutil.Process(self._process.pid).memory_info().rss / 2**20
        except psutil.Error:
            return 0

    def _kill_over_limit(self, message: str) -> None:
        self._error_code, self._error_message = "file_too_complex", message
        self.kill()


def _remove_temp_directories(pid: int) -> None:
    for temp_directory in Path(tempfile.gettempdir()).glob(TEMP_DIRECTORY_PREFIX.format(pid) + "*"):
        shutil.rmtree(temp_directory, ignore_errors=True)


async def _invoke_service(service: Callable[..., Any], args: tuple[Any]) -> Any:
    result = service(*args)
    return await result if inspect.isawaitable(result) else result
