"""Converts Markdown to an app's markup, split into messages within the app's length limit.

The parsed spans are split, not the markup, so each message opens and closes its own tags.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING

from vaiven.output.markdown import parse_tree
from vaiven.surfaces.channels.spans import Mark, Marks, Span

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_TAG_BY_NODE_TYPE = {"strong": "b", "heading": "b", "em": "i", "s": "s", "blockquote": "blockquote"}
_SPLIT_SEPARATORS = ("\n\n", "\n", ". ", "。", " ")
_MAX_TABLE_WIDTH = 40
_MIN_MESSAGE_CHARACTERS = 500
"""Text whose entities would make shorter messages than this is sent without emphasis."""


@dataclass(frozen=True, slots=True)
class TextChunk:
    markup: str
    plain_text: str


@dataclass(frozen=True, slots=True)
class MarkupDialect:
    escape: Callable[[str], str]
    wrap: Callable[[Mark, str], str]
    counts_markup: bool
    max_length: int = 4096
    max_entities: int | None = None
    protect_text: Callable[[Iterable[Span]], Iterable[Span]] = iter
    """Keeps the app from parsing text as markup, where `escape` cannot."""


def _wrap_html(mark: Mark, inner: str) -> str:
    tag, attribute = mark
    if tag == "a":
        return f'<a href="{escape(attribute)}">{inner}</a>'
    if tag == "pre" and attribute:
        return f'<pre><code class="language-{escape(attribute)}">{inner}</code></pre>'
    return f"<{tag}>{inner}</{tag}>"


TELEGRAM = MarkupDialect(
    partial(escape, quote=False), _wrap_html, counts_markup=False, max_entities=100
)


def split_markdown(markdown: str, dialect: MarkupDialect) -> list[TextChunk]:
    spans = _flatten_blocks(parse_tree(markdown).children, (), 0)
    return _split_spans(deque(dialect.protect_text(spans)), dialect)


def split_plain_text(text: str, dialect: MarkupDialect) -> list[TextChunk]:
    return _split_spans(deque([(text, ())]), dialect)


def _flatten_blocks(nodes: Sequence[SyntaxTreeNode], marks: Marks, depth: int) -> Iterator[Span]:
    for index, node in enumerate(nodes):
        if index:
            yield "\n" if depth else "\n\n", marks
        yield from _flatten_node(node, marks, depth)


def _flatten_node(node: SyntaxTreeNode, marks: Marks, depth: int) -> Iterator[Span]:
    if (tag := _TAG_BY_NODE_TYPE.get(node.type)) and (tag, "") not in marks:
        marks = (*marks, (tag, ""))
    match node.type:
        case "text":
            yield node.content, marks
        case "softbreak" | "hardbreak":
            yield "\n", marks
        case "hr":
            yield "———", marks
        case "code_inline":
            yield node.content, (*marks, ("code", ""))
        case "fence" | "code_block":
            language = node.info.strip().partition(" ")[0][:30]
            yield node.content.rstrip("\n"), (*marks, ("pre", language))
        case "blockquote":
            yield from _flatten_blocks(node.children, marks, depth)
        case "bullet_list" | "ordered_list":
            yield from _flatten_list(node, marks, depth)
        case "table":
            yield from _flatten_table(node, marks)
        case "link" | "image":
            yield from _flatten_link(node, marks)
        case _:
            for child in node.children:
                yield from _flatten_node(child, marks, depth)


def _flatten_list(node: SyntaxTreeNode, marks: Marks, depth: int) -> Iterator[Span]:
    number = int(node.attrs.get("start", 1)) - 1
    for index, item in enumerate(node.children):
        number = int(item.attrs.get("value", number + 1))
        bullet = "•" if node.type == "bullet_list" else f"{number}."
        yield "\n" * bool(index) + "    " * depth + f"{bullet} ", marks
        yield from _flatten_blocks(item.children, marks, depth + 1)


def _flatten_link(node: SyntaxTreeNode, marks: Marks) -> Iterator[Span]:
    url = str(node.attrs.get("href") or node.attrs.get("src") or "")
    if re.match(r"https?://\S{1,2000}$", url) and "a" not in dict(marks):
        marks = (*marks, ("a", url))
    label = [span for child in node.children for span in _flatten_node(child, marks, 0)]
    yield from label or [(url, marks)]
    if label and "a" not in dict(marks) and (url_without_scheme := url.partition(":")[2]):
        yield "" if url_without_scheme in _join_text(label) else f" ({url_without_scheme})", marks


def _flatten_table(node: SyntaxTreeNode, marks: Marks) -> Iterator[Span]:
    """Yield a grid if it fits `_MAX_TABLE_WIDTH`, otherwise `heading: cell` lines per row."""
    rows = [
        [list(_flatten_node(cell, marks, 0)) for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    texts = [[_join_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*texts, strict=True)]
    needs_list = any(descendant.type in ("link", "hardbreak") for descendant in node.walk())
    if len(rows) == 1 or (sum(widths) <= _MAX_TABLE_WIDTH and not needs_list):
        lines = ("".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in texts)
        yield "\n".join(lines), (*marks, ("pre", ""))
        return
    for index, row in enumerate(rows[1:]):
        for column, (heading, cell) in enumerate(zip(texts[0], row, strict=True)):
            yield "\n" if column else "\n\n" * bool(index), marks
            yield f"{heading}: " if heading else "", (*marks, ("b", ""))
            yield from cell


def _split_spans(spans: deque[Span], dialect: MarkupDialect) -> list[TextChunk]:
    chunks = []
    while spans:
        if (max_characters := _get_max_characters(spans, dialect)) < _MIN_MESSAGE_CHARACTERS:
            spans.extendleft(map(_remove_emphasis, reversed(_pop_spans(spans, dialect.max_length))))
            max_characters = _get_max_characters(spans, dialect)
        while True:
            chunk_spans = _pop_spans(spans, max_characters)
            if spans:
                spans.extendleft(reversed(chunk_spans))
                chunk_spans = _pop_spans(spans, _find_split_index(_join_text(chunk_spans)))
            chunk = TextChunk(
                _render_markup(chunk_spans, dialect, 0).strip("\n"),
                _join_text(chunk_spans).strip("\n"),
            )
            counted_text = chunk.markup if dialect.counts_markup else chunk.plain_text
            if (
                size := len(counted_text.encode("utf-16-le")) // 2
            ) <= dialect.max_length or max_characters == 1:
                break
            spans.extendleft(reversed(chunk_spans))
            max_characters = max(1, len(_join_text(chunk_spans)) * dialect.max_length // size - 1)
        chunks += [chunk] if chunk.plain_text.strip() else []
    return chunks


def _get_max_characters(spans: Iterable[Span], dialect: MarkupDialect) -> int:
    """Count the leading characters of `spans` that fit `max_length` and `max_entities`."""
    character_count = entity_count = 0
    previous_marks: Marks = ()
    for text, marks in spans:
        if not text:
            continue
        # A mark continues its entity only while all the marks around it continue too.
        entity_count += sum(marks[:end] != previous_marks[:end] for end in range(1, len(marks) + 1))
        if dialect.max_entities and entity_count > dialect.max_entities:
            return character_count
        character_count, previous_marks = character_count + len(text), marks
        if character_count >= dialect.max_length:
            break
    return dialect.max_length


def _remove_emphasis(span: Span) -> Span:
    text, marks = span
    return text, tuple(mark for mark in marks if mark[0] not in ("b", "i", "s"))


def _pop_spans(spans: deque[Span], max_characters: int) -> list[Span]:
    popped_spans = []
    while spans and max_characters:
        text, marks = spans.popleft()
        if len(text) > max_characters:
            spans.appendleft((text[max_characters:], marks))
        if text := text[:max_characters]:
            popped_spans.append((text, marks))
        max_characters -= len(text)
    return popped_spans


def _find_split_index(text: str) -> int:
    candidates = (
        (text.rfind(separator, len(text) // 2), separator) for separator in _SPLIT_SEPARATORS
    )
    return next(
        (index + len(separator) for index, separator in candidates if index >= 0), len(text)
    )


def _render_markup(spans: Sequence[Span], dialect: MarkupDialect, depth: int) -> str:
    fragments = []
    for mark, span_group in groupby(spans, lambda span: span[1][depth : depth + 1]):
        if mark:
            fragments.append(
                dialect.wrap(mark[0], _render_markup(list(span_group), dialect, depth + 1))
            )
        else:
            fragments.append(dialect.escape(_join_text(list(span_group))))
    return "".join(fragments)


def _join_text(spans: Sequence[Span]) -> str:
    return "".join(text for text, _ in spans)
