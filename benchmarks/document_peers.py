"""Runs in the peers' environment: `document_peers.py LIBRARY CLOCK OUTPUT FILE...`."""

import json
import statistics
import sys
import time
from pathlib import Path

OFFICE_SUFFIXES = ["docx", "doc", "pptx", "ppt", "xlsx", "xls"]


def load_markitdown():
    from markitdown import MarkItDown

    converter = MarkItDown()
    return None, lambda path: converter.convert(path).markdown


def load_anydoc():
    import anydoc

    return None, anydoc.to_markdown


def load_kreuzberg():
    import kreuzberg

    settings = kreuzberg.ExtractionConfig(use_cache=False)
    return None, lambda path: kreuzberg.extract_file_sync(path, config=settings).content


def load_liteparse():
    from liteparse import LiteParse

    parser = LiteParse(ocr_enabled=False, quiet=True, output_format="markdown")
    return ["pdf"], lambda path: parser.parse(path).text


def load_pypdfium2():
    from pypdfium2 import PdfDocument

    return ["pdf"], lambda path: "\n".join(
        page.get_textpage().get_text_range() for page in PdfDocument(path)
    )


def load_pdf_oxide():
    from pdf_oxide import PdfDocument

    return ["pdf"], lambda path: PdfDocument(path).to_markdown_all()


def load_office_oxide():
    import office_oxide

    return OFFICE_SUFFIXES, office_oxide.to_markdown


def load_calamine():
    from python_calamine import load_workbook

    def extract_text(path):
        workbook = load_workbook(path)
        sheets = map(workbook.get_sheet_by_name, workbook.sheet_names)
        return "\n".join(" ".join(map(str, row)) for sheet in sheets for row in sheet.to_python())

    return ["xlsx", "xls", "ods"], extract_text


def load_html_to_markdown():
    from html_to_markdown import convert

    return ["html"], lambda path: convert(Path(path).read_text(errors="replace")).content


LIBRARIES = {
    loader.__name__.removeprefix("load_"): loader
    for loader in (
        *(load_markitdown, load_anydoc, load_kreuzberg, load_liteparse, load_pypdfium2),
        *(load_pdf_oxide, load_office_oxide, load_calamine, load_html_to_markdown),
    )
}


def needs_more_samples(durations):
    """Allow one warm-up and up to 9 timed runs, within 0.6 s in total."""
    return len(durations) < 10 and sum(durations) < 0.6


def get_warm_median(durations):
    return statistics.median(durations[1:] or durations)


def main(library, clock_name, output_path, *paths):
    suffixes, extract_text = LIBRARIES[library]()
    clock, results = getattr(time, clock_name), {}
    # Smallest first, so that a file that is timed only once runs on warmed-up code.
    for path in sorted(paths, key=lambda path: Path(path).stat().st_size):
        if suffixes and Path(path).suffix[1:] not in suffixes:
            continue
        durations = []
        try:
            while needs_more_samples(durations):
                start = clock()
                text = extract_text(path)
                durations.append(clock() - start)
            results[path] = (get_warm_median(durations), text)
        except Exception:
            results[path] = (None, None)
    Path(output_path).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
