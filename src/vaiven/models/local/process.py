"""The parent's handle on one run of `child`."""

import json
import logging
import secrets
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

from vaiven.core.errors import ServiceError

log = logging.getLogger(__name__)


class ServerProcess:
    def __init__(self, name: str, context_tokens: int) -> None:
        self.api_key = secrets.token_urlsafe(32)
        self.download_percent: int | None = None
        self.startup_result: Future[str | ServiceError] = Future()
        """The server's URL once it is ready, or the startup error."""
        self.startup_result.set_running_or_notify_cancel()  # One waiter must not cancel it for all.
        self._stopping = False
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "vaiven.models.local.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            # Ctrl-C is for the parent, which may still want to finish a reply.
            start_new_session=True,
        )
        self.pid = self._child.pid
        # A pipe, because other users can read a command line.
        config = {"name": name, "context_tokens": context_tokens, "key": self.api_key}
        self._monitor_thread = threading.Thread(
            target=self._monitor_child, args=(config,), daemon=True
        )
        self._monitor_thread.start()

    def has_failed(self) -> bool:
        failed = self.startup_result.done() and isinstance(
            self.startup_result.result(), ServiceError
        )
        return failed or self._child.poll() is not None

    def stop(self) -> None:
        """Kill the process, which has no state to save, and block until it exits."""
        self._stopping = True
        self._child.kill()
        self._monitor_thread.join()

    def _monitor_child(self, config: dict[str, object]) -> None:
        assert self._child.stdin and self._child.stdout
        with suppress(OSError, ValueError), self._child:
            self._child.stdin.write(json.dumps(config).encode() + b"\n")
            for status in map(json.loads, self._child.stdout):
                self.download_percent = status.get("percent")
                if "address" in status:
                    self.startup_result.set_result(status["address"])
                elif "failed" in status:
                    self._set_startup_error(status["failed"], status["detail"])
        exit_detail = f"its process ended with status {self._child.wait()}"
        if not self.startup_result.done():
            self._set_startup_error("The local model stopped while it was loading.", exit_detail)
        elif not self._stopping and isinstance(self.startup_result.result(), str):
            log.error("The local model will be restarted for the next request: %s", exit_detail)

    def _set_startup_error(self, message: str, detail: str) -> None:
        error = ServiceError("model_unavailable", message, detail)
        if not self._stopping:
            log.error("%s", error)
        self.startup_result.set_result(error)
