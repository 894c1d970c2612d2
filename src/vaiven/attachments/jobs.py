"""Worker process entry points. Long texts are passed by path, not through the pipe."""

from pathlib import Path

from vaiven.readers import Reading, extract_file
from vaiven.retrieval import passages

type TextSource = str | Path


def extract_and_count_tokens(
    path: Path, name: str, has_vision: bool, visible_only: bool
) -> tuple[Reading, int]:
    reading = extract_file(path, name, has_vision, visible_only)
    return reading, passages.estimate_tokens(reading.text)


def load_text(source: TextSource) -> str:
    return source.read_bytes().decode() if isinstance(source, Path) else source


def shorten_text(source: TextSource, question: str, tokens: int) -> str:
    return passages.shorten_text(load_text(source), question, tokens)


def split_excerpt(
    source: TextSource, question: str, sample_tokens: int, match_tokens: int
) -> tuple[str, str] | None:
    return passages.split_excerpt(load_text(source), question, sample_tokens, match_tokens)


def search_text(source: TextSource, query: str, tokens: int) -> str:
    return passages.search_text(load_text(source), query, tokens)


def get_text_page(source: TextSource, page_number: int, tokens: int) -> tuple[str, int]:
    return passages.get_text_page(load_text(source), page_number, tokens)


def count_pages(path: Path) -> int:
    from vaiven.readers.pdf.reader import count_pdf_pages

    return count_pdf_pages(path)
