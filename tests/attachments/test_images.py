import io
import random

import pytest
from PIL import ExifTags, Image

import vaiven.readers.image_decoding  # noqa: F401  (lets Pillow write HEIC)
from vaiven.attachments.images import MAX_IMAGE_PAGES, fit_image
from vaiven.core.errors import Refused
from vaiven.core.model_capabilities import ModelCapabilities

DEFAULT_FORMATS = frozenset({"jpeg", "png", "webp"})


@pytest.fixture
def prepare_image(tmp_path):
    def prepare_image(image, image_format, capabilities=None, **options):
        image.save(tmp_path / "file", image_format, **options)
        return fit_image(tmp_path / "file", capabilities or ModelCapabilities(DEFAULT_FORMATS))

    return prepare_image


def open_image(data):
    return Image.open(io.BytesIO(data))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_photo_comes_out_upright_and_without_metadata(prepare_image, image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "SECRET PLACE"}
    photo = Image.new("RGB", (80, 40), "white")
    photo.paste("black", (0, 0, 40, 40))
    [(data, output_format)] = prepare_image(
        photo, image_format, exif=exif.tobytes(), xmp=b"SECRET", comment="SECRET"
    )
    result = open_image(data)
    assert result.format.lower() == output_format.name and output_format.name in DEFAULT_FORMATS
    assert result.size == (40, 80) and result.convert("L").getpixel((20, 10)) < 30
    assert b"SECRET" not in data and not result.getexif()


@pytest.mark.parametrize("name", ["jpeg", "png", "webp"])
def test_an_image_is_brought_within_the_models_limits(prepare_image, name):
    noise = Image.frombytes("RGB", (900, 300), random.Random(0).randbytes(810_000))
    capabilities = ModelCapabilities(frozenset({name}), max_image_bytes=20_000, max_image_side=600)
    [(data, output_format)] = prepare_image(noise, "BMP", capabilities)
    assert output_format.name == name and len(data) <= 20_000 and open_image(data).width <= 600


def test_black_on_transparent_does_not_turn_all_black(prepare_image):
    image = Image.new("RGBA", (40, 40))
    image.paste("black", (0, 0, 10, 10))
    [(data, _)] = prepare_image(image, "PNG")
    assert open_image(data).convert("L").getextrema() == (0, 255)


def test_each_tiff_page_is_an_image_up_to_the_cap(prepare_image):
    first, *rest = (Image.new("L", (10 + n, 10)) for n in range(MAX_IMAGE_PAGES + 1))
    pages = prepare_image(first, "TIFF", save_all=True, append_images=rest[:2])
    assert [open_image(data).width for data, _ in pages] == [10, 11, 12]
    with pytest.raises(Refused, match=f"{MAX_IMAGE_PAGES + 1} pages"):
        prepare_image(first, "TIFF", save_all=True, append_images=rest)
