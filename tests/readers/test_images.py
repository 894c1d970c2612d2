import struct
import subprocess
import zlib

import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.readers.samples import draw_text_image, encode_image
from tests.support.requirements import require_program
from vaiven.core.errors import ServiceError
from vaiven.core.formats import FORMATS
from vaiven.readers import Job, extract_file
from vaiven.readers.base import ResourceBudget
from vaiven.readers.images import extract_frame_text, read_image
from vaiven.workers import WorkerPool

pytestmark = pytest.mark.real_model

CYRILLIC_FONT = ("-f", "%{file}", ":lang=ru")
RECEIPT = {
    (30, 40): "Corner Bakery receipt",
    (30, 100): "Bread",
    (400, 100): "3.50",
    (30, 160): "Butter",
    (400, 160): "12.25",
}
RECEIPT_TEXT = "Corner Bakery receipt\nBread  3.50\nButter  12.25"


@pytest.mark.parametrize("angle", [0, 4, 90, 180, 270])
def test_rows_keep_their_order_at_any_rotation(extract_content, angle):
    image = draw_text_image(RECEIPT).rotate(
        angle, Image.Resampling.BICUBIC, True, fillcolor="white"
    )
    assert extract_content("a.png", encode_image(image, "PNG")).text == RECEIPT_TEXT


@pytest.mark.parametrize("image_format", ["WEBP", "GIF", "BMP", "AVIF"])
def test_each_format_is_read(extract_content, image_format):
    assert (
        extract_content(
            "a", encode_image(draw_text_image({(30, 40): "Gate B12 closes"}), image_format)
        ).text
        == "Gate B12 closes"
    )


def test_columns_of_prose_are_read_one_after_the_other(extract_content):
    lines = {
        (x, 40 + 44 * n): f"This is line {n} of the {side} column here"
        for x, side in ((20, "first"), (560, "second"))
        for n in range(1, 5)
    }
    assert extract_content(
        "a.png", encode_image(draw_text_image(lines, (1080, 320)), "PNG")
    ).text == "\n".join(lines.values())


def test_a_long_screenshot_stays_legible(extract_content):
    lines = {(30, y): f"Message number {y}" for y in range(100, 9000, 1400)}
    assert extract_content(
        "a.png", encode_image(draw_text_image(lines, (400, 9000)), "PNG")
    ).text == "\n".join(lines.values())


@pytest.mark.parametrize(
    ("mode", "background", "foreground"),
    [("RGBA", (0, 0, 0, 0), "black"), ("RGBA", (0, 0, 0, 0), "white"), ("I;16", 60000, 9000)],
)
def test_transparent_and_16_bit_images_keep_their_text(
    extract_content, mode, background, foreground
):
    image = draw_text_image(
        {(30, 40): "Sale ends Friday"}, mode=mode, background=background, foreground=foreground
    )
    assert extract_content("a.png", encode_image(image, "PNG")).text == "Sale ends Friday"


def test_a_script_that_ocr_lacks_is_reported(extract_content):
    font = ImageFont.truetype(
        subprocess.check_output([require_program("fc-match"), *CYRILLIC_FONT]), 30
    )
    image = Image.new("RGB", (700, 200), "white")
    ImageDraw.Draw(image).text((20, 60), "Счёт оплачен полностью, спасибо", "black", font)
    extraction = extract_content("a.png", encode_image(image, "PNG"))
    assert [notice.code for notice in extraction.notices] == ["text_not_recognised"]


def test_an_image_without_text_or_vision_is_reported_to_user_and_model(extract_content):
    extraction = extract_content("a.png", encode_image(Image.linear_gradient("L"), "PNG"))
    assert [notice.code for notice in extraction.notices] == ["image_not_understood"]
    assert extraction.notices[0].message in extraction.text


async def test_a_description_comes_from_the_parent(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(encode_image(Image.new("RGB", (50, 50), "red"), "PNG"))
    pool = WorkerPool(1, memory_mb=1000, niceness=0)
    services = {"describe": lambda jpeg: f"Red, starting {jpeg[:2].hex()}"}
    extraction = await pool.run(
        extract_file, path, "a.png", True, timeout_seconds=120, services=services
    )
    await pool.close()
    assert (extraction.text, extraction.notices) == ("Description:\nRed, starting ffd8", ())


def build_job(tmp_path, image, describe=None, **fields):
    path = tmp_path / "file"
    path.write_bytes(encode_image(image, "PNG"))
    return Job(path, "a", FORMATS["png"], lambda *_: None, describe, lambda _: [], **fields)


def test_a_failed_description_keeps_the_text(tmp_path):
    def describe(jpeg):
        raise ServiceError("model_down", "The model is down.")

    extraction = read_image(build_job(tmp_path, draw_text_image(RECEIPT), describe))
    assert extraction.text.startswith(RECEIPT_TEXT)
    assert [notice.code for notice in extraction.notices] == ["description_failed"]


def test_pages_past_the_ocr_budget_are_reported(tmp_path):
    job = build_job(tmp_path, draw_text_image(RECEIPT), allowance=ResourceBudget(ocr_pages=0))
    assert [notice.code for notice in read_image(job).notices] == ["ocr_limit"]
    assert extract_frame_text(job, draw_text_image({})) == ""


def test_too_many_pixels_are_refused_from_the_header(get_refusal_code):
    data = encode_image(Image.new("1", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack("!II", 60_000, 60_000) + data[24:29]
    bomb = data[:12] + header + struct.pack("!I", zlib.crc32(header)) + data[33:]
    assert get_refusal_code("a.png", bomb) == "file_too_complex"
