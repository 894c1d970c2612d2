"""Extracts the text layer of each PDF page and decides whether the page needs OCR."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

# The public wrapper copies every word's position into Python objects, which we never use.
from liteparse._liteparse import LiteParse

from vaiven.readers.limits import MAX_PAGES
from vaiven.readers.pdf.images import insert_placeholders, is_mostly_image
from vaiven.readers.pdf.text import format_comments, format_form_values, strip_inline_markup
from vaiven.readers.pdf.text_quality import is_garbled
from vaiven.workers.work_stealing import parallel_map


class TextLayer(NamedTuple):
    text: str = ""
    needs_ocr: bool = True
    has_image: bool = False
    form_values: Sequence[str] = ()
    comments: Sequence[str] = ()


def extract_text_layers(path: Path, page_count: int) -> Iterator[TextLayer]:
    # Each batch reopens the file and is held entirely in memory.
    batch_size = min(max(page_count // 16, 25), 100)
    batches = [
        range(start, min(start + batch_size, page_count + 1))
        for start in range(1, page_count + 1, batch_size)
    ]
    return chain.from_iterable(parallel_map(partial(_parse_batch, path), batches))


def _parse_batch(path: Path, page_numbers: range) -> list[TextLayer]:
    document = LiteParse(
        target_pages=f"{page_numbers[0]}-{page_numbers[-1]}",
        ocr_enabled=False,
        quiet=True,
        max_pages=MAX_PAGES,
        output_format="markdown",
        image_mode="placeholder",
        extract_blocks=True,
        keep_headers_footers=True,
        preserve_very_small_text=True,
        extract_form_fields=True,
        extract_annotations=True,
        include_complexity=True,
        continue_on_page_error=True,
    ).parse_bytes(path.read_bytes())
    layers = {page.page_num: _build_layer(page) for page in document.pages}
    return [layers.get(number, TextLayer()) for number in page_numbers]


def _build_layer(page: Any) -> TextLayer:
    form_values, comments = format_form_values(page), format_comments(page)
    if not page.text.strip() or is_garbled(page):
        return TextLayer(form_values=form_values, comments=comments)
    needs_ocr = is_mostly_image(page)
    markdown, has_image = insert_placeholders(page, needs_ocr=needs_ocr)
    return TextLayer(strip_inline_markup(markdown), needs_ocr, has_image, form_values, comments)
