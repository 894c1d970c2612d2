"""Excerpts a long text within a token budget: matching passages, and a sample of the rest."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from vaiven.core.tokens import estimate_tokens
from vaiven.retrieval.bm25 import rank_passages

__all__ = ["estimate_tokens", "get_text_page", "search_text", "shorten_text", "split_excerpt"]

GAP = "[…]"

_MATCH_SHARE = 0.7
_MAX_SKIPPED_PASSAGES = 20
# The lines that readers write where a file, a page, a slide or a sheet starts.
_MARKER = re.compile(r"\n(\[(?:(File): |Sheet: |Page \d|Slide \d)[^\n]{0,300}\])(?=\n)")
_TABLE_RULE = re.compile(r"\n\| ?:?---")
_SEPARATORS = ("\n", ". ", "。", " ")


def shorten_text(text: str, question: str, budget_tokens: int) -> str:
    """Return `text` if it fits, or else selected passages in order, separated by `GAP`."""
    if estimate_tokens(text) <= budget_tokens:
        return text
    passages = _Passages(text, budget_tokens)
    matches = passages.find_matches(question)
    passages.select_passages(matches[:1], budget_tokens)
    passages.select_passages(matches, int(budget_tokens * _MATCH_SHARE))
    passages.select_passages(_iter_sample_indexes(len(passages)), budget_tokens)
    return passages.format_selection()


def split_excerpt(
    text: str, question: str, sample_tokens: int, match_tokens: int
) -> tuple[str, str] | None:
    """Return a query-independent sample, and the matching passages that it lacks.

    Return None if those exceed `match_tokens`: then `shorten_text` keeps more of them.
    """
    passages = _Passages(text, sample_tokens)
    passages.select_passages(_iter_sample_indexes(len(passages)), sample_tokens)
    sample = passages.format_selection()
    matches = passages.find_matches(question)
    missing = passages.filter_omitted(matches)
    passages.clear_selection()
    passages.select_passages(missing, match_tokens)
    if passages.filter_omitted(missing):
        return None
    if matches:  # An answer often continues past the passage that has the question's words.
        best = matches[0]
        passages.select_passages(
            range(max(best - 1, 0), min(best + 2, len(passages))), match_tokens
        )
    return sample, passages.format_selection()


def search_text(text: str, query: str, budget_tokens: int) -> str:
    """Return the passages that match `query`, in document order; "" if none does."""
    passages = _Passages(text, budget_tokens)
    passages.select_passages(passages.find_matches(query), budget_tokens)
    return passages.format_selection()


def get_text_page(text: str, page_number: int, budget_tokens: int) -> tuple[str, int]:
    """Return page `page_number` (1-based; "" if out of range) and the page count."""
    if estimate_tokens(text) <= budget_tokens:
        return text if page_number == 1 else "", 1
    passages = _Passages(text, budget_tokens)
    starts, remaining_tokens = [], 0
    for index in range(len(passages)):
        # One more, since two passages can cost more joined than apart.
        token_count = estimate_tokens(passages.get_body(index)) + 1
        if token_count > remaining_tokens:
            starts.append(index)
            remaining_tokens = budget_tokens - estimate_tokens(passages.get_heading(index))
        remaining_tokens -= token_count
    if not 1 <= page_number <= len(starts):
        return "", len(starts)
    first, end = [*starts, len(passages)][page_number - 1 : page_number + 1]
    body = "".join(map(passages.get_body, range(first, end)))
    page_text = passages.get_heading(first) + body
    return page_text if estimate_tokens(page_text) <= budget_tokens else body, len(starts)


class _Passages:
    """A text split into passages, none of which crosses a marker, and a selection of them."""

    def __init__(self, text: str, budget_tokens: int) -> None:
        # Every marker now follows a newline, which lets the regular expression skip ahead.
        self._text = text = "\n" + text
        self._budget_tokens = budget_tokens
        self._table_rule_offsets = [rule.start() for rule in _TABLE_RULE.finditer(text)]
        self._starts: list[int] = []
        self._markers: list[str] = []
        self.clear_selection()
        passage_length = min(max(budget_tokens // 6, 1), 700)
        start, file_marker, section_markers = 1, "", ""
        for marker in _MARKER.finditer(text):
            self._split_section(start, marker.start(1), passage_length, section_markers)
            start, line = marker.start(1), marker[1] + "\n"
            file_marker, section_markers = (
                (line, line) if marker[2] else (file_marker, file_marker + line)
            )
        self._split_section(start, len(text), passage_length, section_markers)
        self._starts.append(len(text))

    def _split_section(
        self, start: int, end: int, passage_length: int, section_markers: str
    ) -> None:
        text = self._text
        while start < end:
            self._starts.append(start)
            self._markers.append(section_markers)
            stop = start + passage_length
            if stop >= end:
                return
            # A table row is worth keeping whole, even when it is longer than a passage.
            if text[start] == "|" and text.find("\n", start, stop) < 0:
                stop = text.find("\n", start, min(start + 2 * passage_length, end)) + 1 or stop
            for separator in _SEPARATORS:
                if (offset := text.rfind(separator, start + passage_length // 8, stop)) >= 0:
                    stop = offset + len(separator)
                    break
            start = stop

    def __len__(self) -> int:
        return len(self._markers)

    def get_body(self, index: int) -> str:
        return self._text[self._starts[index] : self._starts[index + 1]]

    def get_heading(self, index: int, previous_markers: str = "") -> str:
        """Return a passage's markers and table header row, without `previous_markers`."""
        section_markers, body = self._markers[index], self.get_body(index)
        lines = "" if section_markers == previous_markers else section_markers
        markers = "".join(line for line in lines.splitlines(True) if not body.startswith(line))
        for heading in (markers + self._get_header_row(index), markers):
            if estimate_tokens(heading) <= self._budget_tokens // 3:
                return heading
        return ""

    def _get_header_row(self, index: int) -> str:
        text, start = self._text, self._starts[index]
        rule = bisect_left(self._table_rule_offsets, start)
        if not rule or text[text.rfind("\n", max(start - 50_000, 0), start) + 1] != "|":
            return ""
        if rule < len(self._table_rule_offsets) and self._table_rule_offsets[rule] == text.find(
            "\n", start
        ):
            return ""  # The passage starts in the header of the next table.
        end = self._table_rule_offsets[rule - 1]
        stop = text.find("\n", end + 1, start) + 1 or end + 1
        return text[text.rfind("\n", 0, end) + 1 : stop]

    def find_matches(self, question: str) -> list[int]:
        bounds = zip(self._markers, pairwise(self._starts), strict=True)
        return rank_passages(
            (section_markers + self._text[a:b] for section_markers, (a, b) in bounds), question
        )

    def select_passages(self, indexes: Iterable[int], max_tokens: int) -> None:
        """Select `indexes` in order up to `max_tokens`, counting a heading and gap for each."""
        skipped_count = 0
        for index in indexes:
            if index in self._selected:
                continue
            token_count = estimate_tokens(
                f"\n{GAP}\n{self.get_heading(index)}{self.get_body(index)}"
            )
            if self._used_tokens + token_count <= max_tokens:
                self._selected.add(index)
                self._used_tokens += token_count
            elif (skipped_count := skipped_count + 1) > _MAX_SKIPPED_PASSAGES:
                return

    def clear_selection(self) -> None:
        self._selected: set[int] = set()
        self._used_tokens = estimate_tokens(f"\n{GAP}")

    def filter_omitted(self, indexes: Iterable[int]) -> list[int]:
        return [index for index in indexes if index not in self._selected]

    def format_selection(self) -> str:
        fragments, previous, previous_markers = [], -1, ""
        for index in sorted(self._selected):
            if index != previous + 1:
                fragments.append(f"\n{GAP}\n{self.get_heading(index, previous_markers)}")
            fragments.append(self.get_body(index))
            previous, previous_markers = index, self._markers[index]
        if fragments and previous < len(self) - 1:
            fragments.append(f"\n{GAP}")
        return "".join(fragments).replace(f"\n\n{GAP}", f"\n{GAP}").strip()


def _iter_sample_indexes(count: int) -> Iterator[int]:
    """Yield the first and last index, then bisect, so that any prefix is an even sample."""
    depths = range(1, count.bit_length() + 1)
    midpoints = (count * odd >> depth for depth in depths for odd in range(1, 1 << depth, 2))
    return chain((0, count - 1), midpoints) if count else iter(())
