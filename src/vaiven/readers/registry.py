"""Maps formats to readers. Plugins override the built-in readers."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points

from vaiven.core.errors import SettingsError
from vaiven.core.formats import FORMATS, UNKNOWN, Format
from vaiven.readers.base import FormatReader, Reader

_PLUGINS = entry_points(group="vaiven.readers")

# Increment the number when a reader's output changes: it is part of the extraction cache key.
READERS_VERSION = "+".join(
    ["2", *sorted(f"{plugin.name}-{getattr(plugin.dist, 'version', '')}" for plugin in _PLUGINS)]
)


def _join_format_names(file_type: str) -> str:
    return " ".join(
        file_format.name for file_format in FORMATS.values() if file_format.type == file_type
    )


_DOCUMENT_CONTENT = "Headings, lists, tables, links, equations, footnotes"
_SHEET_CONTENT = "Every sheet, with values as displayed; hidden sheets, rows and columns are marked"
_BUILT_IN_READERS = (
    (
        "pdf",
        "pdf.reader:read_pdf",
        "Reading order, tables, form values, comments, OCR of scanned pages",
    ),
    (
        "docx doc odt rtf",
        "office:read_office",
        f"{_DOCUMENT_CONTENT}, comments, headers and footers",
    ),
    ("pptx odp", "office:read_office", "Numbered slides with their tables and notes"),
    ("ppt", "office:read_office", "Slides with their tables and notes"),
    ("epub", "office:read_office", _DOCUMENT_CONTENT),
    ("xlsx", "sheets.xlsx:read_xlsx", _SHEET_CONTENT),
    ("xls", "sheets.xls:read_xls", _SHEET_CONTENT),
    ("ods", "sheets.ods:read_ods", _SHEET_CONTENT),
    ("csv", "sheets.delimited:read_csv", "A table; commas, semicolons, tabs or bars separate"),
    ("html", "text:read_html", "Headings, lists, tables and links, without scripts and styles"),
    ("text", "text:read_text", "The text as it is, source code included"),
    ("eml", "mail:read_mail", "Headers, body and each attachment"),
    ("zip", "archive:read_zip", "The listing and each member"),
    (
        _join_format_names("image"),
        "images:read_image",
        "OCR, and a description if a vision model is set",
    ),
    (_join_format_names("audio"), "media:read_media", "A transcript"),
    (
        _join_format_names("video"),
        "media:read_media",
        "A transcript, and the text of sampled frames",
    ),
)


def _iter_registrations() -> Iterator[FormatReader]:
    for names, function, description in _BUILT_IN_READERS:
        for name in names.split():
            yield FormatReader(FORMATS[name], f"vaiven.readers.{function}", description)
    for plugin in _PLUGINS:
        registration = plugin.load()
        if not isinstance(registration, FormatReader):
            raise SettingsError(f"the reader {plugin.value} must be a vaiven.readers.FormatReader")
        yield registration


@cache
def load_readers() -> dict[str, FormatReader]:
    return {entry.format.name: entry for entry in _iter_registrations()}


def get_supported_formats() -> frozenset[Format]:
    return frozenset(entry.format for entry in load_readers().values())


def get_format(name: str) -> Format:
    """Return the format called `name`, or UNKNOWN."""
    entry = load_readers().get(name)
    return entry.format if entry else FORMATS.get(name, UNKNOWN)


def get_reader(file_format: Format) -> Reader | None:
    entry = load_readers().get(file_format.name)
    if entry is None:
        return None
    return pkgutil.resolve_name(entry.read) if isinstance(entry.read, str) else entry.read
