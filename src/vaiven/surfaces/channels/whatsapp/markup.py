"""WhatsApp's markup. It has no escape character, so text that resembles markup is sent as code."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from vaiven.surfaces.channels.markup import MarkupDialect
from vaiven.surfaces.channels.spans import Mark, Marks, Span

_DELIMITERS = {"b": "*", "i": "_", "s": "~", "code": "`"}
_CODE: Mark = ("code", "")
_OPENER = re.compile(r"(?<![^\W_])[*_~](?=\S)")
_CLOSER = re.compile(r"(?<=\S)[*_~](?![^\W_])")
_WORD = re.compile(r"[^\s`]+")


def wrap_text(mark: Mark, inner: str) -> str:
    tag, attribute = mark
    if tag == "a":
        return inner if inner == attribute else f"{inner} ({attribute})"
    if tag == "pre":
        return f"```{inner}```"
    if tag == "blockquote":
        return re.sub(r"(?m)^(?=.)", "> ", inner)
    # A delimiter counts only when it touches the words, and never across lines.
    delimiter = _DELIMITERS[tag]
    return re.sub(r"\S(?:.*\S)?", rf"{delimiter}\g<0>{delimiter}", inner)


def protect_text(spans: Iterable[Span]) -> Iterator[Span]:
    line: list[Span] = []
    for text, marks in spans:
        for segment in re.findall(r"[^\n]*\n|[^\n]+", text):
            line.append((segment, marks))
            if segment.endswith("\n"):
                yield from _protect_line(line)
                line = []
    yield from _protect_line(line)


def _protect_line(line: list[Span]) -> Iterator[Span]:
    """Mark as code each word with a delimiter that WhatsApp would parse as emphasis."""
    plain_text = "".join(text for text, marks in line if not _is_code(marks))
    openers = {match[0]: match.start() for match in reversed([*_OPENER.finditer(plain_text)])}
    closers = {match[0]: match.start() for match in _CLOSER.finditer(plain_text)}
    paired = {
        delimiter for delimiter, index in openers.items() if closers.get(delimiter, 0) > index + 1
    }
    if "~" in openers and any(("s", "") in marks for _, marks in line):
        paired.add("~")
    # Strikethrough changes meaning, as on an old price, so it is never dropped.
    ambiguous = (openers.keys() | set(_find_ambiguous_delimiters(line))) - {"~"}
    for text, marks in line:
        kept_marks = tuple(mark for mark in marks if _DELIMITERS.get(mark[0]) not in ambiguous)
        index = 0
        for word in _WORD.finditer(text) if paired and not _is_code(marks) else ():
            has_delimiter = paired.intersection(word[0]) and len(word[0]) > 1
            if has_delimiter and "://" not in word[0]:
                yield text[index : word.start()], kept_marks
                yield word[0], (*kept_marks, _CODE)
                index = word.end()
        yield text[index:], kept_marks


def _find_ambiguous_delimiters(line: list[Span]) -> Iterator[str]:
    """Yield delimiters whose emphasis contains that delimiter, or starts or ends mid-word."""
    for text, marks in line:
        yield from (delimiter for delimiter in _get_delimiters(marks) if delimiter in text)
    for (left, left_marks), (right, right_marks) in pairwise(line):
        if right[0].isalnum() and not left[-1].isspace():
            yield from _get_delimiters(left_marks) - _get_delimiters(right_marks)
        if left[-1].isalnum() and not right[0].isspace():
            yield from _get_delimiters(right_marks) - _get_delimiters(left_marks)


def _get_delimiters(marks: Marks) -> set[str]:
    return {_DELIMITERS[tag] for tag, _ in marks if tag in ("b", "i")}


def _is_code(marks: Marks) -> bool:
    return any(tag in ("code", "pre") for tag, _ in marks)


WHATSAPP = MarkupDialect(str, wrap_text, counts_markup=True, protect_text=protect_text)
