"""Zip archives."""

import contextlib
import lzma
import zlib
from compression.zstd import ZstdError
from functools import partial
from zipfile import BadZipFile, ZipFile, ZipInfo

from vaiven.core.errors import Refused
from vaiven.readers.base import (
    Job,
    Reading,
    build_damaged_error,
    build_password_error,
    format_count,
)
from vaiven.readers.members import Member, append_members

_ENCRYPTED_FLAG = 0x1
_UTF8_NAME_FLAG = 0x800


def read_zip(job: Job) -> Reading:
    with ZipFile(job.path) as archive:
        entries = [entry for entry in archive.infolist() if _is_regular_file(entry)]
        if not entries:
            raise Refused("empty_file", "The archive holds no files.")
        job.allowance.charge_unpacked(len(entries), sum(entry.file_size for entry in entries))
        if all(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
            raise build_password_error()
        extent = format_count(len(entries), "file")
        listing = [f"- {_decode_name(entry)} ({entry.file_size:,} bytes)" for entry in entries]
        members: list[Member] = [
            (_decode_name(file_entry), partial(_unpack_entry, archive, file_entry))
            for file_entry in entries
        ]
        text = "\n".join([f"An archive of {extent}:", *listing])
        return append_members(job, Reading(text, extent), members)


def _is_regular_file(entry: ZipInfo) -> bool:
    """Return False for directories and for the metadata files that macOS Finder adds."""
    name = entry.filename
    return not (name.endswith(("/", ".DS_Store")) or name.startswith("__MACOSX/"))


def _decode_name(entry: ZipInfo) -> str:
    # macOS and Linux tools write UTF-8 names without setting the UTF-8 flag.
    if not entry.flag_bits & _UTF8_NAME_FLAG:
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _unpack_entry(archive: ZipFile, entry: ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED_FLAG:
        raise build_password_error()
    try:
        with archive.open(entry) as member:
            # Limit the read to the declared size, which is what the budget was charged.
            return member.read(entry.file_size + 1)
    except NotImplementedError as error:
        raise Refused("unsupported_file", "Its compression method cannot be read.") from error
    except (BadZipFile, zlib.error, lzma.LZMAError, ZstdError, EOFError, OSError) as error:
        raise build_damaged_error() from error
