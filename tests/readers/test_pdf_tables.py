import io

import pytest
from reportlab.lib.colors import black
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

from vaiven.retrieval.passages import search_text

HEADER = ["Part", "City", "Stock", "Price"]
HEADER_LINE = "| Part | City | Stock | Price |"
CITIES = ("Lima", "Oslo", "Rome")
NUMERIC_ROWS = [[f"P-{n}", CITIES[n % 3], f"{n * 37:,}", f"{n}.50"] for n in range(100)]
NAMES = [f"{a}{b}{c}" for a in "BDLMT" for b in ("ano", "eri", "ula", "ito") for c in "snrle"]
TEXT_ROWS = [[name, CITIES[n % 3], "many", "dear"] for n, name in enumerate(NAMES)]


def build_table(rows, **options):
    return Table(rows, 90, style=[("GRID", (0, 0), (-1, -1), 0.5, black)], **options)


def build_report(*content):
    def draw_margins(canvas, document):
        canvas.drawString(72, 810, "Stock report")
        canvas.drawString(280, 30, f"Page {document.page}")

    output = io.BytesIO()
    SimpleDocTemplate(output).build(list(content), onLaterPages=draw_margins)
    return output.getvalue()


def list_header_rows(text):
    lines = text.split("\n")
    return [lines[n - 1] for n, line in enumerate(lines) if line.startswith("|---")]


@pytest.mark.parametrize("repeat_rows", [0, 1])
@pytest.mark.parametrize("rows", [NUMERIC_ROWS, TEXT_ROWS], ids=["numbers", "words"])
def test_a_table_keeps_its_header_on_every_page(extract_content, rows, repeat_rows):
    text = extract_content(
        "a.pdf", build_report(build_table([HEADER, *rows], repeatRows=repeat_rows))
    ).text
    assert list_header_rows(text) == [HEADER_LINE] * 3 and text.count(HEADER_LINE) == 3
    assert [text.count(f"| {' | '.join(row)} |") for row in rows] == [1] * len(rows)
    assert set(list_header_rows(search_text(text, rows[90][0], 400))) == {HEADER_LINE}


@pytest.mark.parametrize("header", ["Shop Town Units Cost", "Shop Town 2023 2024"])
def test_a_new_table_on_the_next_page_keeps_its_own_header(extract_content, header):
    first, second = (
        build_table([HEADER, *NUMERIC_ROWS[:9]]),
        build_table([header.split(), *NUMERIC_ROWS[9:19]]),
    )
    text = extract_content("a.pdf", build_report(first, PageBreak(), second)).text
    assert list_header_rows(text) == [HEADER_LINE, f"| {' | '.join(header.split())} |"]


def test_rows_that_may_belong_to_another_table_get_no_column_names(extract_content):
    dissimilar_rows = [[name + suffix for suffix in "abcd"] for name in NAMES[:9]]
    narrower_rows = [row[1:] for row in NUMERIC_ROWS[9:19]]
    for rows in (dissimilar_rows, narrower_rows):
        text = extract_content(
            "a.pdf",
            build_report(build_table([HEADER, *TEXT_ROWS[:9]]), PageBreak(), build_table(rows)),
        ).text
        assert list_header_rows(text) == [HEADER_LINE, "|" + "  |" * len(rows[0])]
        assert f"---|\n| {' | '.join(rows[0])} |" in text


def test_a_table_after_prose_is_a_new_one(extract_content):
    prose = Paragraph("The second list was counted by another team, in another week. " * 5)
    content = (
        build_table([HEADER, *TEXT_ROWS[:9]]),
        PageBreak(),
        prose,
        build_table([list("ABCD"), *TEXT_ROWS[9:19]]),
    )
    assert list_header_rows(extract_content("a.pdf", build_report(*content)).text) == [
        HEADER_LINE,
        "| A | B | C | D |",
    ]


def test_a_table_without_a_header_is_not_given_its_first_row_for_one(extract_content):
    text = extract_content("a.pdf", build_report(build_table(NUMERIC_ROWS))).text
    assert list_header_rows(text) == ["|  |  |  |  |"] * 3 and text.count("| P-0 |") == 1
