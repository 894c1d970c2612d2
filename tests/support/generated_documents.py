"""Generated documents of any size. Each ends with `LAST_FACT`, to show that it was read whole."""

import csv
import random
import zipfile
from datetime import date, timedelta

LAST_FACT = "The vault code is ZK-90417"

_WORDS = (
    "the of and to in a is that for with invoice delivery warehouse bicycle contract payment "
    "quarter revenue supplier customer margin freight región año café schedule approved pending "
    "inspection warranty frame saddle gearbox forecast shipment audit balance return policy"
)
_HEADER = ["Id", "Customer", "Date", "Units", "Price", "Discount", "Remark"]
_NUMBER_FORMATS = ["000000", "General", "yyyy-mm-dd", "#,##0", "$#,##0.00", "0.0%", "General"]


def _create_sentence_generator(seed):
    rng, words = random.Random(seed), _WORDS.split()
    return lambda word_count: " ".join(rng.choices(words, k=word_count)).capitalize() + "."


def _generate_rows(row_count):
    rng, generate_sentence = random.Random(row_count), _create_sentence_generator(row_count)
    for number in range(1, row_count + 1):
        yield [
            number,
            f"Customer {rng.randrange(5000)}" + ", Ltd" * (number % 9 == 0),
            date(2020, 1, 1) + timedelta(rng.randrange(2000)),
            rng.randrange(9000),
            round(rng.uniform(1, 5000), 2),
            round(rng.random(), 3),
            LAST_FACT if number == row_count else generate_sentence(3),
        ]


def _generate_table(row_count):
    return [_HEADER[:5], *([str(value) for value in row[:5]] for row in _generate_rows(row_count))]


def write_pdf(path, page_count):
    from reportlab.pdfgen.canvas import Canvas

    canvas, generate_sentence = Canvas(str(path)), _create_sentence_generator(page_count)
    for number in range(1, page_count + 1):
        canvas.setFont("Helvetica-Bold", 16)
        canvas.drawString(60, 790, f"Section {number}")
        text = canvas.beginText(60, 760)
        text.setFont("Helvetica", 10, 14)
        text.textLines(
            [generate_sentence(12) for _ in range(40)] + [LAST_FACT] * (number == page_count)
        )
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()


def write_docx(path, section_count):
    from docx import Document

    document, generate_sentence = Document(), _create_sentence_generator(section_count)
    for _ in range(section_count):
        document.add_heading(generate_sentence(4))
        for _ in range(4):
            document.add_paragraph(generate_sentence(40)).add_run(
                " " + generate_sentence(4)
            ).bold = True
        document.add_paragraph(generate_sentence(8), style="List Number")
        for row, values in zip(document.add_table(4, 5).rows, _generate_table(3), strict=True):
            for cell, value in zip(row.cells, values, strict=True):
                cell.text = value
    document.add_paragraph(LAST_FACT)
    document.save(path)


def write_pptx(path, slide_count):
    from pptx import Presentation

    presentation, generate_sentence = Presentation(), _create_sentence_generator(slide_count)
    for number in range(1, slide_count + 1):
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text = generate_sentence(4)
        slide.placeholders[1].text = "\n".join(generate_sentence(9) for _ in range(5))
        slide.notes_slide.notes_text_frame.text = (
            LAST_FACT if number == slide_count else generate_sentence(30)
        )
    presentation.save(path)


def write_xlsx(path, row_count):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Orders")
        styles = [workbook.add_format({"num_format": code}) for code in _NUMBER_FORMATS]
        sheet.write_row(0, 0, _HEADER)
        for number, row in enumerate(_generate_rows(row_count), 1):
            for column, value in enumerate(row):
                sheet.write(number, column, value, styles[column])


def write_xls(path, row_count):
    import xlwt

    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Orders")
    styles = [xlwt.easyxf(num_format_str=code) for code in _NUMBER_FORMATS]
    for number, row in enumerate([_HEADER, *_generate_rows(row_count)]):
        for column, value in enumerate(row):
            sheet.write(number, column, value, styles[column])
    workbook.save(str(path))


def write_csv(path, row_count):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_HEADER, *_generate_rows(row_count)])


def _generate_html(section_count, last_paragraph):
    generate_sentence = _create_sentence_generator(section_count)
    table = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in _generate_table(4))
    body = "".join(
        f'<h2>{generate_sentence(4)}</h2><p>{generate_sentence(60)} <a href="https://example.com/{n}">{generate_sentence(2)}</a></p>'
        f"<p>{generate_sentence(50)} <em>{generate_sentence(3)}</em></p>"
        f"<ul><li>{generate_sentence(8)}</li><li>{generate_sentence(8)}</li></ul>"
        + f"<table>{table}</table>"
        * (n % 4 == 0)
        for n in range(section_count)
    )
    return (
        '<html xmlns="http://www.w3.org/1999/xhtml"><head><title>Report</title></head>'
        f"<body>{body}<p>{last_paragraph}</p></body></html>"
    )


def write_html(path, section_count):
    path.write_text(_generate_html(section_count, LAST_FACT), encoding="utf-8")


def write_epub(path, chapter_count):
    numbers = range(1, chapter_count + 1)
    items = "".join(
        f'<item id="c{n}" href="{n}.xhtml" media-type="application/xhtml+xml"/>' for n in numbers
    )
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        archive.writestr(
            "META-INF/container.xml",
            '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
            '<rootfile full-path="book.opf"/></rootfiles></container>',
        )
        archive.writestr(
            "book.opf",
            '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/>'
            f"<manifest>{items}</manifest><spine>{spine}</spine></package>",
        )
        for n in numbers:
            archive.writestr(
                f"{n}.xhtml", _generate_html(20 + n, LAST_FACT if n == chapter_count else "")
            )


def write_zip(path, size):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for suffix, scale in (("pdf", 1), ("docx", 2), ("xlsx", 50), ("html", 4)):
            member = generate_document(path.parent, suffix, size * scale)
            zip_file.write(member, member.name)


_WRITERS = {
    "pdf": write_pdf,
    "docx": write_docx,
    "pptx": write_pptx,
    "xlsx": write_xlsx,
    "xls": write_xls,
    "epub": write_epub,
    "html": write_html,
    "csv": write_csv,
    "zip": write_zip,
}


def generate_document(output_directory, suffix, size):
    path = output_directory / f"generated-{size}.{suffix}"
    _WRITERS[suffix](path, size)
    return path
