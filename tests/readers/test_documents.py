import io

import docx
import pptx
import pypdfium2
import pytest
from reportlab.lib.utils import ImageReader

from tests.readers.samples import build_pdf, draw_text_image, encode_image
from vaiven.core.errors import Refused
from vaiven.readers.pdf import reader
from vaiven.readers.pdf.reader import count_pdf_pages
from vaiven.readers.pdf.text_quality import is_natural_language


def test_a_pdf_is_read_past_a_thousand_pages(extract_content):
    extraction = extract_content("long.pdf", build_pdf(*(f"Line {n}" for n in range(1, 1102))))
    assert (extraction.extent, extraction.pages) == ("1,101 pages", 1101)
    assert extraction.text.endswith("[Page 1101]\nLine 1101")


@pytest.mark.real_model
def test_only_the_scanned_page_of_a_mixed_pdf_gets_ocr(extract_content):
    def draw_stamped_scan(canvas):
        scan = draw_text_image({(40, 200): "Signed in Valencia"}, (595, 842))
        canvas.drawImage(ImageReader(scan), 0, 0, 595, 842)
        canvas.drawString(72, 800, "Filed as case 12")

    extraction = extract_content(
        "mixed.pdf", build_pdf("user_id is 2*3", draw_stamped_scan, lambda canvas: None)
    )
    assert extraction.text == (
        "[Page 1]\nuser_id is 2*3\n\n[Page 2]\nFiled as case 12\nSigned in Valencia\n\n"
        "[Page 3]\n(This page is blank.)"
    )


