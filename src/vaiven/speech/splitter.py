"""Splits a reply into chunks for synthesis. Pure, and independent of token boundaries.

The first chunk is the first clause, to minimize latency. Each later chunk may be longer than all
earlier ones together, because their playback time covers its generation and synthesis.
"""

import re
from collections.abc import Iterable, Iterator

from vaiven.speech.markdown_text import PlainTextConverter, is_wide_character

FIRST_CHUNK_LENGTH = 40
MAX_CHUNK_LENGTH = 220
_SENTENCE_END_SLACK = 12
"""Extra length for the end of a sentence: a word synthesized alone is hard to understand."""
_MIN_BUFFERED_LENGTH = 30
"""After this many characters, enough audio is buffered to wait for whole sentences."""

_CLOSERS = r"""["'”’»)\]]*"""
_SENTENCE_END = re.compile(rf"[.!?…؟।]{_CLOSERS} $|[。！？]$")
_CLAUSE_END = re.compile(rf"(?<!\b\d)(?<!\b\d\d),{_CLOSERS} |[;:—–،]{_CLOSERS} |[，、；：]")
_SINGLE_WORD = re.compile(r"[A-Za-z]+, ")
"""Not a clause: synthesized alone, "No," sounds like "Now"."""
_ABBREVIATION = re.compile(
    r"(?<![\w'’.$€£])(?:[^\W\d]|\d{1,2}|(?:[^\W\d]{1,2}\.)+[^\W\d]|(?i:mr|mrs|ms|dr|dra|prof|sr|sra"
    r"|srta|jr|st|mt|vs|etc|approx|aprox|inc|ltd|corp|dept|ave|av|avda|blvd|fig|vol|tel|ud|uds|pág"
    r"|núm|mme|mlle|bzw|ca|nr|jan|feb|apr|aug|sep|sept|oct|nov|dec))\. $"
)
_PHRASE_BOUNDARY = re.compile(
    r" (?=(?:and|but|or|that|which|because|when|if|with|for|from|to|in|on|at"
    r"|y|pero|que|porque|con|para|en|et|mais|und|aber) )"
)
_OPERATOR_OR_CURRENCY = "-+−*×/÷=^<>≤≥≠≈±$¢£¥\u20a0-\u20c0"
_OUTSIDE_EXPRESSION = re.compile(
    rf"(?<![{_OPERATOR_OR_CURRENCY}]) "
    rf"(?:(?<![\d)%] )|(?=[^\W\d]))(?![{_OPERATOR_OR_CURRENCY}]+(?: |$))"
    r"|(?<=\d[$¢£¥\u20a0-\u20c0] )(?=[^\W\d])|(?<=\d [$¢£¥\u20a0-\u20c0] )(?=[^\W\d])"
)
"""A space that divides neither an amount, like `1 500 €`, nor a calculation."""
_WORD_BOUNDARY = re.compile(rf"(?!(?<=\d) )(?:{_OUTSIDE_EXPRESSION.pattern})")
_WHITESPACE = re.compile(r"(?!(?<=\d)[\u00a0\u2009\u202f]\d)\s+")
"""Except the thin and no-break spaces that group digits."""
_LEADING_PUNCTUATION = re.compile(r"^(?:[\s,;:、，。」』）]|[.!?](?!\w))+")


class ChunkSplitter:
    def __init__(self) -> None:
        self._converter = PlainTextConverter()
        self._pending = ""
        self._emitted_length = 0

    def feed(self, markdown: str) -> list[str]:
        """Append `markdown` and return the chunks that it completes."""
        return list(self._split_fragments(self._converter.feed(markdown)))

    def finish(self) -> list[str]:
        """Return the remaining chunks at the end of the reply."""
        return [
            *self._split_fragments(self._converter.end_line()),
            *self._emit_chunk(len(self._pending)),
        ]

    def _split_fragments(self, fragments: Iterable[str]) -> Iterator[str]:
        for fragment in fragments:
            if fragment == "\n":
                yield from self._emit_chunk(len(self._pending))
                continue
            self._pending = _WHITESPACE.sub(" ", self._pending + fragment).lstrip()
            while (max_length := self._get_max_length()) < len(self._pending.rstrip()):
                if (end := _find_split_index(self._pending, max_length)) is None:
                    break
                yield from self._emit_chunk(end)
            if self._is_chunk_complete():
                yield from self._emit_chunk(len(self._pending))

    def _get_max_length(self) -> int:
        """Return how many pending characters fit in the next chunk."""
        remaining = (
            min(MAX_CHUNK_LENGTH, 30 + 3 * self._emitted_length)
            if self._emitted_length
            else FIRST_CHUNK_LENGTH
        )
        if self._pending.rstrip().endswith((".", "!", "?")):
            remaining = min(remaining + _SENTENCE_END_SLACK, MAX_CHUNK_LENGTH)
        if self._pending.isascii():
            return remaining
        for index, character in enumerate(self._pending):
            remaining -= _estimate_length(character)
            if remaining < 0:
                return index
        return len(self._pending)

    def _is_chunk_complete(self) -> bool:
        tail = self._pending[-24:]
        if _SENTENCE_END.search(tail):
            return not _ABBREVIATION.search(tail)
        if _SINGLE_WORD.fullmatch(self._pending):
            return False
        ends = (match.end() for match in _CLAUSE_END.finditer(tail))
        return self._emitted_length < _MIN_BUFFERED_LENGTH and len(tail) in ends

    def _emit_chunk(self, end: int) -> Iterator[str]:
        chunk, self._pending = self._pending[:end], self._pending[end:].lstrip()
        chunk = _LEADING_PUNCTUATION.sub("", re.sub(r" (?=[,.;:](?: |$))", "", chunk)).strip()
        if any(character.isalnum() for character in chunk):
            self._emitted_length += _estimate_length(chunk)
            yield chunk


def _estimate_length(text: str) -> int:
    """Estimate the spoken duration of `text`, in Latin letters."""
    return sum(3 if is_wide_character(character) else 1 for character in text)


def _find_split_index(text: str, max_length: int) -> int | None:
    """Return the last natural pause within `max_length`, or None if more text is needed."""
    for pattern in (_CLAUSE_END, _PHRASE_BOUNDARY, _WORD_BOUNDARY):
        ends = [boundary.end() for boundary in pattern.finditer(text)]
        if candidates := [end for end in ends if max_length // 3 <= end <= max_length]:
            return candidates[-1]
    if is_wide_character(text[max_length]):
        return max_length
    # A word or calculation over `max_length` is not split if it fits in `MAX_CHUNK_LENGTH`.
    ends = [space.end() for space in _OUTSIDE_EXPRESSION.finditer(text, 0, MAX_CHUNK_LENGTH + 1)]
    if ends:
        return max((end for end in ends if end <= max_length + 1), default=ends[0])
    if len(text) <= MAX_CHUNK_LENGTH:
        return None
    operators = [match.start() for match in re.finditer(r" [-+*×/÷=] ", text[:MAX_CHUNK_LENGTH])]
    return (
        max(operators, default=0)
        or max(text.rfind(" ", 0, MAX_CHUNK_LENGTH), 0)
        or MAX_CHUNK_LENGTH
    )
