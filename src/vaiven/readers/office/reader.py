"""Extracts office files: anydoc parses the body, and content that it omits is added separately."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import anydoc

from vaiven.core.errors import Refused
from vaiven.core.parts import Notice
from vaiven.readers.base import (
    IMAGES_NOT_EXTRACTED,
    Job,
    Reading,
    build_damaged_error,
    build_limit_error,
    build_password_error,
    format_count,
    format_length,
)
from vaiven.readers.office import preprocessing
from vaiven.readers.office.markdown import MarkdownRenderer
from vaiven.readers.office.word97 import preprocess_doc

_PREPROCESSORS: dict[str, Callable[[Job, bytes], preprocessing.PreprocessedFile]] = {
    "docx": preprocessing.preprocess_docx,
    "pptx": preprocessing.preprocess_pptx,
    "odt": preprocessing.preprocess_open_document,
    "odp": preprocessing.preprocess_open_document,
    "rtf": preprocessing.preprocess_rtf,
    "epub": preprocessing.preprocess_epub,
    "doc": preprocess_doc,
}
_MAX_CAPTION_LENGTH = 100
"""A document with less text is treated as a pasted scan or screenshot, and its images get OCR."""
_MAX_ICON_SIDE, _MAX_ICON_BYTES = 128, 50_000
_DELETION_MARKERS = {"rtf": re.compile(rb"\\deleted"), "doc": re.compile(rb"\x00\x08[\x01\x81]")}
"""A file without this control word or sprmCFRMarkDel has no tracked deletion."""


def read_office(job: Job) -> Reading:
    data = job.path.read_bytes()
    if job.visible_only:
        from vaiven.readers.office.hidden import remove_hidden_content

        # The package is opened again below, and its size must be charged once.
        data = remove_hidden_content(replace(job, allowance=replace(job.allowance)), data)
    elif (marker := _DELETION_MARKERS.get(job.format.name)) and marker.search(data):
        from vaiven.readers.office.hidden import remove_deleted_text

        data = remove_deleted_text(job, data)
    preprocess = _PREPROCESSORS.get(job.format.name)
    preprocessed = preprocess(job, data) if preprocess else preprocessing.PreprocessedFile(data)
    document = _parse_document(preprocessed.data, job.format.name)
    get_assets = cache(lambda: document.assets)
    is_icon = cache(lambda asset_id: _is_icon(get_assets()[asset_id].data))
    renderer = MarkdownRenderer(is_icon)
    text = renderer.render_document(document)
    notices: list[Notice] = []
    if (
        renderer.image_counts
        and renderer.text_length - 12 * preprocessed.slide_count < _MAX_CAPTION_LENGTH
    ):
        renderer = MarkdownRenderer(
            is_icon, _extract_images(job, document, set(renderer.image_counts), notices)
        )
        text = renderer.render_document(document)
    if renderer.has_skipped_images and all(
        notice.code != IMAGES_NOT_EXTRACTED.code for notice in notices
    ):
        notices.append(IMAGES_NOT_EXTRACTED)
    text = "\n\n".join(filter(None, [text, *dict.fromkeys(preprocessed.extra_lines)]))
    extent = (
        format_count(preprocessed.slide_count, "slide")
        if preprocessed.slide_count
        else format_length(text)
    )
    return Reading(text, extent, preprocessed.slide_count or None, tuple(dict.fromkeys(notices)))


def _parse_document(data: bytes, format_name: str) -> anydoc.Document:
    try:
        return anydoc.to_document(data, anydoc.format_from_extension(format_name))
    except anydoc.EncryptedError as error:
        raise build_password_error() from error
    except anydoc.ResourceLimitError as error:
        raise build_limit_error(f"The file is past the reader's limit ({error.limit}).") from error
    except anydoc.UnsupportedError as error:
        raise Refused("unsupported_file", "This version of the format cannot be read.") from error
    except anydoc.ConvertError as error:
        raise build_damaged_error() from error


def _is_icon(image_data: bytes) -> bool:
    """Check the size in the image header. A metafile has none, and is often a table."""
    from PIL import Image

    if len(image_data) > _MAX_ICON_BYTES:
        return False
    try:
        size = Image.open(io.BytesIO(image_data), formats=("PNG", "GIF", "JPEG", "BMP")).size
    except OSError, ValueError, Image.DecompressionBombError:
        return False
    return max(size) <= _MAX_ICON_SIDE


def _extract_images(
    job: Job, document: anydoc.Document, asset_ids: set[int], notices: list[Notice]
) -> dict[int, str]:
    from vaiven.readers.image_decoding import ImageFile
    from vaiven.readers.images import extract_image

    texts, assets = {}, document.assets
    for index, asset_id in enumerate(sorted(asset_ids)):
        job.progress(index, len(asset_ids))
        try:
            image = ImageFile(assets[asset_id].data).decode_page(0)
        except Refused:
            notices.append(Notice("pictures_not_read", "A picture in it could not be read."))
            continue
        texts[asset_id], image_notices = extract_image(job, image)
        notices += image_notices
    return texts
