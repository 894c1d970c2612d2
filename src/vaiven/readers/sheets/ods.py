"""Streaming ODS reader. ODS cells store their displayed text."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from vaiven.readers.base import Job, Reading, build_damaged_error
from vaiven.readers.package import Package
from vaiven.readers.sheets.grid import Sheet, render_workbook

_OFFICE, _TABLE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "text", "style")
)
_VALUE_ATTRIBUTES = [
    _OFFICE + name for name in ("value", "date-value", "time-value", "boolean-value")
]
_SPACING = {_TEXT + "s": " ", _TEXT + "tab": " ", _TEXT + "line-break": "\n"}
_ROW_GROUPS = {_TABLE + name for name in ("table-row-group", "table-header-rows", "table-rows")}
_MAX_COLUMNS = 16_384
_MIN_PROGRESS_BYTES = 1_000_000


def read_ods(job: Job) -> Reading:
    package = Package(job, job.path.read_bytes())
    tables: dict[Element, _SheetBuilder] = {}
    for root, is_complete in package.stream_part("content.xml"):
        if package.size > _MIN_PROGRESS_BYTES:
            job.progress(package.bytes_streamed // 1000, package.size // 1000)
        for element in root.iterfind(f"{_OFFICE}body/*/{_TABLE}table"):
            if element not in tables:
                tables[element] = _SheetBuilder(element.get(_TABLE + "name", ""))
            for row in _pop_rows(element, is_complete):
                tables[element].add_row(row)
    hidden_styles = {
        style.get(_STYLE + "name")
        for style in root.iter(_STYLE + "style")
        if style.find(f"*[@{_TABLE}display='false']") is not None
    }
    for element, table in tables.items():
        table.sheet.is_hidden = element.get(_TABLE + "style-name", "") in hidden_styles
        table.apply_layout(element)
    return render_workbook(job, [table.sheet for table in tables.values()])


def _pop_rows(parent: Element, is_complete: bool) -> Iterator[Element]:
    """Remove and yield the fully parsed rows. The last is incomplete unless `is_complete`."""
    remaining = []
    for index, child in enumerate(parent, 1):
        is_parsed = is_complete or index < len(parent)
        if child.tag == _TABLE + "table-row" and is_parsed:
            yield child
            continue
        if child.tag in _ROW_GROUPS:
            yield from _pop_rows(child, is_parsed)
        if not (child.tag in _ROW_GROUPS and is_parsed):
            remaining.append(child)
    parent[:] = remaining


class _SheetBuilder:
    def __init__(self, name: str) -> None:
        self.sheet = Sheet(name)
        self._next_row = 0
        self._merges: list[tuple[int, int, int, int]] = []

    def add_row(self, row: Element) -> None:
        cells, repeat_count = (
            self._parse_cells(row),
            int(row.get(_TABLE + "number-rows-repeated", 1)),
        )
        for row_index in range(self._next_row, self._next_row + repeat_count) if cells else ():
            self.sheet.add_row(row_index, cells.copy())
            if _is_hidden(row):
                self.sheet.hidden_rows.add(row_index)
        self._next_row += repeat_count

    def apply_layout(self, element: Element) -> None:
        column = 0
        for columns in element.iter(_TABLE + "table-column"):
            end = min(column + _get_repeat_count(columns), _MAX_COLUMNS)
            if _is_hidden(columns):
                self.sheet.hidden_columns.update(range(column, end))
            column = end
        for merge in self._merges:
            self.sheet.merge_cells(*merge)

    def _parse_cells(self, row: Element) -> list[str]:
        cells: list[str] = []
        top, column = self._next_row, 0
        for cell in row:
            repeat_count = _get_repeat_count(cell)
            if text := _join_paragraphs(cell) or next(
                filter(None, map(cell.get, _VALUE_ATTRIBUTES)), ""
            ):
                if column + repeat_count > _MAX_COLUMNS:
                    raise build_damaged_error("The file is damaged: a cell lies outside the sheet.")
                cells += [""] * (column - len(cells)) + [text] * repeat_count
                extra_rows = int(cell.get(_TABLE + "number-rows-spanned", 1)) - 1
                extra_columns = int(cell.get(_TABLE + "number-columns-spanned", 1)) - 1
                if extra_rows or extra_columns:
                    self._merges.append((top, column, top + extra_rows, column + extra_columns))
            if (annotation := cell.find(_OFFICE + "annotation")) is not None:
                self.sheet.add_comment(top, column, _join_paragraphs(annotation))
            column += repeat_count
        return cells


def _get_repeat_count(element: Element) -> int:
    return int(element.get(_TABLE + "number-columns-repeated", 1))


def _is_hidden(element: Element) -> bool:
    return element.get(_TABLE + "visibility", "visible") != "visible"


def _join_paragraphs(element: Element) -> str:
    return "\n".join(map(_extract_text, element.findall(_TEXT + "p"))).strip()


def _extract_text(element: Element) -> str:
    text = _SPACING.get(element.tag) or element.text or ""
    for child in element:
        text += _extract_text(child) + (child.tail or "")
    target = element.get("{http://www.w3.org/1999/xlink}href", text)
    return text if target == text else f"[{text}]({target})"
