"""Decodes images within `MAX_PIXELS`, applying orientation and removing alpha and metadata."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pillow_heif
from PIL import Image, ImageOps, ImageStat

from vaiven.readers.base import build_damaged_error, build_limit_error
from vaiven.readers.limits import MAX_PIXELS

pillow_heif.register_heif_opener(thumbnails=False)
# `MAX_PIXELS` is checked instead, for each page, after `draft` has reduced a large JPEG.
Image.MAX_IMAGE_PIXELS = None

_DRAFT_SIDE = 2048
# Pillow supports many more formats, and runs Ghostscript for one of them.
_DECODERS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")


@contextmanager
def _convert_decode_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise build_damaged_error("The image is damaged or incomplete.") from error


class ImageFile:
    """An image file. Each TIFF frame is a page; an animation has only its first frame."""

    def __init__(self, source: Path | bytes) -> None:
        data = source.read_bytes() if isinstance(source, Path) else source
        with _convert_decode_errors():
            self._image = Image.open(io.BytesIO(data), formats=_DECODERS)
            self.size, format_name = self._image.size, self._image.format
            self.page_count: int = (
                getattr(self._image, "n_frames", 1) if format_name == "TIFF" else 1
            )
            self.is_photo = format_name not in ("PNG", "GIF", "BMP", "TIFF")
            self._check_size()
            self.is_animated = format_name in ("GIF", "PNG", "WEBP", "AVIF") and bool(
                getattr(self._image, "is_animated", False)
            )

    def decode_page(self, index: int) -> Image.Image:
        with _convert_decode_errors():
            if self.page_count > 1:
                self._image.seek(index)
                self._check_size()
            self._image.load()
            ImageOps.exif_transpose(self._image, in_place=True)
            image = remove_alpha(self._image)
        image.info = {}
        return image

    def _check_size(self) -> None:
        self._image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
        if self._image.width * self._image.height > MAX_PIXELS:
            raise build_limit_error(
                f"The image has more than {MAX_PIXELS // 10**6} million pixels."
            )


def remove_alpha(image: Image.Image) -> Image.Image:
    """Return an RGB copy of `image`, composited over a contrasting background."""
    if image.mode.startswith(("I", "F")):
        # Converting 16 bits to 8 clips; it does not scale.
        image = image.convert("F")
        scale = 255 / (float(image.getextrema()[1]) or 1)  # type: ignore[arg-type]
        image = image.point(lambda value: value * scale).convert("L")
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    foreground = ImageStat.Stat(image.convert("L"), alpha)
    is_light = foreground.count[0] > 0 and foreground.extrema[0][0] > 160
    background = Image.new("RGB", image.size, "black" if is_light else "white")
    background.paste(image, mask=alpha)
    return background


def downscale_image(image: Image.Image, max_side: int) -> Image.Image:
    scale = max_side / max(image.size)
    if scale >= 1:
        return image
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)


def encode_image(image: Image.Image, format_name: str) -> bytes:
    output = io.BytesIO()
    image.save(output, "HEIF" if format_name == "heic" else format_name, quality=88)
    return output.getvalue()
