"""The sheet model, which holds displayed values, and its rendering as text."""

from dataclasses import dataclass, field
from itertools import islice

from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, build_limit_error, format_count
from vaiven.readers.limits import MAX_CELLS
from vaiven.readers.tables import format_table

_HEADER_SEARCH_ROWS = 30


@dataclass
class Sheet:
    """Row and column indexes are zero-based."""

    name: str
    is_hidden: bool = False
    rows: dict[int, list[str]] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    _cell_count: int = 0

    def add_row(self, row_index: int, cells: list[str]) -> None:
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            self.rows[row_index] = cells
            self._count_cells(len(cells))

    def set_rows(self, rows: list[list[str]]) -> None:
        """Set all `rows` at once, which is several times faster than `add_row`."""
        self._count_cells(sum(map(len, rows)))
        self.rows = dict(enumerate(rows))
        for row_index in [
            row_index for row_index, row in enumerate(rows) if not row or not row[-1]
        ]:
            self._cell_count -= len(cells := self.rows.pop(row_index))
            self.add_row(row_index, cells)

    def _count_cells(self, count: int) -> None:
        self._cell_count += count
        if self._cell_count > MAX_CELLS:
            raise build_limit_error(f"A sheet has more than {MAX_CELLS:,} cells.")

    def get_value(self, row: int, column: int) -> str:
        cells = self.rows.get(row, ())
        return cells[column] if column < len(cells) else ""

    def add_comment(self, row: int, column: int, text: str) -> None:
        value = self.get_value(row, column)
        reference = f"{_format_column_name(column)}{row + 1}" + (f" ({value})" if value else "")
        self.comments.append(f"Comment on {reference}: {' '.join(text.split())}")

    def merge_cells(self, top: int, left: int, bottom: int, right: int) -> None:
        """Copy a merged cell's value across its range, in non-empty rows. Bounds are inclusive."""
        if not (value := self.get_value(top, left)):
            return
        self._count_cells(bottom - top + 1)
        for row_index in range(top, bottom + 1):
            cells = self.rows.get(row_index)
            # A cell that is alone in its row is a title or a note, and is not repeated.
            if cells is None or (row_index == top and len(cells) == 1):
                continue
            self._count_cells(right - left + 1)
            cells.extend([""] * (left - len(cells)))
            cells[left : right + 1] = [value] * (right - left + 1)


def _format_column_name(column: int) -> str:
    quotient, remainder = divmod(column, 26)
    return (_format_column_name(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def render_workbook(job: Job, sheets: list[Sheet]) -> Reading:
    for sheet in sheets:
        sheet.notes[:0] = job.filter_comments(sheet.comments)
    if not any(sheet.rows or sheet.notes for sheet in sheets):
        return Reading("", "")
    extent = format_count(sum(len(sheet.rows) for sheet in sheets), "row")
    if len(sheets) > 1:
        extent += f" in {len(sheets):,} sheets"
    text = "\n\n".join("\n".join(_render_sheet(sheet)) for sheet in sheets)
    if not any(map(_has_hidden_values, sheets)):
        return Reading(text, extent)
    message = "Hidden or filtered sheets, rows or columns were read too, and marked as hidden."
    return Reading(text, extent, notices=(Notice("hidden_cells", message),))


def _has_hidden_values(sheet: Sheet) -> bool:
    if not sheet.rows:
        return False
    width = max(map(len, sheet.rows.values())) if sheet.hidden_columns else 0
    has_hidden_column = any(column < width for column in sheet.hidden_columns)
    return sheet.is_hidden or has_hidden_column or not sheet.hidden_rows.isdisjoint(sheet.rows)


def _render_sheet(sheet: Sheet) -> list[str]:
    name = " ".join(sheet.name.split())
    lines = [f"[Sheet: {name}{', hidden' if sheet.is_hidden else ''}]"] if name else []
    if not sheet.rows:
        return lines + (sheet.notes or ["(This sheet is empty.)"])
    row_indexes = sorted(sheet.rows)
    rows = list(map(sheet.rows.__getitem__, row_indexes))
    header_index = _find_header_index(rows)
    body = [" | ".join(dict.fromkeys(filter(None, row))) for row in rows[:header_index]]
    table = format_table(_label_columns(rows[header_index:], sheet.hidden_columns))
    separator = table.pop(1)
    body += table
    if sheet.hidden_rows:
        for index, row_index in enumerate(row_indexes):
            if row_index in sheet.hidden_rows:
                body[index] += " (hidden row)"
    body.insert(header_index + 1, separator)
    return lines + body + (["", *sheet.notes] if sheet.notes else [])


def _find_header_index(rows: list[list[str]]) -> int:
    """Return the index of the first row with several values; earlier rows are titles."""
    for index, row in enumerate(islice(rows, _HEADER_SEARCH_ROWS)):
        if len(row) - row.count("") > 1:
            return index
    return 0


def _label_columns(rows: list[list[str]], hidden_columns: set[int]) -> list[list[str]]:
    """Label the headers of `hidden_columns` and remove empty columns."""
    width = max(map(len, rows))
    header = rows[0] + [""] * (width - len(rows[0]))
    empty_columns = {column for column, heading in enumerate(header) if not heading}
    for row in rows if empty_columns else ():
        empty_columns.difference_update([column for column, value in enumerate(row) if value])
        if not empty_columns:
            break
    for column in hidden_columns:
        if column < width:
            header[column] = f"{header[column]} (hidden column)".lstrip()
    rows[0] = header
    if not empty_columns:
        return rows
    return [
        [value for column, value in enumerate(row) if column not in empty_columns] for row in rows
    ]
