"""XLS, the format of Excel until 2003."""

import io
from typing import Any

import xlrd

from vaiven.readers.base import Job, Reading, build_damaged_error, build_password_error
from vaiven.readers.sheets.grid import Sheet, render_workbook
from vaiven.readers.sheets.number_formats import BUILT_IN_FORMATS, Formatter, compile_format

_NUMERIC_TYPES = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)


def read_xls(job: Job) -> Reading:
    data = job.path.read_bytes()
    try:
        workbook = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except Exception as error:  # xlrd raises arbitrary exception types for a damaged file.
        raise (
            build_password_error() if "encrypted" in str(error) else build_damaged_error()
        ) from error
    formatters = [
        compile_format(_get_format_code(workbook, style.format_key), bool(workbook.datemode))
        for style in workbook.xf_list
    ]
    return render_workbook(
        job, [_convert_sheet(source, formatters) for source in workbook.sheets()]
    )


def _get_format_code(workbook: Any, format_key: int) -> str:
    definition = workbook.format_map.get(format_key)
    return (definition and definition.format_str) or BUILT_IN_FORMATS.get(format_key, "")


def _convert_sheet(source: Any, formatters: list[Formatter]) -> Sheet:
    sheet = Sheet(source.name, bool(source.visibility))
    for row in range(source.nrows):
        cells = source.row_values(row)
        for column, cell_type in enumerate(source.row_types(row)):
            value = cells[column]
            if cell_type in _NUMERIC_TYPES:
                cells[column] = formatters[source.cell_xf_index(row, column)](float(value))
            elif cell_type == xlrd.XL_CELL_BOOLEAN:
                cells[column] = "TRUE" if value else "FALSE"
            elif cell_type == xlrd.XL_CELL_ERROR:
                cells[column] = xlrd.error_text_from_code.get(value, "#ERROR")
            else:
                cells[column] = value.strip()
        sheet.add_row(row, cells)
    sheet.hidden_rows = {row for row, layout in source.rowinfo_map.items() if layout.hidden}
    sheet.hidden_columns = {column for column, info in source.colinfo_map.items() if info.hidden}
    for (row, column), link in source.hyperlink_map.items():
        if link.type == "url" and (text := sheet.get_value(row, column)) not in (
            "",
            link.url_or_path,
        ):
            sheet.rows[row][column] = f"[{text}]({link.url_or_path})"
    for top, bottom, left, right in source.merged_cells:
        sheet.merge_cells(top, left, bottom - 1, right - 1)
    for (row, column), note in source.cell_note_map.items():
        sheet.add_comment(row, column, note.text)
    return sheet
