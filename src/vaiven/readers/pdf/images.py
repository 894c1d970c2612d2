"""Images on a PDF page: scans, which need OCR, and figures, which get a placeholder."""

import ctypes
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pypdfium2.raw as pdfium_c

from vaiven.readers.base import format_placeholder

_MIN_SCAN_COVERAGE = 0.55
"""A scan pasted within the page margins covers slightly more than this fraction of the page."""
_MIN_FIGURE_COVERAGE, _MAX_ICON_COVERAGE = 0.15, 0.02
_MARGIN_FRACTION = 0.12
_MAX_CAPTION_LENGTH = 150
_MAX_STAMP_LENGTH = 600
"""The maximum text length on a scan: a filing stamp, a page number or a scanner's watermark."""


def is_mostly_image(page: Any) -> bool:
    metrics = page.complexity
    if metrics.full_page_image or metrics.image_coverage > _MIN_SCAN_COVERAGE:
        # A page with long text over the image already has OCR, or the image is a background.
        return bool(metrics.text_length < _MAX_STAMP_LENGTH or not _has_text_within_margins(page))
    has_graphics = metrics.image_coverage > _MIN_FIGURE_COVERAGE or "vector-text" in metrics.reasons
    return bool(has_graphics and metrics.text_length < _MAX_CAPTION_LENGTH)


def _has_text_within_margins(page: Any) -> bool:
    text_length = 0
    for item in page.text_items:
        if not _is_in_margin(item.y, item.height, page.height):
            text_length += 0 if _is_in_margin(item.x, item.width, page.width) else len(item.text)
        if text_length >= _MAX_CAPTION_LENGTH:
            return True
    return False


def _is_in_margin(start: float, length: float, page_length: float) -> bool:
    return not _MARGIN_FRACTION < (start + length / 2) / page_length < 1 - _MARGIN_FRACTION


def insert_placeholders(page: Any, needs_ocr: bool) -> tuple[str, bool]:
    """Return the Markdown with placeholders for unextracted figures, and whether it has any."""
    text, has_placeholder = page.markdown, False
    if "![](" not in text and not page.complexity.image_block_count:
        return text, False
    unlocated_coverage = page.complexity.image_coverage
    for block in (block for block in page.blocks or () if block.kind == "figure"):
        box, link = block.bbox, f"![](img_{block.id}.{block.format})"
        coverage = box.width * box.height / (page.width * page.height)
        unlocated_coverage -= coverage
        is_letterhead = coverage < _MIN_FIGURE_COVERAGE and _is_in_margin(
            box.y, box.height, page.height
        )
        if needs_ocr or is_letterhead or coverage < _MAX_ICON_COVERAGE:
            text = text.replace(f"{link}\n\n", "").replace(link, "")
        else:
            text, has_placeholder = text.replace(link, format_placeholder()), True
    # The parser reports no position for an image inside a table.
    if (
        not needs_ocr
        and min(unlocated_coverage, page.complexity.largest_image_coverage) >= _MAX_ICON_COVERAGE
    ):
        return f"{text.rstrip()}\n\n{format_placeholder()}", True
    return text, has_placeholder


def extract_alt_texts(document: Any, page_number: int) -> list[str]:
    if not pdfium_c.FPDFCatalog_IsTagged(document):
        return []
    with closing(document[page_number - 1]) as page:
        tree = pdfium_c.FPDF_StructTree_GetForPage(page)
        roots = range(pdfium_c.FPDF_StructTree_CountChildren(tree))
        elements = (pdfium_c.FPDF_StructTree_GetChildAtIndex(tree, index) for index in roots)
        texts = [text for element in elements for text in _iter_alt_texts(element)]
        pdfium_c.FPDF_StructTree_Close(tree)
    return [f"Alt text: {text}" for text in dict.fromkeys(texts) if text]


def _iter_alt_texts(element: Any) -> Iterator[str]:
    if not element:
        return
    if size := pdfium_c.FPDF_StructElement_GetAltText(element, None, 0):
        buffer = ctypes.create_string_buffer(size)
        pdfium_c.FPDF_StructElement_GetAltText(element, buffer, size)
        yield " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
    for index in range(pdfium_c.FPDF_StructElement_CountChildren(element)):
        yield from _iter_alt_texts(pdfium_c.FPDF_StructElement_GetChildAtIndex(element, index))
