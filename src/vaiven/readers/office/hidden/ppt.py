"""PPT: hidden slides and shapes, and speaker notes, whose records are changed to an unused type.

Record types are those of Microsoft's [MS-PPT].
"""

import io
import struct
from collections.abc import Iterator

import olefile

from vaiven.readers.base import HiddenKind, Job, build_damaged_error
from vaiven.readers.office.hidden.office_art import (
    HEADER,
    Record,
    find_hidden_shapes,
    parse_children,
)

_STREAM = "PowerPoint Document"
_DOCUMENT, _SLIDE, _NOTES, _SLIDE_REFERENCE, _SLIDE_SHOW_INFO = 1000, 1006, 1008, 1011, 1017
_DRAWING, _OUTLINE, _PERSIST_DIRECTORY, _UNUSED_TYPE = 1036, 4080, 6002, 0x0BAD
_TEXT_TYPES = (4000, 4008)
_HIDDEN_FLAG = 0x04
_NOTES_OUTLINE = 2


def filter_ppt(job: Job, data: bytes) -> bytes:
    output = io.BytesIO(data)
    try:
        file = olefile.OleFileIO(output, write_mode=True)
        original = file.openstream(_STREAM).read()
        stream = bytearray(original)
        for record, kind in _find_hidden_records(memoryview(original)):
            job.omitted_content.add(kind)
            HEADER.pack_into(stream, record.offset, 0, _UNUSED_TYPE, len(record.body))
        file.write_stream(_STREAM, bytes(stream))
    except (OSError, struct.error, IndexError, ValueError) as error:
        raise build_damaged_error() from error
    return output.getvalue()


def _find_hidden_records(stream: memoryview) -> Iterator[tuple[Record, HiddenKind]]:
    records = list(parse_children(Record(-HEADER.size, 0, 0, stream)))
    hidden_offsets = {record.offset for record in records if _is_hidden_slide(record)}
    offsets_by_id = dict(_parse_persist_directories(records))
    for record in records:
        for child in parse_children(record) if record.type in (_DOCUMENT, _SLIDE, _NOTES) else ():
            if child.type == _DRAWING and record.type == _NOTES:
                yield child, "speaker notes"
            elif child.type == _DRAWING and record.offset in hidden_offsets:
                yield child, "hidden slides"
            elif child.type == _DRAWING:
                yield from ((shape, "hidden text") for shape in find_hidden_shapes(child))
            elif child.type == _OUTLINE:
                # Placeholder text is stored in the outline, after a reference to its slide.
                slide_offset = None
                for entry in parse_children(child):
                    if entry.type == _SLIDE_REFERENCE:
                        slide_offset = offsets_by_id.get(int.from_bytes(entry.body[:4], "little"))
                    elif entry.type in _TEXT_TYPES and child.instance == _NOTES_OUTLINE:
                        yield entry, "speaker notes"
                    elif entry.type in _TEXT_TYPES and slide_offset in hidden_offsets:
                        yield entry, "hidden slides"


def _is_hidden_slide(record: Record) -> bool:
    children = parse_children(record) if record.type == _SLIDE else ()
    return any(
        child.type == _SLIDE_SHOW_INFO and child.body[10] & _HIDDEN_FLAG for child in children
    )


def _parse_persist_directories(records: list[Record]) -> Iterator[tuple[int, int]]:
    """Yield each object's id and offset. A later save's entry replaces an earlier one."""
    for record in records:
        if record.type == _PERSIST_DIRECTORY:
            words = (word for (word,) in struct.iter_unpack("<I", record.body))
            for header in words:
                count, first_id = divmod(header, 1 << 20)
                yield from zip(range(first_id, first_id + count), words, strict=False)
