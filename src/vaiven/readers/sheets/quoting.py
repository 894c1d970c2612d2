"""Parses CSV with quotes. An unmatched (stray) quote affects only its own row."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from vaiven.readers.limits import MAX_CHARACTERS

csv.field_size_limit(MAX_CHARACTERS)


class _Row(NamedTuple):
    cells: list[str]
    end: int
    has_stray_quote: bool


def parse_quoted_rows(text: str, delimiter: str, stray_offsets: list[int]) -> Iterator[list[str]]:
    """Yield the rows of `text`, appending to `stray_offsets` the start of each malformed row."""
    source, start, column_count = io.StringIO(text), 0, 0
    while start < len(text):
        try:
            for cells in csv.reader(
                source, delimiter=delimiter, skipinitialspace=True, strict=True
            ):
                start, column_count = source.tell(), len(cells) or column_count
                yield cells
        except csv.Error:
            row = _recover_row(text, start, delimiter, column_count)
            if row.has_stray_quote:
                stray_offsets.append(start)
            start = source.seek(row.end)
            yield row.cells


def _recover_row(text: str, start: int, delimiter: str, column_count: int) -> _Row:
    """Treat a stray quote as literal, unless only a quoted cell gives rows of `column_count`."""
    quoted_row = _parse_row(text, start, _compile_cell_pattern(delimiter, encloses_strays=True))
    first_row = row = _parse_row(
        text, start, pattern := _compile_cell_pattern(delimiter, encloses_strays=False)
    )
    while len(row.cells) == column_count and row.end < quoted_row.end:
        row = _parse_row(text, row.end, pattern)
    return quoted_row if len(quoted_row.cells) == column_count != len(row.cells) else first_row


def _parse_row(text: str, start: int, cell_pattern: re.Pattern[str]) -> _Row:
    cells, has_stray_quote = [], False
    for match in cell_pattern.finditer(text, start):
        value = match["sound"] if match["sound"] is not None else match["stray"]
        cells.append(match["bare"] if value is None else value.replace('""', '"'))
        has_stray_quote |= match["sound"] is None and match[0].lstrip(" ").startswith('"')
        if match["end"] in "\n":
            break
    return _Row(cells, match.end(), has_stray_quote)


@cache
def _compile_cell_pattern(delimiter: str, encloses_strays: bool) -> re.Pattern[str]:
    separators = re.escape(delimiter) + r"\n"
    # A quote at the start of a cell opens that cell, so the previous quote is unclosed.
    inner_quote = rf'(?<![{separators}])"(?! *(?:[{separators}]|\Z))'
    content = f'(?:[^"]++|{inner_quote})*+' if encloses_strays else f"[^{separators}]*"
    return re.compile(
        f' *+(?:"(?P<sound>(?:[^"]++|"")*+)" *|"(?P<stray>{content})(?<![{separators}])" *'
        rf"|(?P<bare>[^{separators}]*))(?P<end>[{separators}]|\Z)"
    )
