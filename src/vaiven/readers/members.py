"""Nested files: the members of an archive and the attachments of an email or a PDF."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, build_limit_error, format_count
from vaiven.readers.detection import detect_format
from vaiven.readers.dispatch import run_reader
from vaiven.readers.limits import MAX_DEPTH
from vaiven.workers import create_temp_directory

type Member = tuple[str, Callable[[], bytes]]
"""A file name, and a function that unpacks the bytes."""

_MAX_LISTED_NAMES = 5
_INTERRUPTED = Notice("read_interrupted", "Some files inside could not be read just now.")


def append_members(job: Job, reading: Reading, members: list[Member]) -> Reading:
    """Append to `reading` the text of each of `members`, or its error message."""
    if not members:
        return reading
    if job.depth >= MAX_DEPTH:
        raise build_limit_error(f"It is nested inside more than {MAX_DEPTH} other files.")
    texts, failed_names = [reading.text], []
    notices = {notice.code: notice for notice in reading.notices}
    with create_temp_directory() as temp_directory:
        # The member's name is untrusted, so it is never used as a path.
        path = Path(temp_directory, "member")
        for index, (name, unpack) in enumerate(members):
            job.progress(index, len(members))
            name = " ".join(name.split())
            try:
                path.write_bytes(unpack())
                extraction = _extract_member(job, path, name, index, len(members))
            except (Refused, ServiceError) as error:
                if min(job.allowance.members, job.allowance.unpacked_bytes) < 0:
                    raise
                extraction = Reading(f"(Not read. {error.message})", "")
                failed_names.append(name)
                if isinstance(error, ServiceError):
                    notices[_INTERRUPTED.code] = _INTERRUPTED
            texts.append(f"[File: {name}]\n{extraction.text}")
            for notice in extraction.notices:
                notices.setdefault(notice.code, Notice(notice.code, f"{name}: {notice.message}"))
    all_notices = (
        *notices.values(),
        *([_build_failure_notice(failed_names)] if failed_names else []),
    )
    return replace(reading, text="\n\n".join(texts), notices=all_notices)


def _extract_member(job: Job, path: Path, name: str, done: int, total: int) -> Reading:
    def report_progress(_done: int, _total: int) -> None:
        job.progress(done, total)

    file_format = detect_format(path, name)
    return run_reader(
        replace(
            job,
            path=path,
            name=name,
            format=file_format,
            progress=report_progress,
            depth=job.depth + 1,
        )
    )


def _build_failure_notice(names: list[str]) -> Notice:
    listing = ", ".join(names[:_MAX_LISTED_NAMES]) + (
        ", …" if len(names) > _MAX_LISTED_NAMES else ""
    )
    return Notice(
        "members_not_read", f"{format_count(len(names), 'file')} inside not read: {listing}."
    )
