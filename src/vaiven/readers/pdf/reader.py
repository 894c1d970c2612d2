"""PDF: the text layer where it is usable, OCR where it is not."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium

from vaiven.core.parts import Notice
from vaiven.readers.base import (
    IMAGES_NOT_EXTRACTED,
    Job,
    Reading,
    build_damaged_error,
    build_limit_error,
    build_password_error,
    format_count,
)
from vaiven.readers.limits import MAX_PAGES
from vaiven.readers.members import Member, append_members
from vaiven.readers.pdf.images import extract_alt_texts
from vaiven.readers.pdf.tables import repair_table_headers
from vaiven.readers.pdf.text import extract_xfa_values
from vaiven.readers.pdf.text_layer import TextLayer, extract_text_layers

_RENDER_SIDE = 2000


def count_pdf_pages(path: Path) -> int:
    """Count the pages. Raise `Refused` if the PDF is damaged, encrypted or over `MAX_PAGES`."""
    with closing(_open_document(path.read_bytes())) as document:
        return len(document)


def read_pdf(job: Job) -> Reading:
    data = job.path.read_bytes()
    with closing(_open_document(data)) as document:
        page_count = len(document)
        job.progress(0, page_count)
        texts = []
        notices: dict[Notice, list[int]] = {}
        for page_number, layer in enumerate(extract_text_layers(job.path, page_count), 1):
            text, page_notices = _extract_page(job, document, page_number, layer)
            texts.append(f"[Page {page_number}]\n{text}".rstrip())
            for notice in page_notices:
                notices.setdefault(notice, []).append(page_number)
            job.progress(page_number, page_count)
        texts = list(repair_table_headers(texts))
        if document.get_formtype() == pdfium.raw.FORMTYPE_XFA_FULL:
            texts += extract_xfa_values(document)
        summaries = tuple(_prefix_page_numbers(notice, pages) for notice, pages in notices.items())
        reading = Reading(
            "\n\n".join(texts), format_count(page_count, "page"), page_count, summaries
        )
        return append_members(job, reading, _list_attachments(job, document))


def _open_document(data: bytes) -> Any:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        password_codes = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise (
            build_password_error() if error.err_code in password_codes else build_damaged_error()
        ) from error
    # PDFium opens some truncated files and renders the missing pages as blank.
    if data.rfind(b"endobj") > max(data.rfind(b"%%EOF"), data.rfind(b"startxref")):
        raise build_damaged_error("The file is incomplete: its end is missing.")
    if len(document) > MAX_PAGES:
        raise build_limit_error(
            f"The file has {len(document):,} pages; the limit is {MAX_PAGES:,}."
        )
    return document


def _extract_page(
    job: Job, document: Any, page_number: int, layer: TextLayer
) -> tuple[str, list[Notice]]:
    text = layer.text
    notices: list[Notice] = []
    if layer.needs_ocr:
        text, notices = job.run_step(partial(_ocr_page, job, document, page_number, text))
    elif layer.has_image:
        text, notices = (
            "\n\n".join([text, *extract_alt_texts(document, page_number)]),
            [IMAGES_NOT_EXTRACTED],
        )
    return "\n".join([text, *layer.form_values, *job.filter_comments(layer.comments)]), notices


def _ocr_page(job: Job, document: Any, page_number: int, text: str) -> tuple[str, list[Notice]]:
    from vaiven.readers.images import extract_image, is_blank

    try:
        with closing(document[page_number - 1]) as page:
            # With no OCR budget left, a thumbnail is enough to detect a blank page.
            side = _RENDER_SIDE if job.allowance.ocr_pages > 0 else 200
            image = page.render(scale=side / max(page.get_size())).to_pil().convert("RGB")
    except pdfium.PdfiumError:
        return "(This page is damaged.)", [Notice("page_damaged", "The page is damaged.")]
    if is_blank(image):
        return text or "(This page is blank.)", []
    ocr_text, notices = extract_image(job, image)
    if not text:
        return ocr_text, notices
    layer_text = "".join(text.split())
    new_lines = [line for line in ocr_text.split("\n") if "".join(line.split()) not in layer_text]
    return "\n".join([text, *new_lines]), notices


def _prefix_page_numbers(notice: Notice, pages: list[int]) -> Notice:
    listing = ", ".join(map(str, pages[:10])) + (f" and {len(pages) - 10} more" * (len(pages) > 10))
    return Notice(notice.code, f"Page{'s' * (len(pages) > 1)} {listing}: {notice.message}")


def _list_attachments(job: Job, document: Any) -> list[Member]:
    job.allowance.charge_unpacked(document.count_attachments(), 0)
    files = map(document.get_attachment, range(document.count_attachments()))
    return [(file.get_name(), partial(_read_attachment, job, file)) for file in files]


def _read_attachment(job: Job, file: Any) -> bytes:
    try:
        data = bytes(file.get_data())
    except pdfium.PdfiumError as error:
        raise build_damaged_error() from error
    job.allowance.charge_unpacked(0, len(data))
    return data
