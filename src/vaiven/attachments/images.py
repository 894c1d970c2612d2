"""Re-encodes an image to a model's formats and size limits, without metadata."""

from pathlib import Path
from typing import TYPE_CHECKING

from vaiven.core.errors import Refused
from vaiven.core.formats import FORMATS, Format
from vaiven.core.model_capabilities import ModelCapabilities

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGE_PAGES = 20

_LOSSY, _LOSSLESS = ("jpeg", "webp"), ("png",)
_FALLBACK_FORMATS = ("avif", "heic", "gif", "tiff", "bmp")
_MAX_LOSSLESS_BYTES = 1_000_000
_MIN_SIDE = 32


def fit_image(path: Path, capabilities: ModelCapabilities) -> list[tuple[bytes, Format]]:
    """Return one upright image per page. Runs in a worker.

    Pixels are always re-encoded, which strips location and other metadata.
    """
    from vaiven.readers.image_decoding import ImageFile

    source_image = ImageFile(path)
    if source_image.page_count > MAX_IMAGE_PAGES:
        cause = (
            f"The image has {source_image.page_count:,} pages; a model is shown {MAX_IMAGE_PAGES}."
        )
        raise Refused("file_too_complex", cause)
    # Screenshots and scans keep their sharp edges as PNG, as long as that stays small.
    preferred = _LOSSY + _LOSSLESS if source_image.is_photo else _LOSSLESS + _LOSSY
    format_names = [format_name for format_name in preferred if format_name in capabilities.formats]
    format_names = format_names or [
        format_name for format_name in _FALLBACK_FORMATS if format_name in capabilities.formats
    ]
    if not format_names:
        raise Refused("unsupported_file", "The model does not take images.")
    max_bytes = min(
        capabilities.max_image_bytes, capabilities.max_request_bytes // source_image.page_count
    )
    max_side = capabilities.max_image_side
    return [
        _encode_within_limits(source_image.decode_page(index), format_names, max_side, max_bytes)
        for index in range(source_image.page_count)
    ]


def _encode_within_limits(
    image: Image, format_names: list[str], max_side: int, max_bytes: int
) -> tuple[bytes, Format]:
    from vaiven.readers.image_decoding import downscale_image, encode_image

    while True:
        image = downscale_image(image, max_side)
        for format_name in format_names:
            data = encode_image(image, format_name)
            is_wasteful = (
                format_name in _LOSSLESS
                and format_name != format_names[-1]
                and len(data) > _MAX_LOSSLESS_BYTES
            )
            if len(data) <= max_bytes and not is_wasteful:
                return data, FORMATS[format_name]
        max_side = max(image.size) * 3 // 4
        if max_side < _MIN_SIDE:
            raise Refused("file_too_complex", "The image cannot be made small enough.")
