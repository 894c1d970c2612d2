import csv
from datetime import date

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.comments import Comment

from tests.readers.samples import build_open_document
from tests.support.generated_documents import LAST_FACT, generate_document
from vaiven.core.formats import FORMATS
from vaiven.readers import Job, extract_file
from vaiven.readers.sheets.grid import Sheet, render_workbook
from vaiven.readers.sheets.number_formats import compile_format

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("number_format", "value", "expected"),
    [
        ("General", 0.1 + 0.2, "0.3"),
        ("General", 4111111111111111, "4111111111111111"),
        ("@", 12, "12"),
        ("00000", 501, "00501"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ("[<=9999999]###-####;(###) ###-####", 2125550123, "(212) 555-0123"),
        ("[<=9999999]###-####;(###) ###-####", 5550123, "555-0123"),
        ("0.00", 2.675, "2.68"),
        ("0", 2.5, "3"),
        ("0.0", -0.01, "0.0"),
        ("0.0#", 1.5, "1.5"),
        ("0.0%", 0.4765, "47.7%"),
        ('0"%"', 12, "12%"),
        ("#,##0.00 [$€-407]", -1234.5, "-1,234.50 €"),
        ("$#,##0;[Red]($#,##0)", -1200, "($1,200)"),
        ("#,##0;[Red]#,##0", -1200, "-1,200"),
        (ACCOUNTING, 1234.5, "$1,234.50"),
        (ACCOUNTING, -3, "$(3.00)"),
        (ACCOUNTING, 0, "$-"),
        ('0.0,,"M"', 12_300_000, "12.3M"),
        ('#,##0.0 "km/h"', 88, "88.0 km/h"),
        ('General "kg"', 7.5, "7.5 kg"),
        ("0.00E+00", 198_000_000, "1.98E+08"),
        ("# ?/?", 2.5, "2 1/2"),
        ("# ??/16", 0.25, "4/16"),
        (";;;", 42, "42"),
        ("d-mmm-yy", 39219, "2007-05-17"),
        ("[$-F800]dddd, mmmm dd, yyyy", 1, "1900-01-01"),
        ("m/d/yy h:mm", 39219.75, "2007-05-17 18:00"),
        ("h:mm:ss AM/PM", 0.75, "18:00:00"),
        ("[h]:mm", 1.5, "36:00"),
        ("mm:ss.0", 61.5 / 86400, "00:01:01.5"),
    ],
)
def test_a_number_is_written_as_excel_shows_it(number_format, value, expected):
    assert compile_format(number_format)(float(value)) == expected


def test_xlsx_keeps_hidden_merged_and_uncalculated_cells(extract_content):
    workbook = openpyxl.Workbook()
    workbook.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    sheet = workbook.active
    sheet.append(["Sales report"])
    sheet.append(["Region", "Cost", "Day", "Total"])
    sheet.append(["North", 1, date(2024, 2, 29), "=B3*2"])
    sheet.append([None, 2, "a|b\nc", True])
    sheet.merge_cells("A1:D1")
    sheet.merge_cells("A3:A4")
    sheet.row_dimensions[4].hidden = sheet.column_dimensions["B"].hidden = True
    sheet["A3"].comment = Comment("Check this", "")
    hidden_sheet = workbook.create_sheet("Rates")
    hidden_sheet.sheet_state, hidden_sheet["C5"] = "veryHidden", "#N/A"
    extraction = extract_content("book.xlsx", workbook.save)
    assert extraction.text.split("\n") == [
        "[Sheet: Sheet]",
        "Sales report",
        "| Region | Cost (hidden column) | Day | Total |",
        "|---|---|---|---|",
        "| North | 1 | 2024-02-29 | =B3*2 |",
        "| North | 2 | a\\|b<br>c | TRUE | (hidden row)",
        "",
        "Comment on A3 (North): Check this",
        "",
        "[Sheet: Rates, hidden]",
        "| #N/A |",
        "|---|",
    ]
    assert extraction.extent == "5 rows in 2 sheets"
    assert [notice.code for notice in extraction.notices] == ["hidden_cells"]


def test_xls_keeps_hidden_and_merged_cells(extract_content):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Old")
    sheet.write_merge(0, 1, 0, 0, "North")
    sheet.write(0, 1, 7, xlwt.easyxf(num_format_str="000"))
    sheet.write(1, 1, 0.5, xlwt.easyxf(num_format_str="0%"))
    sheet.row(1).hidden = sheet.col(1).hidden = True
    assert extract_content("old.xls", workbook.save).text == (
        "[Sheet: Old]\n| North | 007 (hidden column) |\n|---|---|\n| North | 50% | (hidden row)"
    )


def build_ods_row(cell_attributes="", row_attributes="", text="x"):
    return (
        f"<table:table-row {row_attributes}><table:table-cell {cell_attributes}>"
        f"<text:p>{text}</text:p></table:table-cell></table:table-row>"
    )


def test_ods_is_streamed_whole_with_repeats_groups_and_hidden_parts(extract_content):
    rows = (
        build_ods_row('table:number-columns-repeated="2"')
        + f"<table:table-row-group>{''.join(build_ods_row(text=n) for n in range(3000))}"
        + build_ods_row(row_attributes='table:visibility="filter"', text="filtered")
        + "</table:table-row-group>"
        + build_ods_row(
            'table:number-columns-repeated="16384"', 'table:number-rows-repeated="999999"', ""
        )
    )
    style = (
        '<style:style style:name="h"><style:table-properties table:display="false"/></style:style>'
    )
    table = f'<table:table table:name="T" table:style-name="h">{rows}</table:table>'
    assert extract_content("t.ods", build_open_document("spreadsheet", table, style)).text.split(
        "\n"
    ) == [
        *("[Sheet: T, hidden]", "| x | x |", "|---|---|"),
        *(f"| {n} |" for n in range(3000)),
        "| filtered | (hidden row)",
    ]


