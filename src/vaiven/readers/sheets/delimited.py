"""CSV and other delimited text. Values are preserved verbatim."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, format_count
from vaiven.readers.limits import MAX_CELLS
from vaiven.readers.sheets.grid import Sheet, render_workbook
from vaiven.readers.sheets.quoting import parse_quoted_rows
from vaiven.readers.text import check_decoding, decode_text, get_line_number

# On a tie the earlier wins: a comma is the most likely to be part of a value.
_DELIMITERS = "\t;|,"
_NUMBER = re.compile(r"-?(?:[\d.]+(?:,\d+)?|\d{1,3}(?:,\d{3})+(?:\.\d+)?)")


def read_csv(job: Job) -> Reading:
    text = decode_text(job.path.read_bytes()).replace("\0", "").rstrip("\x1a")
    hint = re.match(r'"?sep=(.)"?\n', text)
    delimiter, start = (hint[1], hint.end()) if hint else (_detect_delimiter(text[:20_000]), 0)
    stray_offsets: list[int] = []
    reading = _convert_regular_csv(text[start:], delimiter) or _convert_csv(
        job, text[start:], delimiter, stray_offsets
    )
    notices = check_decoding(text)
    if stray_offsets:
        summary, line_number = (
            format_count(len(stray_offsets), "row"),
            get_line_number(text, start + stray_offsets[0]),
        )
        message = (
            f"A quotation mark has no partner in {summary}, from line {line_number:,}, so cells "
            "there may be "
            'split wrongly. Close the quote, or write one inside a quoted cell as "".'
        )
        notices += (Notice("stray_quote", message),)
    return replace(reading, notices=notices) if notices else reading


def _convert_regular_csv(text: str, delimiter: str) -> Reading | None:
    """Convert a rectangular CSV with a full header without splitting cells, or return None."""
    if "|" in text or len(text) > MAX_CELLS:
        return None
    segments = (text.rstrip("\n") + "\n").split('"')
    # NUL replaces each quoted segment, so that only real separators remain.
    unquoted, non_separator = "\0".join(segments[::2]), f"[^{re.escape(delimiter)}\n\0]"
    if len(segments) % 2 == 0 or re.search(
        f"\0(?:{non_separator}|(?<={non_separator}\0))", unquoted
    ):
        return None
    if _is_padded(unquoted, delimiter) or any(
        segment != segment.strip() for segment in segments[1::2]
    ):
        return None
    header = unquoted[: unquoted.index("\n")].split(delimiter)
    row_count = _count_uniform_rows(unquoted, delimiter * (len(header) - 1) + "\n")
    if len(header) < 2 or not all(header) or not row_count:
        return None
    unquoted = unquoted[:-1]
    if f"{delimiter}\n" in unquoted or unquoted.endswith(delimiter):
        lines = [line.rstrip(delimiter) for line in unquoted.split("\n")]
        if not all(lines):
            return None
        unquoted = "\n".join(lines)
    table = unquoted.replace(delimiter, " | ").replace("\n", " |\n| ")
    if len(segments) > 1:
        # Two adjacent quoted segments are one value that contains an escaped quote.
        segments[::2] = [segment or '"' for segment in f"| {table} |".split("\0")]
        segments[1::2] = "\0".join(segments[1::2]).replace("\n", "<br>").split("\0")
    head, _, body = ("".join(segments) if len(segments) > 1 else f"| {table} |").partition("\n")
    if len(segments) > 1 and ("|  |" in head or "|  |\n" in body + "\n"):
        return None
    table = "\n".join(filter(None, [head, "|" + "---|" * len(header), body]))
    return Reading(table, format_count(row_count, "row"))


def _count_uniform_rows(text: str, separators: str) -> int:
    """Return the row count if every row has exactly these `separators`, otherwise 0."""
    row_separators = separators.encode()
    all_separators = text.encode().translate(None, bytes(set(range(256)) - set(row_separators)))
    row_count = len(all_separators) // len(row_separators)
    return row_count if all_separators == row_separators * row_count else 0


def _convert_csv(job: Job, text: str, delimiter: str, stray_offsets: list[int]) -> Reading:
    if '"' in text:
        rows = list(parse_quoted_rows(text, delimiter, stray_offsets))
    else:
        rows = [line.split(delimiter) for line in text.split("\n")]
    if _is_padded(text, delimiter):
        rows = [list(map(str.strip, row)) for row in rows]
    sheet = Sheet("")
    sheet.set_rows(rows)
    return render_workbook(job, [sheet])


def _is_padded(text: str, delimiter: str) -> bool:
    """Return whether any value has a leading or trailing space."""
    boundary = f'[{re.escape(delimiter)}\n"]'
    return bool(re.search(f" (?:{boundary}|(?<={boundary} ))", f"\n{text}\n"))


def _detect_delimiter(sample: str) -> str:
    """Return the delimiter that splits the most rows of `sample` into equal cell counts."""

    def score_delimiter(delimiter: str) -> float:
        if delimiter not in sample:
            return 0
        stray_offsets: list[int] = []
        rows = islice(parse_quoted_rows(sample, delimiter, stray_offsets), 40)
        uniform_count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        # A wrong delimiter, or the truncation of `sample`, makes valid quotes look unmatched.
        return uniform_count - len(stray_offsets) / 2 if uniform_count else 0

    header, *values = sample.split("\n", 20)[:20]
    if "," not in header and all(_NUMBER.fullmatch(value) for value in values if value):
        return max("\t;|", key=score_delimiter)
    return max(_DELIMITERS, key=score_delimiter)
