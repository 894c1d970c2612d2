"""Runs the reader for a file's format and converts its exceptions to `Refused` errors."""

import errno
import time
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Notice, sanitize_text
from vaiven.readers.base import Job, Reading, build_damaged_error, build_limit_error
from vaiven.readers.detection import detect_format
from vaiven.readers.limits import MAX_CHARACTERS
from vaiven.readers.registry import get_reader
from vaiven.workers import Preempted, call_service, notify_service

CONTENT_OMITTED = "content_omitted"
"""The code of an operator-only notice that lists what `visible_only` omitted."""
_PROGRESS_INTERVAL_SECONDS = 0.25
_RESOURCE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def extract_file(path: Path, name: str, has_vision: bool, visible_only: bool = False) -> Reading:
    """Extract a file in a worker, using the services `progress`, `describe` and `transcribe`."""
    describe = partial(call_service, "describe") if has_vision else None
    job = Job(
        path,
        name,
        detect_format(path, name),
        _ThrottledProgress(),
        describe,
        partial(call_service, "transcribe"),
    )
    reading = run_reader(replace(job, visible_only=visible_only))
    notices = tuple(
        Notice(notice.code, sanitize_text(notice.message)) for notice in reading.notices
    )
    if job.omitted_content:
        notices += (Notice(CONTENT_OMITTED, ", ".join(sorted(job.omitted_content))),)
    return replace(reading, text=sanitize_text(reading.text), notices=notices)


def run_reader(job: Job) -> Reading:
    reader = get_reader(job.format)
    if reader is None:
        raise Refused("unsupported_file", "Files of this kind cannot be read.")
    try:
        reading = reader(job)
    except Refused, ServiceError, Preempted, KeyboardInterrupt, SystemExit:
        raise
    except (BadZipFile, zlib.error, ParseError, EOFError) as error:
        raise build_damaged_error() from error
    except (MemoryError, RecursionError) as error:
        raise build_limit_error("The file is too large or too deeply nested to read.") from error
    except BaseException as error:  # A panic in a Rust parser is not an Exception.
        if isinstance(error, OSError) and error.errno in _RESOURCE_ERRORS:
            message = "The server could not read the file just now."
            raise ServiceError("read_interrupted", message, str(error.strerror), True) from error
        cause = f"The file could not be read as {job.format.name.upper()} ({type(error).__name__})."
        raise Refused("read_failed", cause) from error
    if not reading.text or reading.text.isspace():
        raise Refused("empty_file", "The file holds no text.")
    if len(reading.text) > MAX_CHARACTERS:
        raise build_limit_error(f"The file holds more than {MAX_CHARACTERS:,} characters.")
    return reading


class _ThrottledProgress:
    def __init__(self) -> None:
        self._next_report_at = 0.0

    def __call__(self, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._next_report_at:
            self._next_report_at = now + _PROGRESS_INTERVAL_SECONDS
            notify_service("progress", done, total)
