"""Renders a streaming reply as HTML patches, in linear time and output size.

Only the open tail of the text is reparsed. Text that can no longer change is closed: complete
blocks and, inside a long block, its complete lines, rows, items or words. A long block with no
split point, such as a blockquote, is rendered each time it grows by a fixed fraction.

Closed HTML can be wrong (a link may be defined later), so `finish` renders the whole text once and
patches the difference.
"""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from vaiven.output.html import CODE_END, render_markdown, render_tokens
from vaiven.output.markdown import parse_markdown

if TYPE_CHECKING:
    from markdown_it.token import Token

_MIN_SPLIT_LENGTH = 400
_THROTTLE_LENGTH = 2000
_GROWTH_DIVISOR = 24
_LINE_END = re.compile(r"\r\n?|\n")
# A letter that starts a word, or any letter of a script without spaces.
_WORD_START = re.compile(r"(?<=\s)[^\W\d_]|(?<=[\u0e01-\u0e2e\u3040-\u9fff])[^\W\d_]")
_POSSIBLE_OPENER = re.compile(r"[`\[]|[*~]\S|(?<!\w)_\S|\$(?!\d)|\\[A-Za-z]")


class Patch(NamedTuple):
    """Truncate the HTML to `keep` characters and append `html`. The first `closed` are final."""

    keep: int
    html: str
    closed: int


class _Split(NamedTuple):
    html: str
    remainder: str
    opening_suffix: str = ""
    """For a split inside a block: the end of the opening tags that `remainder` renders again."""


@dataclass
class IncrementalHtmlRenderer:
    _closed_fragments: list[str] = field(default_factory=list)
    _closed_length: int = 0
    _open_html: str = ""
    _source: str = ""
    _opening_suffix: str = ""
    _unrendered_length: int = 0

    def feed(self, text: str) -> Patch | None:
        self._source += text
        self._unrendered_length += len(text)
        length = len(self._source)
        if length > _THROTTLE_LENGTH and self._unrendered_length * _GROWTH_DIVISOR < length:
            return None
        self._unrendered_length = 0
        previous_html, start, html = self._open_html, self._closed_length, ""
        tokens = parse_markdown(self._source)
        while split := _split_between_blocks(self._source, tokens) or _split_inside_block(
            self._source, tokens
        ):
            self._closed_fragments.append(closed_html := self._strip_opening_tags(split.html))
            self._closed_length += len(closed_html)
            html += closed_html
            self._source, self._opening_suffix = split.remainder, split.opening_suffix
            tokens = parse_markdown(self._source)
        self._open_html = self._strip_opening_tags(render_tokens(tokens))
        html += self._open_html
        if html == previous_html and start == self._closed_length:
            return None
        prefix_length = _get_common_prefix_length(previous_html, html)
        return Patch(start + prefix_length, html[prefix_length:], self._closed_length)

    def finish(self, text: str) -> Patch | None:
        """Return the final patch. `text` is the full reply, and may differ from what was fed."""
        sent_html, html = "".join(self._closed_fragments) + self._open_html, render_markdown(text)
        prefix_length = _get_common_prefix_length(sent_html, html)
        return None if sent_html == html else Patch(prefix_length, html[prefix_length:], len(html))

    def _strip_opening_tags(self, html: str) -> str:
        _, separator, remainder = (
            html.partition(self._opening_suffix) if self._opening_suffix else ("", "", "")
        )
        return remainder if separator else html


def _get_common_prefix_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _find_line_offsets(source: str) -> list[int]:
    return [0, *(match.end() for match in _LINE_END.finditer(source))]


def _find_block_starts(
    tokens: list[Token], level: int, token_type: str = ""
) -> list[tuple[int, int]]:
    """Return the token index and first line number of each block at `level`."""
    return [
        (index, token.map[0])
        for index, token in enumerate(tokens)
        if token.map and token.level == level and token_type in ("", token.type)
    ]


def _is_line_stable(source: str, line_offsets: list[int], line: int) -> bool:
    """Return whether enough of `line` has arrived to fix its type: `#` may become `#hashtag`."""
    return line < len(line_offsets) - 1 or len(source[line_offsets[line] :].lstrip()) > 80


def _split_between_blocks(source: str, tokens: list[Token]) -> _Split | None:
    line_offsets = _find_line_offsets(source)
    for index, line in reversed(_find_block_starts(tokens, 0)[1:]):
        if _is_line_stable(source, line_offsets, line):
            return _Split(render_tokens(tokens[:index]), source[line_offsets[line] :])
    return None


def _split_inside_block(source: str, tokens: list[Token]) -> _Split | None:
    if len(source) < _MIN_SPLIT_LENGTH or len(blocks := _find_block_starts(tokens, 0)) != 1:
        return None
    line_offsets, first_line, token_type = _find_line_offsets(source), blocks[0][1], tokens[0].type
    if token_type == "paragraph_open":
        return _split_between_words(source)
    if token_type == "fence":
        # The last complete line stays open, since it may be the closing fence.
        last_line = first_line + tokens[0].content.count("\n")
        if last_line < first_line + 2:
            return None
        html = render_markdown(source[: line_offsets[last_line]]).removesuffix(CODE_END)
        remainder = (
            source[line_offsets[first_line] : line_offsets[first_line + 1]]
            + source[line_offsets[last_line] :]
        )
        return _Split(html, remainder, '<code tabindex="0">')
    if token_type == "table_open" and len(rows := _find_block_starts(tokens, 2, "tr_open")) > 3:
        index, line = rows[-2]
        header = source[line_offsets[first_line] : line_offsets[first_line + 2]]
        return _Split(
            render_tokens(tokens[:index]), header + source[line_offsets[line] :], "<tbody>"
        )
    if (
        token_type.endswith("list_open")
        and len(items := _find_block_starts(tokens, 1, "list_item_open")) > 3
    ):
        # The blank lines between the open items determine whether the list is loose.
        index, line = items[-3]
        # As the first item of `remainder`, it would lose its number.
        if "value" in tokens[index].attrs:
            return None
        return _Split(render_tokens(tokens[:index]), source[line_offsets[line] :], ">")
    return None


def _split_between_words(source: str) -> _Split | None:
    """Split before a word near the end, unless emphasis, code or a link may be open there."""
    search_start = len(source) - _MIN_SPLIT_LENGTH // 4
    if not (word := _WORD_START.search(source, search_start)):
        return None
    # The appended letter prevents the preceding space from being trimmed.
    tokens = parse_markdown(source[: word.start()] + "x")
    if [token.type for token in tokens] != ["paragraph_open", "inline", "paragraph_close"]:
        return None
    texts = (child.content for child in tokens[1].children or () if child.type == "text")
    if len(source) < _THROTTLE_LENGTH and any(map(_POSSIBLE_OPENER.search, texts)):
        return None
    return _Split(render_tokens(tokens).removesuffix("x</p>"), source[word.start() :], ">")
