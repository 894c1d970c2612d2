"""Streaming XLSX reader: no library provides displayed values and hidden cells at every size."""

import re
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from vaiven.core.errors import Refused
from vaiven.readers.base import Job, Reading, build_damaged_error, format_placeholder
from vaiven.readers.package import Package, Relation, get_relation_id, join_paragraphs
from vaiven.readers.sheets.grid import Sheet, render_workbook
from vaiven.readers.sheets.number_formats import (
    BUILT_IN_FORMATS,
    Formatter,
    compile_format,
    format_general,
)

_TRUE_VALUES = ("1", "true")
_DIGITS = "0123456789"
_MAX_COLUMNS = 16_384
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MIN_PROGRESS_BYTES = 1_000_000


def read_xlsx(job: Job) -> Reading:
    return render_workbook(job, list(_Workbook(job).iter_sheets()))


class _Workbook:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._package = package = Package(job, job.path.read_bytes())
        main_part = package.find_main_part()
        if main_part.endswith(".bin"):
            raise Refused("unsupported_file", "XLSB cannot be read. Save it as XLSX.")
        self._root, self._relations = (
            package.parse_part(main_part),
            package.read_relations(main_part),
        )
        self._namespace = self._root.tag.removesuffix("workbook")
        parts = dict(self._relations.values())
        self._formatters = self._load_formatters(parts.get("styles", ""))
        self._report_progress()
        self._strings = self._load_shared_strings(parts.get("sharedStrings", ""))

    def iter_sheets(self) -> Iterator[Sheet]:
        for entry in self._root.iterfind("{*}sheets/{*}sheet"):
            sheet = Sheet(entry.get("name", ""), entry.get("state", "visible") != "visible")
            if part := self._relations.get(get_relation_id(entry)):
                root = self._read_rows(sheet, part.target)
                _read_layout(sheet, root)
                self._read_notes(sheet, root, self._package.read_relations(part.target))
            yield sheet

    def _report_progress(self) -> None:
        if self._package.size > _MIN_PROGRESS_BYTES:
            self._job.progress(self._package.bytes_streamed // 1000, self._package.size // 1000)

    def _load_formatters(self, part: str) -> dict[str | None, Formatter]:
        """Return a formatter for each value of a cell's `s` attribute."""
        settings = self._root.find("{*}workbookPr")
        is_1904_epoch = settings is not None and settings.get("date1904") in _TRUE_VALUES
        styles = self._package.parse_part(part)
        codes = {str(format_id): code for format_id, code in BUILT_IN_FORMATS.items()}
        for entry in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[entry.get("numFmtId", "")] = entry.get("formatCode", "")
        formatters: dict[str | None, Formatter] = {
            str(index): compile_format(codes.get(style.get("numFmtId", ""), ""), is_1904_epoch)
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        }
        return {**formatters, None: formatters.get("0", format_general)}

    def _load_shared_strings(self, part: str) -> list[str]:
        strings: list[str] = []
        for root, is_complete in self._package.stream_part(part) if part else ():
            parsed = slice(None if is_complete else -1)
            strings += map(self._parse_string, root[parsed])
            del root[parsed]
        return strings

    def _parse_string(self, item: Element) -> str:
        """Join the plain text and runs of `item`, excluding Japanese phonetic guides."""
        tag = self._namespace + "t"
        text = item.findtext(tag)
        if text is None or len(item) > 1:
            runs = item.findall(self._namespace + "r")
            text = (text or "") + "".join(run.findtext(tag, "") for run in runs)
        if "_x" in text:
            text = _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)
        return text.strip()

    def _read_rows(self, sheet: Sheet, part: str) -> Element:
        row_number = 0
        for root, is_complete in self._package.stream_part(part):
            if (data := root.find(self._namespace + "sheetData")) is None:
                continue
            parsed = slice(None if is_complete else -1)
            for row in data[parsed]:
                row_number = int(row.get("r") or row_number + 1)
                sheet.add_row(row_number - 1, self._parse_cells(row))
                if row.get("hidden") in _TRUE_VALUES:
                    sheet.hidden_rows.add(row_number - 1)
            del data[parsed]
            self._report_progress()
        return root

    def _parse_cells(self, row: Element) -> list[str]:
        # The hot loop of a large sheet, hence the local names.
        cells: list[str] = []
        value_tag, strings, formatters = self._namespace + "v", self._strings, self._formatters
        column = -1
        for cell in row:
            reference = cell.get("r")
            column = _parse_column(reference.rstrip(_DIGITS)) if reference else column + 1
            if not len(cell):
                continue
            cell_type, value = cell.get("t"), cell.findtext(value_tag)
            if not value:
                value = self._get_fallback_text(cell, cell_type)
            elif cell_type == "s":
                value = strings[int(value)]
            elif cell_type is None or cell_type == "n":
                try:
                    value = formatters.get(cell.get("s"), format_general)(float(value))
                except ValueError, ArithmeticError:
                    value = value.strip()
            elif cell_type == "b":
                value = "TRUE" if value in _TRUE_VALUES else "FALSE"
            if column != len(cells):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
            else:
                cells.append(value)
        return cells

    def _get_fallback_text(self, cell: Element, cell_type: str | None) -> str:
        if (inline := cell.find(self._namespace + "is")) is not None:
            return self._parse_string(inline)
        # Some writers store a formula without its computed value.
        formula = cell.findtext(self._namespace + "f")
        return f"={formula}" if formula and cell_type != "str" else ""

    def _read_notes(self, sheet: Sheet, root: Element, relations: dict[str, Relation]) -> None:
        for link in root.iterfind("{*}hyperlinks/{*}hyperlink"):
            row, column = _parse_reference(link.get("ref", "A1").partition(":")[0])
            text, relation = sheet.get_value(row, column), relations.get(get_relation_id(link))
            if text and relation and relation.target.removeprefix("mailto:") != text:
                sheet.rows[row][column] = f"[{text}]({relation.target})"
        for kind, target in relations.values():
            if kind == "comments":
                for note in self._package.parse_part(target).iterfind("{*}commentList/{*}comment"):
                    reference = note.get("ref", "A1").partition(":")[0]
                    sheet.add_comment(*_parse_reference(reference), join_paragraphs(note))
            elif kind == "drawing":
                sheet.notes += _describe_drawings(self._package.parse_part(target))
        for margin in root.iterfind("{*}headerFooter/*"):
            # Codes that start with & set the font or the position, or print the page number.
            text = re.sub(r'&("[^"]*"|K\w{6}|\d+|[A-Z])', " ", margin.text or "")
            if text := " ".join(text.replace("&&", "&").split()):
                sheet.notes.append(f"Page header or footer: {text}")


