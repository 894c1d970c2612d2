import io

import docx
import pptx
import pytest
from PIL import Image
from reportlab.lib.colors import black
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName, PDFString
from reportlab.platypus import Image as Figure
from reportlab.platypus import SimpleDocTemplate, Table

from tests.readers.samples import build_open_document, build_pdf, draw_text_image, encode_image

pytestmark = pytest.mark.real_model

LINE = "The committee reviewed the usual matters of the day and agreed to meet again."
SCREENSHOT = encode_image(draw_text_image({(40, 100): "Total due 480"}), "PNG")
LOGO = encode_image(draw_text_image({(10, 30): "ACME"}, (400, 100)), "PNG")
BULLET = encode_image(Image.new("RGB", (16, 16), "red"), "PNG")


def list_notice_codes(extraction):
    return [notice.code for notice in extraction.notices]


def draw_image(canvas, image_bytes, *box):
    canvas.drawImage(ImageReader(io.BytesIO(image_bytes)), *box)


def draw_letter(canvas):
    draw_image(canvas, LOGO, 0, 770, 595, 70)
    draw_image(canvas, BULLET, 30, 640, 30, 30)
    for y in (700, 686, 672, 400):
        canvas.drawString(72, y, LINE)


def draw_letter_with_screenshot(canvas):
    draw_letter(canvas)
    draw_image(canvas, SCREENSHOT, 72, 500, 240, 120)


def test_a_pdf_marks_a_screenshot_in_its_place_but_not_a_letterhead(extract_content):
    extraction = extract_content(
        "a.pdf", build_pdf(draw_letter, draw_letter_with_screenshot, draw_letter)
    )
    assert extraction.text.count("Picture") == 1 and "![" not in extraction.text
    assert f"again.\n\n[Picture, not read]\n\n{LINE}\n\n[Page 3]" in extraction.text
    (notice,) = extraction.notices
    assert (notice.code, notice.message[:7]) == ("pictures_not_read", "Page 2:")


def test_a_pdf_marks_images_inside_a_table(extract_content):
    rows = [[LINE[:30], Figure(io.BytesIO(SCREENSHOT), 160, 80), n] for n in range(6)]
    table = Table([["Part", "Label", "Stock"], *rows], style=[("GRID", (0, 0), (-1, -1), 1, black)])
    extraction = extract_content("a.pdf", lambda path: SimpleDocTemplate(path).build([table]))
    assert "[Picture, not read]" in extraction.text and list_notice_codes(extraction) == [
        "pictures_not_read"
    ]


def test_a_tagged_pdf_gives_its_alt_text(extract_content):
    def draw_tagged_page(canvas):
        draw_letter_with_screenshot(canvas)
        document = canvas._doc
        figure = {"S": PDFName("Figure"), "Alt": PDFString("Invoice totals"), "K": 0}
        figure["Pg"] = document.thisPageRef()
        tree = PDFDictionary({"Type": PDFName("StructTreeRoot")})
        element = document.Reference(PDFDictionary({**figure, "P": document.Reference(tree)}))
        tree["K"] = PDFArray([element])
        tree["ParentTree"] = PDFDictionary({"Nums": PDFArray([0, PDFArray([element])])})
        canvas.setCatalogEntry("StructTreeRoot", document.Reference(tree))
        canvas.setCatalogEntry("MarkInfo", PDFDictionary({"Marked": "true"}))

    # Same length, so that the offsets hold: reportlab cannot add a key to a page.
    data = build_pdf(draw_tagged_page).replace(
        b"/Rotate 0 /Trans <<\n\n>>", b"/StructParents 0".ljust(23)
    )
    assert "Alt text: Invoice totals" in extract_content("a.pdf", data).text


