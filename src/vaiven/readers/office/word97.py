"""Extracts the text stored after a DOC file's body: headers, comments and text boxes.

Offsets are those of Microsoft's [MS-DOC]: the FIB, then the piece table (Clx).
"""

import io
import re
import struct
from collections.abc import Iterator

import olefile

from vaiven.readers.base import Job, build_damaged_error
from vaiven.readers.office.preprocessing import PreprocessedFile

# The stories in storage order. anydoc parses those with an empty label.
_STORY_LABELS = ("", "", "Page header or footer", "", "Comment", "", "Text box", "Text box")
_WORD_97 = 0xC1
_ENCRYPTED, _SECOND_TABLE = 0x0100, 0x0200
_ONE_BYTE_TEXT = 0x40000000
_FIELD_CODE = re.compile("\x13[^\x13\x14\x15]*[\x14\x15]")


def preprocess_doc(job: Job, data: bytes) -> PreprocessedFile:
    try:
        return PreprocessedFile(data, _extract_stories(olefile.OleFileIO(io.BytesIO(data))))
    except (OSError, struct.error, IndexError, ValueError) as error:
        raise build_damaged_error() from error


def read_table_stream(file: olefile.OleFileIO, main_stream: bytes) -> bytes | None:
    """Return None for a file that is encrypted or older than Word 97."""
    version, flags = struct.unpack_from("<H6xH", main_stream, 2)
    if version < _WORD_97 or flags & _ENCRYPTED:
        return None
    return bytes(file.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read())


def get_story_lengths(main_stream: bytes) -> tuple[int, ...]:
    return struct.unpack_from("<8I", main_stream, 0x4C)


def _extract_stories(file: olefile.OleFileIO) -> list[str]:
    main_stream = file.openstream("WordDocument").read()
    lengths = get_story_lengths(main_stream)
    if not any(lengths[2:]) or (table := read_table_stream(file, main_stream)) is None:
        return []
    pieces, lines, start = parse_pieces(main_stream, table), [], 0
    for label, length in zip(_STORY_LABELS, lengths, strict=True):
        if label:
            story = "".join(
                main_stream[first:last].decode("cp1252" if width == 1 else "utf-16-le", "replace")
                for first, last, width in locate_text(pieces, start, start + length)
            )
            paragraphs = _FIELD_CODE.sub("", story).split("\r")
            texts = (re.sub(r"[\x00-\x20]+", " ", line).strip() for line in paragraphs)
            lines += [f"{label}: {text}" for text in texts if text]
        start += length
    return lines


def parse_pieces(main_stream: bytes, table: bytes) -> list[tuple[int, int, int]]:
    """Return the start character, end character and file location of each piece table entry."""
    (offset,) = struct.unpack_from("<I", main_stream, 0x1A2)
    while table[offset] == 1:
        offset += 3 + struct.unpack_from("<H", table, offset + 1)[0]
    piece_count = (struct.unpack_from("<I", table, offset + 1)[0] - 4) // 12
    bounds = struct.unpack_from(f"<{piece_count + 1}I", table, offset + 5)
    locations = struct.iter_unpack(
        "<2xI2x", table[offset + 9 + 4 * piece_count :][: 8 * piece_count]
    )
    return [(bounds[i], bounds[i + 1], location) for i, (location,) in enumerate(locations)]


def locate_text(
    pieces: list[tuple[int, int, int]], start: int, end: int
) -> Iterator[tuple[int, int, int]]:
    """Yield the byte ranges of characters `start` to `end`, each with its bytes per character."""
    for first, last, location in pieces:
        low, high = max(start, first) - first, min(end, last) - first
        width = 1 if location & _ONE_BYTE_TEXT else 2
        offset = (location ^ _ONE_BYTE_TEXT) // 2 if width == 1 else location
        if low < high:
            yield offset + width * low, offset + width * high, width
