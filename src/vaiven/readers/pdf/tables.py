"""Repairs multi-page tables, for which the parser treats each page's first row as a header."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_TABLE = re.compile(r"^(\|.*)\n(\|---.*)((?:\n\|.*)*)", re.M)
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_YEAR = re.compile(r"(?:19|20)\d\d")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORDS = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*")
_MAX_MARGIN_LENGTH = 200
"""The maximum length of a page header or footer. Longer text is prose, which ends a table."""
_SAMPLE_ROW_COUNT = 8


@dataclass(frozen=True)
class _OpenTable:
    """The table that ends a page and may continue on the next."""

    header: str
    first_row: str
    """As parsed. If the next page starts with the same row, it is a repeated header."""


def repair_table_headers(pages: Iterable[str]) -> Iterator[str]:
    """Yield the text of `pages`, adding a header to each table that starts with a data row."""
    open_table: _OpenTable | None = None
    for text in pages:
        fragments, end, previous_table, open_table = [], 0, open_table, None
        for table in _TABLE.finditer(text) if "|---" in text else ():
            prefix, (row, separator, body) = text[end : table.start()], table.groups()
            header = _infer_header(
                row, body, None if end or not _is_margin(prefix) else previous_table
            )
            fragments += [
                prefix,
                table[0] if header is None else f"{header}\n{separator}\n{row}{body}",
            ]
            end, open_table = table.end(), _OpenTable(header or row, row)
        if not _is_margin(text[end:]):
            open_table = None
        yield "".join([*fragments, text[end:]])


def _is_margin(text: str) -> bool:
    return len(text) <= _MAX_MARGIN_LENGTH


def _infer_header(row: str, body: str, open_table: _OpenTable | None) -> str | None:
    """Return the header to insert: None if `row` is a header, a blank one if it is unknown."""
    if open_table and row in (open_table.header, open_table.first_row):
        return None
    first_cells = _split_cells(row)
    rows = map(_split_cells, body.split("\n", _SAMPLE_ROW_COUNT + 1)[1 : _SAMPLE_ROW_COUNT + 1])
    score = sum(
        _score_cell(cell, column_values)
        for cell, *column_values in zip(first_cells, *rows, strict=False)
    )
    # Except after a page break, most cells must look like data.
    if score < 0 or (open_table is None and score * 2 <= len(first_cells)):
        return None
    if open_table and score and len(first_cells) == len(_split_cells(open_table.header)):
        return open_table.header
    return "|" + "  |" * len(first_cells)


def _score_cell(cell: str, column_values: list[str]) -> int:
    """Return 1 if `cell` resembles `column_values`, -1 if it resembles their header, else 0."""
    if not cell:
        return 0
    if cell in column_values:
        return 1
    patterns = [_get_cell_pattern(value) for value in column_values if value]
    is_numeric = 2 * sum("0" in pattern for pattern in patterns) > len(patterns)
    return (1 if _get_cell_pattern(cell) in patterns else -1) if is_numeric else 0


def _get_cell_pattern(cell: str) -> str:
    """Reduce `cell` to a pattern. Years have their own, since they often head numeric columns."""
    return "0000" if _YEAR.fullmatch(cell) else _NUMBER.sub("0", _WORDS.sub("a", cell))


def _split_cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL_SEPARATOR.split(line)[1:-1]]
