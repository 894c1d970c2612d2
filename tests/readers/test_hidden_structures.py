"""Hidden notes, links, shapes, sections and tracked deletions are omitted, and nothing else is."""

import re
from pathlib import Path
from zipfile import ZipFile

import pytest

from vaiven.readers import extract_file

# Two flat OpenDocument sources and their LibreOffice conversions. Hidden words start with SECRET.
FIXTURES = Path(__file__).parent / "fixtures/hidden-structures.zip"
SECTIONS = {"SECRETsection", "SECRETcond"}


@pytest.mark.parametrize(
    ("extension", "source_extension", "unhidden_by_conversion"),
    [
        ("odt", "fodt", set()),
        ("docx", "fodt", SECTIONS),
        ("doc", "fodt", SECTIONS),
        ("rtf", "fodt", SECTIONS),
        ("odp", "fodp", set()),
        ("ppt", "fodp", {"SECRETlayer"}),
    ],
)
def test_only_visible_words_are_read(tmp_path, extension, source_extension, unhidden_by_conversion):
    with ZipFile(FIXTURES) as archive:
        path = Path(archive.extract(f"hidden.{extension}", tmp_path))
        source = archive.read(f"source.{source_extension}").decode()
    text = extract_file(path, path.name, False, visible_only=True).text

    assert set(re.findall(r"VIS[a-z]+", text)) == set(re.findall(r"VIS[a-z]+", source))
    assert set(re.findall(r"SECRET[a-z]+", text)) == unhidden_by_conversion


@pytest.mark.parametrize("extension", ["odt", "docx", "doc", "rtf"])
def test_an_attachment_omits_tracked_deletions_only(tmp_path, extension):
    with ZipFile(FIXTURES) as archive:
        path = Path(archive.extract(f"hidden.{extension}", tmp_path))
    reading = extract_file(path, path.name, False)

    words = set(re.findall(r"(?:VIS|SECRET)[a-z]+", reading.text))
    assert {"VISins", "SECRETrow"} <= words
    assert "SECRETdel" not in words
    assert reading.notices == ()