@pytest.mark.parametrize(
    ("box", "line_count"),
    [((72, 100, 452, 640), 3), ((0, 0, 595, 842), 10)],
    ids=["margins", "stamp"],
)
def test_a_scan_with_only_a_footer_of_text_gets_ocr(extract_content, box, line_count):
    def draw_page(canvas):
        draw_image(
            canvas,
            encode_image(draw_text_image({(40, 200): "Signed in Valencia"}, (595, 842)), "PNG"),
            *box,
        )
        canvas.setFontSize(6)
        for line_index in range(line_count):
            canvas.drawString(72, 80 - 7 * line_index, LINE)

    extraction = extract_content("a.pdf", build_pdf(draw_page))
    assert extraction.text.endswith("Signed in Valencia") and "Picture" not in extraction.text


def test_a_page_of_text_over_a_background_has_no_mark(extract_content):
    def draw_page(canvas):
        draw_image(canvas, BULLET, 0, 0, 595, 842)
        for line_index in range(10):
            canvas.drawString(72, 600 - 14 * line_index, LINE)

    extraction = extract_content("a.pdf", build_pdf(draw_page))
    assert "Picture" not in extraction.text and extraction.notices == ()


def test_docx_marks_a_screenshot_with_its_alt_text_but_not_a_bullet(extract_content):
    document = docx.Document()
    for _ in range(2):
        paragraph = document.add_paragraph()
        paragraph.add_run().add_picture(io.BytesIO(BULLET))
        paragraph.add_run(LINE)
    extraction = extract_content("a.docx", document.save)
    assert (extraction.text, extraction.notices) == (f"{LINE}\n\n{LINE}", ())
    document.add_picture(io.BytesIO(SCREENSHOT))._inline.docPr.set("descr", "Invoice totals")
    extraction = extract_content("a.docx", document.save)
    assert extraction.text.endswith(f"{LINE}\n\n[Picture, not read: Invoice totals]")
    assert list_notice_codes(extraction) == ["pictures_not_read"]


def test_an_icon_in_a_table_is_a_value(extract_content):
    document = docx.Document()
    for row in document.add_table(4, 2).rows:
        row.cells[0].text = LINE
        row.cells[1].paragraphs[0].add_run().add_picture(io.BytesIO(BULLET))
    assert extract_content("a.docx", document.save).text.count("| [Picture, not read] |") == 4


def test_pptx_marks_a_screenshot_but_not_the_logo_of_every_slide(extract_content):
    presentation = pptx.Presentation()
    for _ in range(5):
        slide = presentation.slides.add_slide(presentation.slide_layouts[0])
        slide.shapes.title.text = LINE
        slide.shapes.add_picture(io.BytesIO(LOGO), 0, 0)
    slide.shapes.add_picture(io.BytesIO(SCREENSHOT), 0, 900_000)
    extraction = extract_content("a.pptx", presentation.save)
    marker_counts = [
        slide.count("[Picture, not read") for slide in extraction.text.split("[Slide ")[1:]
    ]
    assert marker_counts == [1, 1, 0, 0, 1] and list_notice_codes(extraction) == [
        "pictures_not_read"
    ]


@pytest.mark.parametrize("kind", ["text", "presentation"])
@pytest.mark.parametrize("source", ["Pictures/a.png", "Pictures/a.wmf", "../linked.png"])
def test_open_document_marks_an_image_of_any_format(extract_content, kind, source):
    paragraph = f"<text:p>{LINE} {LINE}</text:p>"
    image = f'<draw:image xlink:href="{source}"/>'
    frame = f"<draw:frame>{image}<svg:desc>Totals</svg:desc></draw:frame>"
    box = f"<draw:frame><draw:text-box>{paragraph}</draw:text-box></draw:frame>"
    slide = f"<draw:page>{box}{frame}</draw:page>"
    body = f"{paragraph}<text:p>{frame}</text:p>" if kind == "text" else slide
    files = {"Pictures/a.png": SCREENSHOT, "Pictures/a.wmf": b"\xd7\xcd\xc6\x9a" + bytes(40)}
    extraction = extract_content("a", build_open_document(kind, body, files=files))
    assert extraction.text.endswith("[Picture, not read: Totals]")
    assert list_notice_codes(extraction) == ["pictures_not_read"]
