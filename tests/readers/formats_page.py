"""Writes the generated tables of docs/formats.md: `python -m tests.readers.formats_page`."""

import re

from tests.support.requirements import ROOT
from vaiven.attachments.images import MAX_IMAGE_PAGES
from vaiven.readers import limits
from vaiven.readers.registry import load_readers

DOCS_PATH = ROOT / "docs" / "formats.md"


def build_formats_table():
    groups = {}
    for entry in load_readers().values():
        groups.setdefault((entry.format.type, entry.gives), []).extend(entry.format.extensions)
    rows = [
        f"| `{'` `'.join(extensions)}` | {part_type} | {description} |"
        for (part_type, description), extensions in groups.items()
    ]
    return ["| Usual extensions | Part type | What the text holds |", "|---|---|---|", *rows]


def build_limits_table():
    rows = {
        "Pages of a PDF": limits.MAX_PAGES,
        "Pages or images given OCR, per upload": limits.MAX_OCR_PAGES,
        "Pages of a TIFF shown to a model as images": MAX_IMAGE_PAGES,
        "Pixels of an image (a larger JPEG is decoded at a reduced size)": limits.MAX_PIXELS,
        "Cells of a sheet": limits.MAX_CELLS,
        "Files inside an upload, at all depths": limits.MAX_MEMBERS,
        "Depth of archives and emails": limits.MAX_DEPTH,
        "Unpacked bytes, per upload": limits.MAX_UNPACKED_BYTES,
        "Characters of text": limits.MAX_CHARACTERS,
    }
    return [
        "| Limit | At most |",
        "|---|---|",
        *(f"| {name} | {limit:,} |" for name, limit in rows.items()),
    ]


def render_page():
    tables = {"formats": build_formats_table(), "limits": build_limits_table()}
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: match[1] + "\n".join(tables[match[2]]) + "\n" + match[3],
        DOCS_PATH.read_text("utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    DOCS_PATH.write_text(render_page(), "utf-8")
