"""DOC: hidden text and text boxes, tracked deletions and comments, overwritten in place.

Structures and offsets are those of Microsoft's [MS-DOC].
"""

import io
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

import olefile

from vaiven.readers.base import HiddenKind, Job, build_damaged_error
from vaiven.readers.office import word97
from vaiven.readers.office.hidden import office_art
from vaiven.readers.office.hidden.styles import Style, resolve_hidden

_STYLESHEET, _CHARACTER_PAGES, _PARAGRAPH_PAGES = 0xA2, 0xFA, 0x102
_VANISH, _DELETED, _CHARACTER_STYLE = 0x083C, 0x0800, 0x4A30
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)
_PAGE_SIZE = 512
_COMMENT_STORY = 4
_NOTE_TABLES = {1: 0xAA, 5: 0x20A}
"""For the footnote and endnote stories, the FIB offset of the references; the texts follow."""
_TEXT_BOX_TABLES = {6: 0x25A, 7: 0x26A}
"""For the text box stories of the body and the headers, the FIB offset of their ranges."""
_DRAWINGS = 0x22A
_TEXT_BOX_ENTRY = struct.Struct("<14xI4x")
"""An FTXBXS, of which only the shape id is read."""
_OPTIONAL_HYPHEN = "\x1f"
"""Has no glyph, so it can replace a character without moving the offsets after it."""
_PRINTABLE = re.compile("[^\x00-\x1f]")


def filter_doc(job: Job, data: bytes) -> bytes:
    output = io.BytesIO(data)
    try:
        file = olefile.OleFileIO(output, write_mode=True)
        main_stream = file.openstream("WordDocument").read()
        if (table := word97.read_table_stream(file, main_stream)) is None:
            return data
        text = bytearray(main_stream)
        for start, end, width, kind in _find_hidden_ranges(main_stream, table):
            if kind != "deleted text" and not job.visible_only:
                continue
            encoding = "latin-1" if width == 1 else "utf-16-le"
            characters = text[start:end].decode(encoding, "surrogatepass")
            if _PRINTABLE.search(characters):
                job.omitted_content.add(kind)
            replacement = _PRINTABLE.sub(
                lambda c: _OPTIONAL_HYPHEN * (1 + (c[0] > "\uffff")), characters
            )
            text[start:end] = replacement.encode(encoding)
        file.write_stream("WordDocument", bytes(text))
    except (OSError, struct.error, IndexError, ValueError) as error:
        raise build_damaged_error() from error
    return output.getvalue()


def _find_hidden_ranges(
    main_stream: bytes, table: bytes
) -> Iterator[tuple[int, int, int, HiddenKind]]:
    """Yield the start and end offsets in `main`, the bytes per character, and the kind."""
    styles = dict(enumerate(_parse_styles(main_stream, table)))
    runs = dict(_parse_pages(main_stream, table, _CHARACTER_PAGES, 1))
    paragraphs = dict(_parse_pages(main_stream, table, _PARAGRAPH_PAGES, 13))
    run_starts, paragraph_starts = sorted(runs), sorted(paragraphs)
    boundaries = sorted({*runs, *paragraphs})
    story_lengths = word97.get_story_lengths(main_stream)
    comments_start = sum(story_lengths[:_COMMENT_STORY])
    comments_end = comments_start + story_lengths[_COMMENT_STORY]
    pieces = word97.parse_pieces(main_stream, table)
    for start, end, width in word97.locate_text(pieces, comments_start, comments_end):
        yield start, end, width, "comments"
    for box_start, box_end in _find_hidden_text_boxes(main_stream, table):
        for start, end, width in word97.locate_text(pieces, box_start, box_end):
            yield start, end, width, "hidden text"
    hidden_ranges: list[tuple[int, int, int, HiddenKind]] = []
    for range_start, range_end, width in word97.locate_text(pieces, 0, pieces[-1][1]):
        inner_boundaries = boundaries[
            bisect_right(boundaries, range_start) : bisect_right(boundaries, range_end - 1)
        ]
        for start, end in pairwise([range_start, *inner_boundaries, range_end]):
            run = runs[run_starts[bisect_right(run_starts, start) - 1]]
            paragraph = paragraphs[paragraph_starts[bisect_right(paragraph_starts, start) - 1]]
            properties = _parse_properties(run[1 : 1 + run[0]] if run else b"")
            # A paragraph's style follows its length, which takes two bytes if the first is 0.
            paragraph_style = paragraph[1:3] if paragraph[:1] != b"\0" else paragraph[2:4]
            style_ids = (
                int.from_bytes(paragraph_style, "little"),
                properties.get(_CHARACTER_STYLE),
            )
            style_hides = any(resolve_hidden(styles, key) for key in style_ids)
            # 0x80 takes the style's value, and 0x81 inverts it.
            toggle = {0: False, 1: True, 0x81: not style_hides}
            if toggle.get(properties.get(_VANISH, 0x80), style_hides):
                hidden_ranges.append((start, end, width, "hidden text"))
            elif properties.get(_DELETED, 0) & 1:
                hidden_ranges.append((start, end, width, "deleted text"))
    hidden_ranges.sort()
    yield from hidden_ranges
    for reference, note_start, note_end in _parse_notes(main_stream, table):
        for offset, _, _ in word97.locate_text(pieces, reference, reference + 1):
            index = bisect_right(hidden_ranges, offset, key=itemgetter(0)) - 1
            if index >= 0 and offset < hidden_ranges[index][1]:
                for start, end, width in word97.locate_text(pieces, note_start, note_end):
                    yield start, end, width, hidden_ranges[index][3]


