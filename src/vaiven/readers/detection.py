"""Detects a file's format from its bytes. The file name only breaks ties."""

import os
import re
import struct
from pathlib import Path
from typing import BinaryIO

from vaiven.core.errors import Refused
from vaiven.core.formats import Format
from vaiven.readers.registry import get_format, load_readers

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")

_HEAD_BYTES = 8192
_MAX_MOOV_BYTES = 8_000_000

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "wav": rb"(?:RIFF|RF64)....WAVE",
    "avi": rb"RIFF....AVI ",
    "aiff": rb"FORM....AIF[FC]",
    "ogg": rb"OggS\0",
    "flac": rb"fLaC[\0\x80]",
    "amr": rb"#!AMR",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]",
    "rtf": rb"(?:\xef\xbb\xbf)?\s*\{\\rtf",
    "pdf": rb"(?:\xef\xbb\xbf)?\s*%PDF-\d",
    "id3": rb"ID3[\x02-\x04]\0",
    "boxes": rb"....ftyp|\0...(?:moov|mdat|wide|free)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "zip": rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",
    "ole": OLE_SIGNATURE,
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), pattern) for name, pattern in _SIGNATURES.items()),
    re.S,
)
_PDF_WITH_PREFIX = re.compile(rb"%PDF-\d\.\d\s+%[\x80-\xff]{4}")
_CONTROL_BYTES = bytes([*range(7), *range(14, 26), *range(28, 32)])
_HTML = re.compile(
    rb"\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?:(?!-->).)*-->\s*)*<(?:!doctype\s+html|html\b)", re.I | re.S
)
_MAIL_START = re.compile(rb"(?:From \S.*\n)?[\w-]+:")
_MAIL_HEADER = re.compile(rb"^(from|received|message-id|mime-version|content-type):", re.I | re.M)
_OLE_SUFFIXES = {".doc": "doc", ".xls": "xls", ".ppt": "ppt"}


def detect_format(path: Path, name: str) -> Format:
    """Return the format, or UNKNOWN if it is not recognized. Raise `Refused` for an empty file."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not head:
            raise Refused("empty_file", f"{name} is empty.")
        for entry in load_readers().values():
            if entry.detect and entry.detect(head, name):
                return entry.format
        return get_format(_detect_format_name(file, head, Path(name).suffix.lower()))


def is_package(path: Path) -> bool:
    """Return whether `path` is a zip or OLE container, whose format only a parser can detect."""
    with path.open("rb") as file:
        return file.read(len(OLE_SIGNATURE)).startswith((b"PK", OLE_SIGNATURE))


def _detect_format_name(file: BinaryIO, head: bytes, suffix: str) -> str:
    signature = _SIGNATURE.match(head)
    match signature.lastgroup if signature else None:
        case None:
            return (
                "pdf"
                if _PDF_WITH_PREFIX.search(head, 0, 1024)
                else _detect_text_format(head, suffix)
            )
        case "zip":
            file.seek(0)
            return _detect_package_format(file.read()) or "zip"
        case "ole":
            file.seek(0)
            return _detect_ole_format(file.read(), suffix)
        case "boxes":
            return _detect_bmff_format(file, head)
        case "matroska":
            # The codec ids of the tracks: 0x86, a length, then V_ for video or A_ for audio.
            track_types = set(re.findall(rb"\x86[\x80-\xa0]([AV])_[A-Z]{2}", head))
            return "weba" if track_types == {b"A"} else "webm"
        case "id3":
            file.seek(10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:10]))))
            inner_signature = _SIGNATURE.match(file.read(8))
            return (
                str(inner_signature.lastgroup)
                if inner_signature and inner_signature.lastgroup in ("aac", "flac")
                else "mp3"
            )
        case name:
            return name


def _detect_package_format(data: bytes) -> str | None:
    import anydoc

    return anydoc.format_from_bytes(data)


def _detect_ole_format(data: bytes, suffix: str) -> str:
    format_name = _detect_package_format(data)
    if format_name in ("doc", "ppt", "xlsx"):
        return "xls" if format_name == "xlsx" else format_name
    if ENCRYPTED_PACKAGE in data:
        # The inner format is encrypted. Each of these readers refuses it as password-protected.
        return {".xlsx": "xlsx", ".xlsm": "xlsx", ".pptx": "pptx"}.get(suffix, "docx")
    return _OLE_SUFFIXES.get(suffix, "unknown")


def _detect_bmff_format(file: BinaryIO, head: bytes) -> str:
    """Distinguish HEIC, AVIF, MP4, M4A and MOV, which share the ISO BMFF container."""
    brands = head[8 : int.from_bytes(head[:4])] if head[4:8] == b"ftyp" else b"qt  "
    if re.search(rb"avi[fs]", brands):
        return "avif"
    if re.search(rb"hei[cxms]|hev[cx]|m[is]f1", brands):
        return "heic"
    track_types = set(re.findall(rb"hdlr.{8}(vide|soun)", _read_moov_box(file), re.S))
    if track_types == {b"soun"} or (not track_types and brands.startswith(b"M4A")):
        return "m4a"
    return "mov" if brands.startswith(b"qt") else "mp4"


def _read_moov_box(file: BinaryIO) -> bytes:
    start, end = 0, file.seek(0, os.SEEK_END)
    for _ in range(64):
        if start + 16 > end:
            break
        file.seek(start)
        size, box_type, long_size = struct.unpack("!I4sQ", file.read(16))
        size = long_size if size == 1 else size
        if box_type == b"moov":
            return file.read(min(size, _MAX_MOOV_BYTES))
        start += size or end
    return b""


def _detect_text_format(head: bytes, suffix: str) -> str:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or _is_bomless_utf16(head):
        head = head.replace(b"\0", b"").lstrip(b"\xff\xfe")
    else:
        head = head.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0") or head
        if len(head) - len(head.translate(None, _CONTROL_BYTES)) > 1 + len(head) // 50:
            return "unknown"
    has_sheet_suffix = suffix in (".csv", ".tsv", ".xls", ".xlsx")
    # Legacy programs export HTML tables as .xls. A real CSV may contain HTML in a cell.
    is_html_export = (
        has_sheet_suffix and head.lstrip().startswith(b"<") and b"<table" in head.lower()
    )
    if _HTML.match(head) or suffix in (".html", ".htm") or is_html_export:
        return "html"
    if _MAIL_START.match(head):
        headers = re.split(rb"\n\r?\n", head, maxsplit=1)[0]
        if suffix == ".eml" or len({name.lower() for name in _MAIL_HEADER.findall(headers)}) > 1:
            return "eml"
    return "csv" if has_sheet_suffix and not head.startswith(b"<?xml") else "text"


def _is_bomless_utf16(head: bytes) -> bool:
    min_nul_count, max_nul_count = sorted((head[0::2].count(0), head[1::2].count(0)))
    return min_nul_count == 0 and max_nul_count > len(head) / 4
