"""Reads an image's pixel format from its header. Runs in a worker."""

from pathlib import Path

_PNG_BIT_DEPTH_OFFSET = 24


def is_8_bit_rgb(path: Path) -> bool:
    """With or without alpha. False for a file that is not a readable JPEG or PNG."""
    from PIL import Image

    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            mode, format_name = image.mode, image.format
    except OSError, Image.DecompressionBombError:
        return False
    with path.open("rb") as file:
        # Pillow reports a PNG with 16 bits per channel as RGB too.
        is_8_bit = format_name != "PNG" or file.read(32)[_PNG_BIT_DEPTH_OFFSET] == 8
    return is_8_bit and mode in ("RGB", "RGBA")