def _find_hidden_text_boxes(main_stream: bytes, table: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end character positions of each hidden shape's text."""
    hidden_ids = set(_find_hidden_shape_ids(main_stream, table))
    story_lengths = word97.get_story_lengths(main_stream)
    for story, fib_offset in _TEXT_BOX_TABLES.items():
        if not (hidden_ids and story_lengths[story]):
            continue
        offset, size = struct.unpack_from("<II", main_stream, fib_offset)
        box_count, story_start = size // (4 + _TEXT_BOX_ENTRY.size), sum(story_lengths[:story])
        bounds = struct.unpack_from(f"<{box_count + 1}I", table, offset)
        entries = _TEXT_BOX_ENTRY.iter_unpack(table[offset + 4 * len(bounds) : offset + size])
        for (shape_id,), (start, end) in zip(entries, pairwise(bounds), strict=True):
            if shape_id in hidden_ids:
                yield story_start + start, story_start + end


def _find_hidden_shape_ids(main_stream: bytes, table: bytes) -> Iterator[int]:
    position, size = struct.unpack_from("<II", main_stream, _DRAWINGS)
    end = position + size
    while position + office_art.HEADER.size <= end:
        record_end = (
            position + office_art.HEADER.size + office_art.HEADER.unpack_from(table, position)[2]
        )
        drawing = office_art.Record(0, 0, 0, memoryview(table)[position:record_end])
        for shape in office_art.find_hidden_shapes(drawing):
            yield from office_art.find_shape_ids(shape)
        position = record_end + 1  # One byte labels the next drawing.


def _parse_notes(main_stream: bytes, table: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the character positions of each note's reference, and of its text's start and end."""
    story_lengths = word97.get_story_lengths(main_stream)
    for story, fib_offset in _NOTE_TABLES.items():
        references_offset, size, texts_offset = struct.unpack_from("<3I", main_stream, fib_offset)
        if not (size and story_lengths[story]):
            continue
        note_count, story_start = (size - 4) // 6, sum(story_lengths[:story])
        references = struct.unpack_from(f"<{note_count}I", table, references_offset)
        bounds = struct.unpack_from(f"<{note_count + 1}I", table, texts_offset)
        for reference, (start, end) in zip(references, pairwise(bounds), strict=True):
            yield reference, story_start + start, story_start + end


def _parse_pages(
    main_stream: bytes, table: bytes, fib_offset: int, entry_size: int
) -> Iterator[tuple[int, bytes]]:
    """Yield the start offset of each run or paragraph, and the bytes of its properties."""
    offset, size = struct.unpack_from("<II", main_stream, fib_offset)
    page_count = (size - 4) // 8
    for page_number in struct.unpack_from(f"<{page_count}I", table, offset + 4 * (page_count + 1)):
        page_start = (page_number & 0x3FFFFF) * _PAGE_SIZE
        page = main_stream[page_start : page_start + _PAGE_SIZE]
        for index, start in enumerate(struct.unpack_from(f"<{page[-1]}I", page)):
            position = 2 * page[4 * (page[-1] + 1) + entry_size * index]
            yield start, page[position:] if position else b""


def _parse_properties(modifiers: bytes) -> dict[int, int]:
    properties, position = {}, 0
    while position + 2 < len(modifiers):
        (code,) = struct.unpack_from("<H", modifiers, position)
        size = _OPERAND_SIZES[code >> 13] or 1 + modifiers[position + 2]
        properties[code] = int.from_bytes(modifiers[position + 2 : position + 2 + size], "little")
        position += 2 + size
    return properties


def _parse_styles(main_stream: bytes, table: bytes) -> Iterator[Style[int]]:
    (position,) = struct.unpack_from("<I", main_stream, _STYLESHEET)
    header_size, style_count, base_size = struct.unpack_from("<3H", table, position)
    position += 2 + header_size
    for _ in range(style_count):
        (size,) = struct.unpack_from("<H", table, position)
        style, position = table[position + 2 : position + 2 + size], position + 2 + size + size % 2
        parent, style_type = divmod(int.from_bytes(style[2:4], "little"), 16)
        if style_type not in (1, 2):  # Only paragraph and character styles apply to a run.
            yield Style(None, None)
            continue
        offset = base_size + 4 + 2 * struct.unpack_from("<H", style, base_size)[0]
        if style_type == 1:  # Its paragraph properties come first.
            (length,) = struct.unpack_from("<H", style, offset)
            offset += 2 + length + length % 2
        length = int.from_bytes(style[offset : offset + 2], "little")
        vanish = _parse_properties(style[offset + 2 : offset + 2 + length]).get(_VANISH, 0x80)
        yield Style(parent, None if vanish == 0x80 else bool(vanish))
