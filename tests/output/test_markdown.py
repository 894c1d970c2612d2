"""Markdown as HTML: whole, and as patches while it is being written."""

import random
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.long_replies import REPLY_BUILDERS, split_tokens
from vaiven.output import incremental_html
from vaiven.output.html import render_markdown
from vaiven.output.incremental_html import IncrementalHtmlRenderer
from vaiven.output.markdown import parse_markdown

ALLOWED_TAGS = {
    *("p", "br", "hr", "em", "strong", "s", "code", "pre", "a", "ul", "ol", "li", "blockquote"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
}
ALLOWED_ATTRIBUTES = {"dir", "tabindex", "class", "start", "data-language", "href", "target", "rel"}
ALLOWED_ATTRIBUTES |= {"value"}
FRAGMENTS = [
    *("<script>", "<img src=x onerror=a()>", "](javascript:a())", "](data:text/html,x)", "&lt;"),
    *("](https://a.example/)", "<https://a.example>", 'https://a.example/"x', "[r]", "[r]: tel:1"),
    *("[", "![", "*", "**", "_", "`", "```", '```"><b>', "~~", "\\", '"', "😀", "漢字", "\r\n"),
    *("\n", "\n\n", "# ", "- ", "1. ", "> ", "    ", "---", "===", "|a|b|\n|-|:-:|\n", "|", " "),
    *("$", "$$", "\\(", "\\)", "\\[", "\\]", "\\frac", "{", "}", "^", "<br>", "7. ", "+ ", "5"),
    *("word " * 30, "x" * 90),
]
DOCUMENTS = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join)


class HtmlValidator(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.open_tags = []
        self.feed(html)
        assert self.open_tags == []

    def handle_starttag(self, tag, attributes):
        assert tag in ALLOWED_TAGS and dict(attributes).keys() <= ALLOWED_ATTRIBUTES
        assert dict(attributes).get("href", "tel:").startswith(("http", "mailto:", "tel:"))
        self.open_tags += [] if tag in ("br", "hr") else [tag]

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag


def apply_patches(tokens):
    """Return the HTML before and after the final patch, and the total length of the patches."""
    renderer, html, closed_offset, sent_length = IncrementalHtmlRenderer(), "", 0, 0
    for token in tokens:
        if patch := renderer.feed(token):
            assert closed_offset <= patch.keep <= len(html) and patch.closed >= closed_offset
            html, closed_offset = html[: patch.keep] + patch.html, patch.closed
            sent_length += len(patch.html)
    final_patch = renderer.finish("".join(tokens))
    return html, html[: final_patch.keep] + final_patch.html if final_patch else html, sent_length


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b onclick=x>a</b>", "&lt;b onclick=x&gt;a&lt;/b&gt;"),
        ("[a](javascript:alert(1))", "[a](javascript:alert(1))"),
        ("[a](/console) [b](//x.example) [c](ftp://x.example)", "a b c"),
        ("![a](data:image/png;base64,AAAA)", "a"),
        ("one\ntwo ~~three~~ 😀", "one<br>two <s>three</s> &#128512;"),
        ("![a](https://x.example/i)", '<a href="https://x.example/i" class="image" @>a</a>'),
        (
            "(at https://x.example/a_(b)?c&d).",
            '(at <a href="https://x.example/a_(b)?c&amp;d" @>https://x.example/a_(b)?c&amp;d</a>).',
        ),
    ],
)
def test_inline_markdown(text, html):
    html = html.replace("@", 'target="_blank" rel="noopener noreferrer"')
    assert render_markdown(text) == f'<p dir="auto">{html}</p>'


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(DOCUMENTS, st.integers(1, 40))
def test_any_text_is_inert_and_ends_the_same_however_it_arrives(text, size):
    streamed_html, final_html, _ = apply_patches(
        [text[offset : offset + size] for offset in range(0, len(text), size)]
    )
    HtmlValidator(streamed_html)
    HtmlValidator(final_html)
    assert final_html == render_markdown(text)


@pytest.mark.parametrize("shape", [shape for shape in REPLY_BUILDERS if shape != "quotation"])
def test_an_ordinary_reply_needs_no_correction(shape):
    text, rng, offset, tokens = REPLY_BUILDERS[shape](500), random.Random(0), 0, []
    while offset < len(text):
        tokens.append(text[offset : (offset := offset + rng.randint(1, 12))])
    assert apply_patches(tokens)[0] == render_markdown(text)


@pytest.mark.parametrize("shape", REPLY_BUILDERS)
@pytest.mark.slow
def test_ten_times_the_words_cost_about_ten_times_the_parsing_and_bytes(shape, monkeypatch):
    parsed_lengths = []
    monkeypatch.setattr(
        incremental_html,
        "parse_markdown",
        lambda text: parsed_lengths.append(len(text)) or parse_markdown(text),
    )

    def measure_cost(word_count):
        parsed_lengths.clear()
        return apply_patches(split_tokens(REPLY_BUILDERS[shape](word_count), 20))[2], sum(
            parsed_lengths
        )

    (small_sent_length, small_parsed_length), (sent_length, parsed_length) = (
        measure_cost(1000),
        measure_cost(10_000),
    )
    assert sent_length < 12 * small_sent_length and parsed_length < 13 * small_parsed_length


@pytest.mark.parametrize(
    "text",
    [
        "|a" * 500 + "\n" + "|-" * 500 + "\n" + "x\n" * 500,
        "[r]: https://x.example/" + "a" * 20_000 + "\n\n" + "[r] " * 5000,
    ],
    ids=["padded table", "repeated reference"],
)
def test_markdown_with_excessive_expansion_is_rendered_as_plain_text(text):
    assert len(parse_markdown(text)) == 3
    assert len(render_markdown(text)) < 4 * len(text)


def test_parsing_stops_at_its_time_limit(monkeypatch):
    seconds = iter(range(10**6))
    monkeypatch.setattr("vaiven.output.markdown.thread_time", lambda: next(seconds))
    text = "*a* [" * 50_000
    assert render_markdown(text) == f'<p dir="auto">{text}</p>'
    assert next(seconds) < 20


@pytest.mark.parametrize("marker", ["> ", "- ", "> - "])
def test_no_depth_of_nesting_loses_words(marker):
    for depth in range(1, 25):
        html = render_markdown(f"{marker * depth}deep\n\nafter")
        assert "deep" in html and "after" in html
