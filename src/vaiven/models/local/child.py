"""The process that downloads, converts and serves one local model.

It reads one JSON line from its parent and writes JSON lines: `percent` during the download, then
`address` or `failed`. It exits as soon as the parent exits.
"""

import json
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, TextIO

import psutil

from vaiven.core.errors import ServiceError
from vaiven.environment import count_usable_cores
from vaiven.models.local.files import resolve_gguf_file

_SMALL_FILE_BYTES = 20_000_000
"""Smaller files, such as tokenizers, report no progress: the percentage would jump."""


def main() -> None:
    # systemd signals every process, but the parent may still need to finish a reply.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    config = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    threading.Thread(target=_exit_when_orphaned, args=(os.getppid(),), daemon=True).start()
    parent_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries may print.
    last_percent = None

    def on_progress(downloaded_bytes: int, total_bytes: int) -> None:
        nonlocal last_percent
        if (
            total_bytes > _SMALL_FILE_BYTES
            and (percent := 100 * downloaded_bytes // total_bytes) != last_percent
        ):
            last_percent = percent
            _send_status(parent_pipe, percent=percent)

    try:
        server = _start_server(resolve_gguf_file(config["name"], on_progress), config)
    except ServiceError as error:
        _send_status(parent_pipe, failed=error.message, detail=error.detail)
    except Exception as error:
        _send_status(
            parent_pipe, failed="The local model could not be prepared.", detail=repr(error)
        )
    else:
        _send_status(parent_pipe, address=server.listening_address)
        threading.Event().wait()
    os._exit(1)


def _send_status(parent_pipe: TextIO, **fields: Any) -> None:
    print(json.dumps(fields), file=parent_pipe, flush=True)


def _exit_when_input_ends() -> None:
    os.read(0, 1)
    os._exit(0)


def _exit_when_orphaned(parent_pid: int) -> None:
    """Poll `parent_pid`: a fork of the parent would keep stdin open after the parent exits."""
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(0)


def _start_server(path: Path, config: dict[str, Any]) -> Any:
    import xllamacpp

    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(path)
    _restrict_access(parameters, config["key"])
    _configure_resources(parameters, config["context_tokens"])
    # llama.cpp's log explains a failed load. Later it may quote user text, so it is discarded.
    with tempfile.TemporaryFile() as log_file, Path(os.devnull).open("wb") as null_device:
        _redirect_output(log_file.fileno())
        try:
            return xllamacpp.Server(parameters)
        except RuntimeError as error:
            log_file.seek(0)
            detail = " ".join(log_file.read(600).decode(errors="replace").split()) or str(error)
            message = f"The model {path.name} could not be loaded."
            raise ServiceError("model_unavailable", message, detail) from error
        finally:
            _redirect_output(null_device.fileno())


def _redirect_output(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _restrict_access(parameters: Any, api_key: str) -> None:
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [api_key]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cors_origins = "http://vaiven.invalid"
    parameters.cors_origins_explicit = True
    parameters.cors_credentials = False
    parameters.offline = True
    parameters.verbosity = 1


def _configure_resources(parameters: Any, context_tokens: int) -> None:
    core_count = min(count_usable_cores(), psutil.cpu_count(logical=False) or count_usable_cores())
    # With few cores, use one slot, so a merged turn hits the prompt cache.
    parameters.n_parallel = max(1, min(4, core_count // 2))
    parameters.n_ctx = context_tokens * parameters.n_parallel
    parameters.cache_ram_mib = 512
    # A cancelled request is noticed between batches.
    parameters.n_batch = parameters.n_ubatch = 128
    # Threads synchronize at every layer: one that shares its core stalls them all.
    parameters.cpuparams.n_threads = max(1, min(16, core_count - 1))
    parameters.cpuparams_batch.n_threads = min(32, core_count)
    parameters.cpuparams.poll = parameters.cpuparams_batch.poll = 0


if __name__ == "__main__":
    main()