def build_pdf_with_cmap(content_stream, characters):
    """Build a PDF whose font F maps codes to Unicode by `characters`. Font G is unmodified."""
    table = "".join(f"<{code:02X}> <{ord(value):04X}>\n" for code, value in characters.items())
    cmap = f"begincmap 1 begincodespacerange <00> <FF> endcodespacerange {len(characters)} beginbfchar\n{table}endbfchar endcmap"  # noqa: E501
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]/Contents 4 0 R/Resources<</Font<</F"
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>"
        "/G<</Type/Font/Subtype/Type1/BaseFont/Times-Roman>>>>>>>>",
        *(f"<</Length {len(data)}>>stream\n{data}\nendstream" for data in (content_stream, cmap)),
    ]
    body = "".join(f"{n} 0 obj\n{value}\nendobj\n" for n, value in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def test_a_garbage_text_layer_is_replaced_by_ocr(extract_content):
    content_stream = "BT /F 22 Tf 30 100 Td (Payment is due within thirty days) Tj ET"
    data = build_pdf_with_cmap(
        content_stream, {code: chr(0xE000 + code) for code in range(33, 127)}
    )
    assert extract_content("odd.pdf", data).text == "[Page 1]\nPayment is due within thirty days"


@pytest.mark.parametrize(
    "valid_text", ["", "Todas las facturas se pagan por transferencia a la cuenta"]
)
def test_a_font_that_shifts_its_letters_gets_ocr(extract_content, valid_text):
    line = "Cada pago vence cuando acaba el mes siguiente a la fecha del pedido"
    content_stream = f"BT /G 18 Tf 30 140 Td ({valid_text}) Tj /F 18 Tf 0 -60 Td ({line}) Tj ET"
    data = build_pdf_with_cmap(
        content_stream, {code: chr((code - 94) % 26 + 97) for code in range(97, 123)}
    )
    assert extract_content("odd.pdf", data).text.endswith(line)


@pytest.mark.parametrize(
    ("prose", "codes"),
    [
        (
            "Escriba cada fecha en uno de los formatos que acepta el servidor, que aparecen "
            "a continuación, y añada la zona horaria si la necesita. Cuando una fecha no sea "
            "válida, el servidor la rechaza y explica la causa en su respuesta",
            "YYMMDDhhmmssZ YYMMDDhhmm YYYYMMDDhhmm YYYYMMDDhh YYMMDDhh YYYYMM YYMMDD YYYYMMDD",
        ),
        ("Сервер принимает только файлы PDF, XML, CSV, RTF, PNG через HTTPS, SFTP, SMTP, SSH", ""),
    ],
    ids=["codes", "acronyms"],
)
def test_a_valid_page_with_few_vowels_keeps_its_text_without_ocr(extract_content, prose, codes):
    characters = dict(enumerate(sorted(set(prose) - {" "}), 48))
    character_codes = {" ": 32, **{value: code for code, value in characters.items()}}
    hex_string = bytes(map(character_codes.get, prose)).hex()
    content_stream = f"BT /F 4 Tf 30 100 Td <{hex_string}> Tj /G 6 Tf 0 -40 Td ({codes}) Tj ET"
    # The glyphs shown are not the prose's, so OCR would give another text.
    assert prose in extract_content("a.pdf", build_pdf_with_cmap(content_stream, characters)).text


def test_form_values_comments_and_attached_files_are_read(extract_content):
    def draw_form(canvas):
        canvas.drawString(72, 750, "Application")
        canvas.acroForm.textfield(name="surname", value="Okafor", x=72, y=600)
        for x, size in ((72, "small"), (120, "large")):
            canvas.acroForm.radio(name="size", value=size, selected=size == "large", x=x, y=500)
        canvas.textAnnotation("Ask for proof", Rect=(10, 10, 50, 50))

    document = pypdfium2.PdfDocument(build_pdf(draw_form))
    document.new_attachment("invoice.xml").set_data(b"<total>41</total>")
    text = extract_content("form.pdf", document.save).text
    assert "- surname: Okafor\n- size: large\nComment: Ask for proof" in text
    assert text.endswith("[File: invoice.xml]\n<total>41</total>")


def test_pdf_pages_counts_and_refuses(tmp_path, monkeypatch):
    path = tmp_path / "file"
    path.write_bytes(build_pdf("a", "b"))
    assert count_pdf_pages(path) == 2
    monkeypatch.setattr(reader, "MAX_PAGES", 1)
    with pytest.raises(Refused, match="2 pages; the limit is 1"):
        count_pdf_pages(path)


def test_docx_gives_numbering_merged_cells_margins_and_comments(extract_content):
    document = docx.Document()
    document.add_heading("Terms")
    for item in ("Pay", "Deliver"):
        paragraph = document.add_paragraph(item, style="List Number")
    document.add_comment(paragraph.runs, "By when?", author="Legal")
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "North"
    table.cell(0, 1).text, table.cell(1, 1).text = "1", "2"
    document.sections[0].footer.paragraphs[0].text = "Draft 7"
    text = extract_content("terms.docx", document.save).text
    assert text.startswith(
        "# Terms\n\n1. Pay\n2. Deliver\n\n| North | 1 |\n|---|---|\n| North | 2 |"
    )
    assert "Page footer: Draft 7" in text and "Comment by Legal: By when?" in text


def test_a_scan_pasted_into_a_document_is_read(extract_content):
    document = docx.Document()
    document.add_picture(
        io.BytesIO(encode_image(draw_text_image({(40, 100): "Total due 480"}), "PNG"))
    )
    assert "Total due 480" in extract_content("scan.docx", document.save).text


def test_slides_are_numbered_and_hidden_ones_marked(extract_content):
    presentation = pptx.Presentation()
    for title in ("Plan", "", "Backup"):
        slide = presentation.slides.add_slide(presentation.slide_layouts[0])
        slide.shapes.title.text = title
    slide.element.set("show", "0")
    extraction = extract_content("deck.pptx", presentation.save)
    assert extraction.text == "[Slide 1]\n\n## Plan\n\n[Slide 2]\n\n[Slide 3, hidden]\n\n## Backup"
    assert extraction.extent == "3 slides"


def test_html_keeps_forms_and_merged_cells_and_drops_scripts(extract_content):
    page = (
        b"<html><script>secret()</script><form><p>Balance 5 m<sup>2</sup></p></form>"
        b'<img alt="Logo" src="data:image/png;base64,AAAA"><table><tr><th>A</th><th>B</th></tr>'
        b'<tr><td rowspan="2">North</td><td>1</td></tr><tr><td>2</td></tr></table></html>'
    )
    text = extract_content("page.txt", page).text
    assert "Balance 5 m^2" in text and "| North | 2 |" in text
    assert "secret" not in text and "AAAA" not in text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("plain line\n" * 30_000 + "El niño comió paella, ¡qué rico!", "cp1252"),
        ("plain line\n" * 30_000 + "日本語 ñ", "utf-8"),
        ("Größe und Maße für Müller", "cp1252"),
        ("Счёт оплачен полностью, спасибо за покупку", "cp1251"),
        ("这是一份关于自行车销售的季度报告", "gb18030"),
    ],
    ids=lambda value: value[-12:],
)
def test_text_is_decoded_from_the_whole_file(extract_content, text, encoding):
    assert extract_content("notes.txt", text.encode(encoding)).text.endswith(text[-200:])


def test_text_is_cleaned_for_storage(extract_content):
    assert (
        extract_content("a.txt", b"a line of text with one\0 NUL").text
        == "a line of text with one NUL"
    )


def test_valid_text_is_distinguished_from_garbled_text():
    valid_text = (
        'The value must be the null terminated string "TRUE" or "FALSE", with length 0x01. ' * 9
    )
    assert is_natural_language([valid_text])
    for shift in range(1, 26):
        garbled_text = "".join(
            chr((ord(c) - 97 + shift) % 26 + 97) if c.islower() else c for c in valid_text
        )
        assert not is_natural_language([garbled_text]), shift