def _describe_drawings(root: Element) -> list[str]:
    notes = [f"Text box: {text}" for text in map(join_paragraphs, root) if text]
    for tag, label in (("pic", format_placeholder()), ("chart", "[Chart]")):
        notes += [label] * len(root.findall(f".//{{*}}{tag}"))
    return notes


def _read_layout(sheet: Sheet, root: Element) -> None:
    for columns in root.iterfind("{*}cols/{*}col"):
        if columns.get("hidden") in _TRUE_VALUES:
            last = min(int(columns.get("max", 0)), _MAX_COLUMNS)
            sheet.hidden_columns.update(range(max(int(columns.get("min", 1)) - 1, 0), last))
    for merge_range in root.iterfind("{*}mergeCells/{*}mergeCell"):
        first, _, end = merge_range.get("ref", "A1").partition(":")
        sheet.merge_cells(*_parse_reference(first), *_parse_reference(end or first))


@cache
def _parse_column(letters: str) -> int:
    number = 0
    for letter in letters.strip("$").upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    if not 0 < number <= _MAX_COLUMNS:
        raise build_damaged_error("The file is damaged: a cell lies outside the sheet.")
    return number - 1


def _parse_reference(reference: str) -> tuple[int, int]:
    letters = reference.rstrip(_DIGITS)
    return int(reference[len(letters) :] or 1) - 1, _parse_column(letters or "A")
