"""Copies merged HTML table cells into every position they span; the converter leaves blanks."""

import re

from vaiven.readers.base import build_limit_error
from vaiven.readers.limits import MAX_CHARACTERS

_SPAN = re.compile(r"""\s(row|col)span\s*=\s*["']?(\d{1,9})["']?""", re.I)
_TABLE_TAG = re.compile(r"(</?table\b)", re.I)
_ROW = re.compile(r"(?=<tr\b)", re.I)
_CELL = re.compile(r"(?=<t[dh]\b)", re.I)
_ROW_END = re.compile(r"(?=</tr\b)", re.I)
_MAX_COLUMNS = 1000


def expand_merged_cells(html: str) -> str:
    if not any(attribute in html for attribute in ("span=", "Span=", "SPAN=")):
        return html
    fragments, remaining_length = _TABLE_TAG.split(html), MAX_CHARACTERS
    for index in range(2, len(fragments) - 1, 2):
        # Expand innermost tables only: outer tables are page layout.
        is_innermost = "/" not in fragments[index - 1] and "/" in fragments[index + 1]
        if is_innermost and _SPAN.search(fragments[index]):
            fragments[index] = _expand_table(fragments[index], remaining_length)
            remaining_length -= len(fragments[index])
    return "".join(fragments)


def _expand_table(table: str, remaining_length: int) -> str:
    table_start, *rows = _ROW.split(table)
    row_spans: dict[int, tuple[str, int]] = {}
    for row_index, row in enumerate(rows):
        content, *row_end = _ROW_END.split(row, maxsplit=1)
        row_start, *cells = _CELL.split(content)
        cells_by_column = {
            column: cell for column, (cell, end) in row_spans.items() if end > row_index
        }
        column = 0
        for cell in cells:
            tag, bracket, body = cell.partition(">")
            spans = {kind.lower(): int(count) for kind, count in _SPAN.findall(tag)}
            unmerged_cell = _SPAN.sub("", tag) + bracket + body
            # A cell that is alone in its row is a title or a note, and is not repeated.
            is_only_cell = len(cells) == 1 and not cells_by_column
            for _ in range(1 if is_only_cell else min(spans.get("col") or 1, _MAX_COLUMNS)):
                while column in cells_by_column:
                    column += 1
                cells_by_column[column] = unmerged_cell
                if (
                    remaining_length := remaining_length
                    - len(unmerged_cell) * min(spans.get("row") or 1, len(rows))
                ) < 0:
                    raise build_limit_error("A table's merged cells repeat too much text.")
                if spans.get("row", 1) > 1:
                    row_spans[column] = (unmerged_cell, row_index + spans["row"])
        grid = (
            cells_by_column.get(index, "<td></td>")
            for index in range(max(cells_by_column, default=-1) + 1)
        )
        rows[row_index] = "".join([row_start, *grid, *row_end])
    return table_start + "".join(rows)
