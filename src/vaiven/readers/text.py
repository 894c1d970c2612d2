"""Plain text and HTML."""

import io
import re
from functools import cache
from html import unescape
from typing import Any

import chardet

from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, format_count, format_length
from vaiven.readers.html_tables import expand_merged_cells

# The encodings in common use. Rarer code pages are detected only as false positives.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("iso8859-1", "iso8859-2", "iso8859-15", "mac-roman", "koi8-r"),
    *("gb18030", "big5", "euc-jp", "iso-2022-jp"),
)
_REPLACEMENT = "\ufffd"
_CODE_OR_COMMENT = re.compile(r"^```.*?(?:^```|\Z)|`[^`\n]+`|<!--.*?(?:-->|\Z)", re.M | re.S)
_TITLE = re.compile(r"<title>([^<]*)</title>", re.I)


def decode_text(data: bytes, declared_encoding: str | None = None) -> str:
    encoding = declared_encoding or chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, prefer_superset=True
    ).get("encoding")
    text = data.decode(encoding or "utf-8", "replace")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def check_decoding(text: str) -> tuple[Notice, ...]:
    if (offset := text.find(_REPLACEMENT)) < 0:
        return ()
    summary, line_number = (
        format_count(text.count(_REPLACEMENT), "damaged character"),
        get_line_number(text, offset),
    )
    return (
        Notice(
            "text_damaged",
            f"The text has {summary}, shown as {_REPLACEMENT}, from line {line_number:,}.",
        ),
    )


def get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def read_text(job: Job) -> Reading:
    text = decode_text(job.path.read_bytes()).rstrip("\n\0")
    is_markdown = job.name.lower().endswith((".md", ".markdown"))
    if is_markdown and job.visible_only:
        text = _CODE_OR_COMMENT.sub(lambda match: _filter_comment(job, match[0]), text)
    return Reading(text, format_count(text.count("\n") + 1, "line"), notices=check_decoding(text))


def _filter_comment(job: Job, text: str) -> str:
    return "".join(job.filter_comments([text])) if text.startswith("<!--") else text


def read_html(job: Job) -> Reading:
    html = decode_text(job.path.read_bytes())
    text = convert_html(html)
    match = _TITLE.search(html, 0, 20_000)
    if match and (title := " ".join(unescape(match[1]).split())) not in text[:2000]:
        text = f"Title: {title}\n\n{text}"
    return Reading(text, format_length(text), notices=check_decoding(html))


def convert_html(html: str) -> str:
    import html_to_markdown

    text = html_to_markdown.convert(expand_merged_cells(html), _build_html_options()).content or ""
    return re.sub(r"\]\(<?data:[^)]*\)", "]", text).strip()


@cache
def _build_html_options() -> Any:
    import html_to_markdown

    return html_to_markdown.ConversionOptions(
        compact_tables=True,
        extract_metadata=False,
        sup_symbol="^",
        # The default removes forms and navigation, and some pages have all their text in a form.
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    )