def test_a_sheet_that_repeats_itself_without_end_is_refused(get_refusal_code):
    row = build_ods_row(
        'table:number-columns-repeated="16000"', 'table:number-rows-repeated="999999"'
    )
    table = f"<table:table>{row}</table:table>"
    assert (
        get_refusal_code("t.ods", build_open_document("spreadsheet", table)) == "file_too_complex"
    )


def test_two_formats_of_one_table_read_alike(tmp_path):
    xlsx, xls = (
        extract_file(generate_document(tmp_path, kind, 3000), "", False) for kind in ("xlsx", "xls")
    )
    assert xlsx == xls
    assert xlsx.extent == "3,001 rows"
    assert xlsx.text.endswith(f"% | {LAST_FACT} |") and "\n| 003000 | " in xlsx.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("prefix", ["", "sep=;\n"])
def test_csv_reads_alike_however_it_was_saved(extract_content, encoding, line_ending, prefix):
    text = prefix + 'Nombre;Año;Precio\n"Muñoz; José";007;1,50 €\n\nPeña;2024;3,25 €\n'
    assert extract_content("a.csv", text.replace("\n", line_ending).encode(encoding)).text == (
        "| Nombre | Año | Precio |\n|---|---|---|\n"
        "| Muñoz; José | 007 | 1,50 € |\n| Peña | 2024 | 3,25 € |"
    )


CELLS = st.sampled_from(["", "a", "b c", "1,5", 'say "hi" now', "two\nlines", '"', " x", "y, z"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=3), st.sampled_from([0, 1]))
def test_the_csv_fast_path_matches_the_general_path(tmp_path_factory, rows, quoting):
    path, rows = tmp_path_factory.getbasetemp() / "regular", [["Id", "Name, full", "Note"], *rows]
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows(rows)
    sheet = Sheet("")
    sheet.set_rows([[value.strip() for value in row] for row in rows])
    job = Job(path, "a.csv", FORMATS["csv"], progress=print, describe=None, transcribe=list)
    assert extract_file(path, "a.csv", False) == render_workbook(job, [sheet])


def test_csv_survives_one_column_of_decimals_and_a_stray_quote(extract_content):
    assert extract_content("a.csv", b"price\n1,5\n2,25\n").text.endswith("| 1,5 |\n| 2,25 |")
    assert extract_content("a.csv", b'a,b\n"open,1\nlast,2\n').text.endswith("\n| last | 2 |")


def test_a_shops_csv_with_a_table_in_a_cell_is_still_csv(extract_content):
    text = extract_content(
        "shop.csv", b'Title,Body,Price\nBike,"<table><td>S</td></table>",999.00\n'
    ).text
    assert text.endswith("| Bike | <table><td>S</td></table> | 999.00 |")


def test_a_single_column_keeps_its_thousands(extract_content):
    assert "| 1,200 |\n| 950 |" in extract_content("sums.csv", b"amount\n1,200\n950\n").text


@pytest.mark.parametrize(
    ("csv_row", "expected", "has_notice"),
    [
        ('5" nails,3', '5" nails | 3', False),
        ('"nails" ,3', "nails | 3", False),
        ('"5" nails",3', '5" nails | 3', True),
        ('"5" nails, boxed",3', '5" nails, boxed | 3', True),
        ('"Best" nails,3', '"Best" nails | 3', True),
        ('"nails,3', '"nails | 3', True),
        ('"nails,"3"', '"nails | 3', True),
        ('"5" nails","in\nboxes"', '5" nails | in<br>boxes', True),
        ('nails,"long\n5" each\nboxed"', 'nails | long<br>5" each<br>boxed', True),
        ('"Best" nails,3\nbolts,5"', '"Best" nails | 3 |\n| bolts | 5"', True),
    ],
)
@pytest.mark.parametrize("last_row", ['\nsaw,"c, ""d""\ne"', ""])
def test_a_stray_quote_leaves_the_other_cells_whole(
    extract_content, csv_row, expected, has_notice, last_row
):
    extraction = extract_content("a.csv", f'Item,Note\nglue,"a\nb"\n{csv_row}{last_row}\n'.encode())
    expected_suffix = '\n| saw | c, "d"<br>e |' if last_row else ""
    assert (
        extraction.text
        == f"| Item | Note |\n|---|---|\n| glue | a<br>b |\n| {expected} |{expected_suffix}"
    )
    notices = [(notice.code, "line 4" in notice.message) for notice in extraction.notices]
    assert notices == [("stray_quote", True)] * has_notice


def test_an_unclosed_quote_does_not_change_the_delimiter(extract_content):
    text = extract_content("a.csv", b'Item;Price\nnails;"1,5\nglue;2,5\nsaw;3,5\n').text
    assert text.endswith('| nails | "1,5 |\n| glue | 2,5 |\n| saw | 3,5 |')


def test_a_cell_longer_than_the_sample_does_not_change_the_delimiter(extract_content):
    extraction = extract_content("a.csv", b'Id,Body,Price\n1,"' + b"word " * 5000 + b'end",2\n')
    assert extraction.text.startswith("| Id | Body | Price |") and extraction.text.endswith(
        "end | 2 |"
    )
