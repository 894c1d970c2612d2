"""OCR with the PP-OCR models in rapidocr's wheel, for any page orientation."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vaiven.readers.image_decoding import downscale_image
from vaiven.readers.layout import TextLine, join_in_reading_order

_MAX_SIDE = 2000
_MIN_SIDE = 320
_MIN_SCORE = 0.6
_SAMPLE_LINE_COUNT = 3


def recognize_text(image: Image.Image) -> tuple[str, bool]:
    """Return the text of an RGB `image`, and whether nearly all detected text was recognized."""
    texts, total_length, failed_length = [], 0.0, 0.0
    for strip in _split_into_strips(image):
        lines = _recognize_lines(strip)
        failed = [line for line in lines if _is_unrecognized(line)]
        recognized = [
            candidate
            for candidate in lines
            if candidate not in failed or any(map(str.isalnum, candidate.text))
        ]
        texts.append(join_in_reading_order([line for line in recognized if line.text]))
        total_length += sum(line.aspect_ratio for line in lines)
        failed_length += sum(line.aspect_ratio for line in failed)
    return "\n".join(filter(None, texts)), failed_length <= total_length * 0.15


def _is_unrecognized(line: TextLine) -> bool:
    """Detect an unsupported script, for which the model returns only high-score punctuation."""
    return line.aspect_ratio > 3 and len(line.text) < line.aspect_ratio / 2


@cache
def _load_engine() -> Any:
    from rapidocr import RapidOCR

    # By default the short side is upscaled to 736 pixels, however long the other side is.
    return RapidOCR(params={"Global.log_level": "critical", "Det.limit_side_len": _MIN_SIDE})


def _split_into_strips(image: Image.Image) -> Iterator[Image.Image]:
    """Split a tall `image` between text lines, since downscaling it would make it illegible."""
    top, height = 0, max(image.width * 2, _MAX_SIDE)
    while image.height - top > height * 1.25:
        start = top + height * 3 // 4
        band = np.asarray(image.crop((0, start, image.width, top + height)).convert("L"))
        split_y = start + int(np.convolve(band.std(axis=1), np.ones(7), "valid").argmin()) + 3
        yield image.crop((0, top, image.width, split_y))
        top = split_y
    yield image.crop((0, top, image.width, image.height)) if top else image


def _recognize_lines(image: Image.Image) -> list[TextLine]:
    image = downscale_image(image, _MAX_SIDE)
    if min(image.size) < _MIN_SIDE:
        border = tuple(max(16, (_MIN_SIDE - side + 1) // 2) for side in image.size)
        image = ImageOps.expand(image, border, image.getpixel((0, 0)))  # type: ignore[arg-type]
    pixels = np.ascontiguousarray(np.asarray(image)[:, :, ::-1])
    boxes = _load_engine()._load_det_model()(pixels).boxes
    if boxes is None or not len(boxes):
        return []
    # Corners as complex numbers, so that a rotation is a multiplication.
    corners = boxes[:, :, 0] + 1j * boxes[:, :, 1]
    top_edges, left_edges = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    is_tall = abs(left_edges) >= 1.5 * abs(top_edges)
    is_sideways = abs(left_edges)[is_tall].sum() > abs(top_edges)[~is_tall].sum()
    # rapidocr rotates tall crops to the left. All crops need the page's rotation, so undo it for a
    # single digit, and apply it to a square word on a sideways page.
    crops = [
        np.rot90(crop, int(is_sideways) - int(tall))
        if max(crop.shape[:2]) < 3 * min(crop.shape[:2])
        else crop
        for crop, tall in zip(_load_engine().crop_text_regions(pixels, boxes), is_tall, strict=True)
    ]
    direction = (left_edges[is_tall] if is_sideways else top_edges[~is_tall]).sum()
    if _is_upside_down(crops):
        crops, direction = [np.rot90(crop, 2) for crop in crops], -direction
    corners = corners * np.exp(-1j * np.angle(direction))
    return [
        TextLine(text if score >= _MIN_SCORE else "", *_get_bounds(box))
        for box, (text, score) in zip(corners, _recognize_crops(crops), strict=True)
    ]


def _is_upside_down(crops: list[Any]) -> bool:
    """Score the longest crops in both orientations; rapidocr's classifier is unreliable."""
    longest_crops = sorted(crops, key=lambda crop: -crop.shape[1])[:_SAMPLE_LINE_COUNT]
    sample = [crop[:, : crop.shape[0] * 10] for crop in longest_crops]
    upright_score = sum(score for _, score in _recognize_crops(sample))
    if upright_score > 0.95 * len(sample):
        return False
    return (
        sum(score for _, score in _recognize_crops([np.rot90(crop, 2) for crop in sample]))
        > upright_score
    )


def _recognize_crops(crops: list[Any]) -> list[tuple[str, float]]:
    result = _load_engine().recognize_txt([np.ascontiguousarray(crop) for crop in crops])
    return [(text.strip(), score) for text, score in zip(result.txts, result.scores, strict=True)]


def _get_bounds(box: Any) -> tuple[float, float, float, float]:
    return box.real.min(), box.imag.min(), box.real.max(), box.imag.max()
